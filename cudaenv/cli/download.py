from pathlib import Path
from typing import Any

import click

from cudaenv.base.text import human_size
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.cli.install_options import content_options, request_from_options
from cudaenv.install.bundle import write_bundle


@click.command("download")
@click.argument("version", required=False)
@click.option(
    "--to", "folder", required=True, type=click.Path(file_okay=False, path_type=Path), help="Where to put it."
)
@content_options
@json_option
def download_command(folder: Path, as_json: bool, **options: Any) -> None:
    """Fetch a toolkit, its gcc and its add-ons, for `install --from` on a machine with no network."""
    store = open_store()
    parts, size = write_bundle(store, request_from_options(store, **options), folder)
    if as_json:
        print_json({"path": str(folder), "bytes": size, "parts": [part.to_json() for part in parts]})
    else:
        print(f"{folder} holds {', '.join(part.title for part in parts)} ({human_size(size)})")
    store.reporter.note(f"next: cudaenv install --from {folder}")
