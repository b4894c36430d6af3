import click

from cudaenv.base.errors import CudaenvError
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.machine.programs import system_home
from cudaenv.selection.select import select
from cudaenv.toolchain import platform
from cudaenv.toolchain.resolve import resolve


@click.command("prefix")
@click.argument("version", required=False)
@json_option
def prefix_command(version: str | None, as_json: bool) -> None:
    """Show the directory to use as CUDA_HOME."""
    store = open_store()
    toolchain = resolve(store, select(store.context, version))
    home = platform.existing_home(store, toolchain) if toolchain else system_home(store.context)
    if home is None:
        raise CudaenvError("the system has no CUDA toolkit, and none is selected here", "run `cudaenv sync`")
    if as_json:
        print_json({"home": str(home)})
    else:
        print(home)
