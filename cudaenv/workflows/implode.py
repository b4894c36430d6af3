"""Removing all that cudaenv wrote, outside projects."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cudaenv.base import host
from cudaenv.base.files import children, remove
from cudaenv.store.entries import KINDS, Store
from cudaenv.store.footprint import Footprint
from cudaenv.store.locks import removing
from cudaenv.toolchain import platform
from cudaenv.workflows.startup import files_with_line, remove_line

_IN_A_STORE = (*KINDS, "pairings", "marks", "toolchains", "index", "staging", "notices", "builds", "pythons")


class Traces(NamedTuple):
    startup_files: list[Path]  # that lose a line
    paths: list[Path]  # that go. A root may be a folder of the user's, so only our own names are among them


def find_traces(store: Store) -> Traces:
    settings, footprint = store.settings, Footprint(store)
    paths = [*sorted(footprint.attachments), settings.shim_home, settings.global_file, footprint.path]
    paths += [settings.cache / name / part for name in host.PLATFORM_NAMES for part in _IN_A_STORE]
    paths += [store.downloads, store.locks, *_wheel_caches(store)]
    startup_files = files_with_line(store, list(platform.current().SHELLS)) if store.context.home else []
    return Traces(startup_files, [path for path in paths if os.path.lexists(path)])


def implode(store: Store, traces: Traces) -> None:
    for path in traces.startup_files:
        remove_line(store, path, list(platform.current().SHELLS))
    with removing(store):  # waits for running installs
        for path in traces.paths:
            if path != store.locks:
                remove(path)
    remove(store.locks)
    settings = store.settings
    emptied = [settings.cache / name for name in host.PLATFORM_NAMES] + [settings.cache, settings.config, settings.data]
    for folder in emptied:
        with suppress(OSError):  # it holds something that is not ours
            folder.rmdir()


def _wheel_caches(store: Store) -> list[Path]:
    """Our folders inside pip's and uv's caches; see shims/caches.sh."""
    lines = store.context.output_of("/bin/sh", store.settings.shim_home / "libexec/user-caches").splitlines()
    folders = [Path(line, "cudaenv") for line in lines]
    return [folder for folder in folders if all(path.name.startswith("built-") for path in children(folder))]
