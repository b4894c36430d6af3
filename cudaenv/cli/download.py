import os
from functools import partial
from pathlib import Path
from typing import Any

import click

from cudaenv.base import output, tasks
from cudaenv.base.files import scratch_name
from cudaenv.cli.common import content_options, json_option, open_store
from cudaenv.cli.install_options import wish_from_options
from cudaenv.install.lockfile import BUNDLE_NAME, write_parts
from cudaenv.install.preview import whole_plan
from cudaenv.sources.net.downloads import Downloads, check_space
from cudaenv.store.locks import installing
from cudaenv.store.parts import Artifact, Part
from cudaenv.store.publish import link_or_copy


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
    downloads = Downloads(store)

    def fetch(part: Part) -> Part:
        check_space(store.downloads, sum(downloads.bytes_to_fetch(file) or 0 for file in part.files))
        tasks.run_all([partial(downloads.fetch, file) for file in part.files])
        return part

    with installing(store):
        parts = whole_plan(store, wish_from_options(store, **options), fetch)
        folder.mkdir(parents=True, exist_ok=True)
        size = sum(_deliver(downloads, file, folder) for file in {file for part in parts for file in part.files})
    write_parts(folder / BUNDLE_NAME, parts)
    if as_json:
        output.print_json({"path": str(folder), "bytes": size, "parts": [part.to_json() for part in parts]})
    else:
        print(f"{folder} holds {', '.join(part.title for part in parts)} ({output.human_size(size)})")
    output.note(f"next: cudaenv install --from {folder}")


def _deliver(downloads: Downloads, file: Artifact, folder: Path) -> int:
    target = folder / file.filename
    scratch = scratch_name(target)
    try:
        link_or_copy(downloads.at_hand(file) or downloads.fetch(file), scratch)
        os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)
    return target.stat().st_size
