import click

from cudaenv.base.text import human_size
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.install.cleanup import uninstall
from cudaenv.selection import pin


@click.command("uninstall")
@click.argument("version")
@json_option
def uninstall_command(version: str, as_json: bool) -> None:
    """Remove a toolkit. A linked one is only forgotten."""
    store = open_store()
    linked = {entry.name: entry.origin for entry in store.entries("toolkits") if entry.linked}
    name, freed = uninstall(store, pin.parse_word(version, "the command line").version)
    if as_json:
        print_json({"removed": name, "freed_bytes": freed})
    elif name in linked:
        print(f"unlinked {name}; {linked[name]} is untouched")
    else:
        print(f"removed CUDA {name}, freeing {human_size(freed)}")
    if name not in linked:
        store.reporter.note(
            "Programs linked to its shared libraries, such as -lcublas, may stop working; extensions that need only "
            "the libraries that torch supplies will not. `cudaenv prune` removes its downloads, and its gcc if unused."
        )
