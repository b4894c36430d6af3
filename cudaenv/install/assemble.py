"""Fetching a part's files and unpacking each as it arrives."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

from cudaenv.base import host, tasks
from cudaenv.catalog import components
from cudaenv.sources import conda, debian, nvidia, toolkit_tree
from cudaenv.sources.archives.tree import Placer, Tree
from cudaenv.sources.net.downloads import Downloads, check_space
from cudaenv.store.parts import Artifact, Part

_DEB_SOURCES = ("debian", "ubuntu")


class Assembly:
    """A part in two halves that run side by side, so that nvcc can be tried while the large libraries still arrive."""

    def __init__(self, downloads: Downloads, part: Part, folder: Path) -> None:
        _check_space(downloads, part, folder)
        self._downloads, self._part, self._folder = downloads, part, folder
        self._core, self._libraries = Tree(folder), Tree(folder)

    def unpack_core(self) -> None:
        _unpack(self._downloads, self._part, [f for f in self._part.files if not self._can_wait(f)], self._core)
        self._core.finish()
        if self._part.kind == "toolkits" and self._part.source in ("conda-forge", "debian"):
            toolkit_tree.write_profile(self._folder)

    def unpack_libraries(self) -> None:
        _unpack(self._downloads, self._part, list(filter(self._can_wait, self._part.files)), self._libraries)

    def finish(self) -> None:
        self._libraries.finish()
        self._core.finish()  # again, for its links to those libraries
        if self._part.kind != "compilers":
            toolkit_tree.link_libraries(self._folder)

    def _can_wait(self, file: Artifact) -> bool:
        return self._part.kind == "toolkits" and components.nvcc_does_without(file.source, file.package)


def _unpack(downloads: Downloads, part: Part, files: list[Artifact], tree: Tree) -> None:
    def fetch_and_unpack(file: Artifact) -> None:
        if host.WINDOWS and file.package == nvidia.INSTALLER:
            from cudaenv.sources.archives.seven_zip import seven_zip, unpack_installer

            seven_zip()  # its absence should be known before the download
            unpack_installer(downloads.fetch(file), tree, components.file_filter(part.components))
        else:
            tree.unpack(downloads.fetch(file), _placer(part, file), rooted=file.source in _DEB_SOURCES)

    # The largest file takes longest, so it starts first.
    jobs = [partial(fetch_and_unpack, file) for file in sorted(files, key=lambda file: -(file.size or 0))]
    tasks.run_all(jobs, workers=max(3, min(8, os.cpu_count() or 1)))


def _check_space(downloads: Downloads, part: Part, folder: Path) -> None:
    """Most of an installer, or of an archive of NVIDIA's or Debian's, is left out; conda's packages are kept whole."""
    to_fetch = sum(downloads.bytes_to_fetch(file) or 0 for file in part.files)
    is_installer = any(file.package == nvidia.INSTALLER for file in part.files)
    growth = 2 if part.source == "conda-forge" else 1 if "cufft" in part.components and not is_installer else 0.1
    check_space(folder, to_fetch + int(growth * sum(file.size or 0 for file in part.files)))


def _placer(part: Part, file: Artifact) -> Placer:
    if part.kind == "compilers":
        if file.source in _DEB_SOURCES:
            return partial(debian.place_in_compiler, file.package)
        return conda.place_in_compiler if part.source == "conda-forge" else _binutils_placer
    place: Placer = partial(nvidia.place_from_archive, file.package)
    if file.source == "conda-forge":
        place = conda.place_in_toolkit
    elif file.source == "debian":
        place = debian.place_in_toolkit
    elif file.package == nvidia.INSTALLER:
        place = nvidia.place_from_runfile
    keep = components.file_filter(part.components)
    if file.source == "conda-forge" and "cccl" in file.package:
        keep = _without_licence(keep)
    return lambda name: path if (path := place(name)) and keep(path) else None


def _without_licence(keep: Callable[[str], bool]) -> Callable[[str], bool]:
    return lambda path: path != toolkit_tree.LICENCE and keep(path)


def _binutils_placer(name: str) -> str | None:
    path = conda.place_in_compiler(name)
    return path and f"binutils/{path}"
