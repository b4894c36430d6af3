import click

from cudaenv.base.host import OS
from cudaenv.cli.common import open_store
from cudaenv.workflows.run import run


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def run_command(command: tuple[str, ...]) -> None:
    """Run COMMAND inside the project's Python environment, with its toolchain."""
    OS.exit_as(run(open_store(), command))
