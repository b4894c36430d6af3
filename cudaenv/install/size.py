"""Saying how large a download will be, before it starts."""

import re
from contextlib import suppress

from cudaenv.base.errors import UnavailableError
from cudaenv.base.text import human_size
from cudaenv.catalog import components, facts
from cudaenv.install.planner import Planner
from cudaenv.install.request import InstallRequest, Size
from cudaenv.selection.pin import SYSTEM
from cudaenv.store.manifest import Artifact
from cudaenv.store.parts import Part

_WORTH_SAYING = 20 * 10**6


def announce(planner: Planner, request: InstallRequest, toolkit: Part) -> None:
    def size(files: list[Artifact]) -> int:
        downloads = planner.sources.downloads
        return sum(downloads.bytes_to_fetch(file, toolkit.excerpts.get(file.package)) or 0 for file in files)

    if size(list(toolkit.files)) < _WORTH_SAYING:
        return
    others = _gcc_files(planner, request, toolkit)
    total, least = size([*toolkit.files, *others]), size([*_minimal_files(toolkit), *others])
    is_far_smaller = request.contents.size is Size.DEFAULT and least < total / 2
    note = f"{human_size(total)} to download"
    if is_far_smaller:
        note += f"; with --minimal, which is enough for most torch extensions, {human_size(least)}"
    planner.store.reporter.note(note)


def _gcc_files(planner: Planner, request: InstallRequest, toolkit: Part) -> list[Artifact]:
    gcc = request.gcc(planner.store, toolkit.name, toolkit.version)
    if gcc and gcc != SYSTEM and not planner.store.compiler(gcc):
        for offer in planner.compilers(gcc):
            with suppress(UnavailableError):  # it is reported when gcc's turn comes
                return list(offer.plan().files)
    return []


def _minimal_files(toolkit: Part) -> list[Artifact]:
    """An installer is one file, which no choice makes smaller."""
    if len(toolkit.files) == 1 or toolkit.source not in facts.sources():
        return list(toolkit.files)
    names = [name.format(subdir=".+") for name, _ in components.packages(toolkit.source, components.wanted(True))]
    return [file for file in toolkit.files if re.fullmatch("|".join(names), file.package)]
