"""A folder of every file that an install needs, for a machine with no network."""

import os
from functools import partial
from pathlib import Path

from cudaenv.base import tasks
from cudaenv.base.files import scratch_name
from cudaenv.install.preview import whole_plan
from cudaenv.install.request import InstallRequest
from cudaenv.sources.net.downloads import Downloads, check_space
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store
from cudaenv.store.lockfile import BUNDLE_NAME, write_parts
from cudaenv.store.locks import installing
from cudaenv.store.manifest import Artifact
from cudaenv.store.parts import Part
from cudaenv.store.publish import link_or_copy


def write_bundle(store: Store, request: InstallRequest, folder: Path) -> tuple[list[Part], int]:
    """Its parts and its size."""
    sources = Sources(store)
    downloads = sources.downloads

    def fetch(part: Part) -> Part:
        check_space(store.downloads, sum(downloads.bytes_to_fetch(file) or 0 for file in part.files))
        tasks.run_all([partial(downloads.fetch, file) for file in part.files])
        return part

    with installing(store):
        parts = whole_plan(sources, request, use=fetch)
        folder.mkdir(parents=True, exist_ok=True)
        size = sum(_deliver(downloads, file, folder) for file in {file for part in parts for file in part.files})
    write_parts(folder / BUNDLE_NAME, parts)
    return parts, size


def _deliver(downloads: Downloads, file: Artifact, folder: Path) -> int:
    target = folder / file.filename
    scratch = scratch_name(target)
    try:
        link_or_copy(downloads.at_hand(file) or downloads.fetch(file), scratch)
        os.replace(scratch, target)
    finally:
        scratch.unlink(missing_ok=True)
    return target.stat().st_size
