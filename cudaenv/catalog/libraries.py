"""Shared libraries that wheels load, and do not bring."""

import functools
from typing import NamedTuple

from cudaenv.base.files import parse_toml
from cudaenv.catalog import facts


class Library(NamedTuple):
    name: str
    conda: list[str]
    files: list[str]  # sonames
    errors: list[str]


@functools.cache
def all_libraries() -> dict[str, Library]:
    rows = parse_toml((facts.DATA / "libraries.toml").read_text(encoding="utf-8"))["libraries"]
    return {name: Library(name, **{"errors": [], **row}) for name, row in rows.items()}


def lacking_in(message: str) -> Library | None:
    for library in all_libraries().values():
        signs = [*library.errors, *(f"{name}: cannot open shared object" for name in library.files)]
        if any(sign in message for sign in signs):
            return library
    return None
