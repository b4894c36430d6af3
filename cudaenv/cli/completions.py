import click

from cudaenv.cli.common import SHELLS
from cudaenv.toolchain.hooks import completion_text


@click.command("completions")
@click.argument("shell", type=click.Choice(SHELLS))
def completions_command(shell: str) -> None:
    """Print SHELL's completions. The hook includes them."""
    print(completion_text(shell), end="")
