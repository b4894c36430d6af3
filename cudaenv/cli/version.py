import click

from cudaenv.base.errors import NotInstalledError
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.selection.pin import SYSTEM
from cudaenv.selection.select import select
from cudaenv.toolchain import platform
from cudaenv.toolchain.resolve import resolve


@click.command("version")
@click.option("--bare", is_flag=True, help="Print the version alone.")
@json_option
def version_command(bare: bool, as_json: bool) -> None:
    """Show the selected version, and what selected it."""
    store = open_store()
    selection = select(store.context)
    selection.mention_ignored(store.reporter)
    report = {"cuda": selection.request.version, "gcc": selection.request.gcc, "origin": selection.origin, "home": None}
    try:
        toolchain = resolve(store, selection)
    except NotInstalledError:
        if as_json:
            print_json(report)
        raise
    if not as_json:
        origin = "" if bare or not selection.origin else f" (set by {selection.origin})"
        print(f"{toolchain.toolkit.name if toolchain else SYSTEM}{origin}")
    elif toolchain:
        home = str(platform.existing_home(store, toolchain))
        print_json(report | {"cuda": toolchain.toolkit.version, "gcc": toolchain.gcc, "home": home})
    else:
        from cudaenv.machine.programs import system_home

        found = system_home(store.context)
        print_json(report | {"cuda": SYSTEM, "gcc": SYSTEM, "home": found and str(found)})
