from pathlib import Path

import click

from cudaenv.base.errors import NotInstalledError, ToolMissingError
from cudaenv.base.host import OS
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.machine.programs import system_program
from cudaenv.selection.select import select
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform
from cudaenv.toolchain.resolve import gcc_tool, resolve


@click.command("which")
@click.argument("tool")
@json_option
def which_command(tool: str, as_json: bool) -> None:
    """Show the program that TOOL's shim would run."""
    path = _find(open_store(), tool.removesuffix(".exe"))
    if as_json:
        print_json({"tool": tool, "path": str(path)})
    else:
        print(path)


def _find(store: Store, tool: str) -> Path:
    selection = select(store.context)
    try:
        toolchain = resolve(store, selection)
    except NotInstalledError as error:
        if not gcc_tool(tool):
            raise ToolMissingError(str(error), error.hint) from None
        toolchain = None
    if toolchain is None or (gcc_tool(tool) and not (toolchain.compiler and selection.sets_plain_gcc)):
        if found := system_program(store.context, tool):
            return found
        raise ToolMissingError(f"there is no {tool} on PATH, and none is selected here", "run `cudaenv sync`")
    path = platform.existing_home(store, toolchain) / ("gcc/bin" if gcc_tool(tool) else "bin") / f"{tool}{OS.EXE}"
    if path.is_file() and path.stem == Path(tool).stem == Path(tool).name:
        return path
    having = [entry.name for entry in store.entries("toolkits") if (entry.home / "bin" / path.name).is_file()]
    raise ToolMissingError(
        f"CUDA {toolchain.toolkit.name} has no {tool}",
        f"it is in {', '.join(having)}" if having else "`cudaenv install --with NAME` adds components",
    )
