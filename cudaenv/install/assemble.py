"""Fetching a part's files and unpacking each as it arrives."""

import os
from functools import partial
from pathlib import Path

from cudaenv.base import tasks
from cudaenv.catalog import components
from cudaenv.sources import driver_stubs, toolkit_tree
from cudaenv.sources.archives.tree import Tree
from cudaenv.sources.net.downloads import check_space
from cudaenv.sources.registry import Sources
from cudaenv.store.manifest import Artifact
from cudaenv.store.parts import Part


class Assembly:
    """A part in two halves that run side by side, so that nvcc can be tried while the large libraries still arrive."""

    def __init__(self, sources: Sources, part: Part, folder: Path) -> None:
        sizes = {file: part.excerpts.get(file.package) for file in part.files}
        to_fetch = sum(sources.downloads.bytes_to_fetch(file, size) or 0 for file, size in sizes.items())
        unpacked = sources[part.source].growth(part) * sum(size or file.size or 0 for file, size in sizes.items())
        check_space(folder, to_fetch + int(unpacked))
        self._sources, self._part, self._folder = sources, part, folder
        self._core, self._libraries = Tree(folder), Tree(folder)

    def unpack_core(self) -> None:
        self._unpack([file for file in self._part.files if not self._can_wait(file)], self._core)
        self._core.finish()
        if self._part.kind == "toolkits":
            self._sources[self._part.source].complete_toolkit(self._folder)

    def unpack_libraries(self) -> None:
        self._unpack(list(filter(self._can_wait, self._part.files)), self._libraries)

    def finish(self) -> None:
        self._libraries.finish()
        self._core.finish()  # again, for its links to those libraries
        if self._part.kind != "compilers":
            toolkit_tree.link_libraries(self._folder)
            driver_stubs.write_missing(self._folder)

    def _can_wait(self, file: Artifact) -> bool:
        return self._part.kind == "toolkits" and components.nvcc_does_without(file.source, file.package)

    def _unpack(self, files: list[Artifact], tree: Tree) -> None:
        largest_first = sorted(files, key=lambda file: -(file.size or 0))  # it takes longest
        jobs = [partial(self._sources[file.source].unpack, self._part, file, tree) for file in largest_first]
        tasks.run_all(jobs, workers=max(3, min(8, os.cpu_count() or 1)))
