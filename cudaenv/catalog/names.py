"""Which releases of torch or CUDA have a name or a header. scripts/refresh_names.py writes the table."""

import functools
from typing import NamedTuple

from cudaenv.base.versions import minor, numbers
from cudaenv.catalog import facts


class Releases(NamedTuple):
    """An end is None where it is the oldest or the newest release that was read."""

    first: str | None
    last: str | None

    def came_after(self, version: str | None) -> bool:
        """Of a release that lacks the name. Where that is not known, only if no release has dropped it."""
        return bool(self.first and (numbers(minor(version)) < numbers(self.first) if version else not self.last))

    def went_before(self, version: str | None) -> bool:
        return bool(self.last and (not version or numbers(minor(version)) > numbers(self.last)))


def releases_with(library: str, name: str) -> Releases | None:
    """`library` is torch, torch_python or cuda. Case does not count. None where every release has it, or none."""
    return _table(library).get(name.lower())


@functools.cache
def _table(library: str) -> dict[str, Releases]:
    table: dict[str, Releases] = {}
    unclear = set()
    for span, names in facts.load("names")[library].items():
        first, last = span.split("-")
        for name in set(names.lower().split()):
            if name in table:
                unclear.add(name)
            table[name] = Releases(first or None, last or None)
    return {name: releases for name, releases in table.items() if name not in unclear}
