from typing import Any

import click

from cudaenv.base import output
from cudaenv.cli.common import content_options, json_option, open_store
from cudaenv.cli.install_options import wish_from_options
from cudaenv.install.lockfile import lock_path, write_parts
from cudaenv.install.preview import whole_plan
from cudaenv.project.selection import select


@click.command("lock")
@content_options
@json_option
def lock_command(as_json: bool, **options: Any) -> None:
    """Record this directory's exact files and hashes in cudaenv.lock, which `install` then keeps to."""
    store = open_store()
    parts = whole_plan(store, wish_from_options(store, None, **options)._replace(keeps_contents=True))
    path = lock_path(select(store.settings))
    write_parts(path, parts)
    if as_json:
        output.print_json({"path": str(path), "parts": [part.to_json() for part in parts]})
    else:
        print(f"locked {', '.join(part.title for part in parts)} in {path}")
