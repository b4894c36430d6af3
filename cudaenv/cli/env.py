import click

from cudaenv.base import quoting
from cudaenv.base.host import OS
from cudaenv.cli.common import SHELLS, json_option, open_store, print_json
from cudaenv.selection.select import select
from cudaenv.store.entries import Store
from cudaenv.toolchain.environment import build_changes
from cudaenv.toolchain.record import undone
from cudaenv.toolchain.resolve import resolve
from cudaenv.toolchain.variables import ARCH_LIST


@click.command("env")
@click.option("--shell", type=click.Choice(["sh", *SHELLS, "cmd"]), help="The syntax to print.")
@json_option
def env_command(shell: str | None, as_json: bool) -> None:
    """Print the selected version's build environment, as in: eval "$(cudaenv env)"."""
    store = open_store()
    toolchain = resolve(store, select(store.context))
    clean = Store(store.context._replace(environ=undone(store.settings, store.context.environ)))
    variables = build_changes(clean, toolchain).applied(clean.context.environ) if toolchain else {}
    if not (toolchain and toolchain.arch):  # says that the list is ours, and not the user's
        variables |= {f"_CUDAENV_SET_{ARCH_LIST}": variables[ARCH_LIST]} if ARCH_LIST in variables else {}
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
