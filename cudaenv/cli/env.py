import click

from cudaenv.base import quoting
from cudaenv.base.host import OS
from cudaenv.cli.common import SHELLS, json_option, open_store, print_json
from cudaenv.project.selection import select
from cudaenv.toolchain.environment import build_environment
from cudaenv.toolchain.resolve import resolve


@click.command("env")
@click.option("--shell", type=click.Choice(["sh", *SHELLS, "cmd"]), help="The syntax to print.")
@json_option
def env_command(shell: str | None, as_json: bool) -> None:
    """Print the selected version's build environment, as in: eval "$(cudaenv env)"."""
    store = open_store()
    toolchain = resolve(store, select(store.context))
    variables = build_environment(store, toolchain).applied(store.context.environ) if toolchain else {}
    if not toolchain:
        store.reporter.note("cudaenv: nothing is selected here, so there is nothing to set")
    if as_json:
        print_json(variables)
    else:
        print(
            "\n".join(
                quoting.assignment(shell or OS.calling_shell(store.context.environ), *item)
                for item in variables.items()
            )
        )
