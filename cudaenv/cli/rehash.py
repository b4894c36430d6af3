import click

from cudaenv.cli.common import open_store
from cudaenv.toolchain.rehash import rehash


@click.command("rehash")
def rehash_command() -> None:
    """Write the shims again. Needed only to repair them."""
    rehash(open_store())
