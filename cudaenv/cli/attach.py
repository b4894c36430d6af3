from pathlib import Path

import click

from cudaenv.base.errors import CudaenvError
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.environments.attach import attach, detach
from cudaenv.machine.interpreter import environment_to_change
from cudaenv.selection.select import find_pin


@click.command("attach")
@click.option("--python", type=click.Path(path_type=Path), help="The interpreter or environment.")
@click.option("--remove", is_flag=True, help="Undo it.")
@json_option
def attach_command(python: Path | None, remove: bool, as_json: bool) -> None:
    """Make an environment's Python use this project's toolchain, however it is started: notebooks, IDEs, jobs."""
    store = open_store()
    interpreter, project = environment_to_change(store.context, python, "attach"), None
    if remove:
        outcome = "is no longer attached" if detach(store, interpreter) else "was not attached"
    elif pin := find_pin(store.context.directory):
        project = str(pin.parent)
        attach(store, interpreter, pin.parent)
        outcome = f"now uses the toolchain of {project}; restart any kernel that is running"
    else:
        raise CudaenvError("no version is pinned here", "run `cudaenv sync` or `cudaenv local VERSION`")
    if as_json:
        print_json({"python": str(interpreter.program), "project": project})
    else:
        print(f"{interpreter.program} {outcome}")
