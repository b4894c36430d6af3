from typing import Any

import click

from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.cli.install_options import content_options, request_from_options
from cudaenv.install.preview import whole_plan
from cudaenv.install.request import Size
from cudaenv.selection.select import select
from cudaenv.sources.registry import Sources
from cudaenv.store.lockfile import lock_path, write_parts
from cudaenv.toolchain.rehash import rehash


@click.command("lock")
@content_options
@json_option
def lock_command(as_json: bool, **options: Any) -> None:
    """Record this directory's exact files and hashes in cudaenv.lock, which `install` then keeps to."""
    store = open_store()
    request = request_from_options(store, None, **options)
    if request.contents.size is Size.DEFAULT:
        request = request._replace(contents=request.contents._replace(size=Size.AS_INSTALLED))
    parts = whole_plan(Sources(store), request, like=store.toolkit(request.choice.version))
    path = lock_path(store.context, select(store.context))
    write_parts(path, parts)
    rehash(store)  # the shims follow the lock
    if as_json:
        print_json({"path": str(path), "parts": [part.to_json() for part in parts]})
    else:
        print(f"locked {', '.join(part.title for part in parts)} in {path}")
