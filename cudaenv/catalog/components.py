"""The parts of a toolkit: which packages hold each, and which files belong to it."""

import re
from collections.abc import Callable, Iterable
from fnmatch import translate
from typing import Any, NamedTuple

from cudaenv.base.errors import UnavailableError
from cudaenv.catalog import facts


class Package(NamedTuple):
    name: str  # a regular expression, where the source's names hold versions
    optional: bool


def _table() -> dict[str, Any]:
    table: dict[str, Any] = facts.load("packages")["components"]
    return table


def addon_names() -> list[str]:
    return list(facts.load("packages")["addons"])


def extra_names() -> list[str]:
    return [*addon_names(), *(name for name in _table() if name not in facts.load("packages")["minimal"])]


def component_names() -> list[str]:
    return list(_table())


def wanted(minimal: bool, extra: Iterable[str] = ()) -> frozenset[str]:
    names = {*facts.load("packages")["minimal" if minimal else "default"], *extra} & set(_table())
    while needed := {other for name in names for other in _table()[name].get("needs", [])} - names:
        names |= needed
    return frozenset(names)


def packages(source: str, names: frozenset[str], have: frozenset[str] = frozenset()) -> list[Package]:
    """What to fetch from a source, to go from the components `have` to `names`."""
    missing = names - have
    listed = []
    for name in (name for name in _table() if name in missing):
        if source not in _table()[name]:
            raise UnavailableError(f"it has no {name}")
        listed += _table()[name][source]
    if "static" in names:
        libraries = [name for name in (names if "static" in missing else missing) if "files" in _table()[name]]
        firsts = [package for name in sorted(libraries) for package in _table()[name].get(source, [])[:1]]
        variant = facts.sources()[source].static_package
        listed += map(variant.format, firsts) if variant else []
        listed += _table()["static"][source] if libraries else []
    found: dict[str, bool] = {}
    for item in listed:
        name = item.removesuffix("?")
        found[name] = found.get(name, True) and item.endswith("?")
    return [Package(*item) for item in found.items()]


def nvcc_does_without(source: str, package: str) -> bool:
    holders = {
        name
        for name, row in _table().items()
        if any(re.fullmatch(item.removesuffix("?").format(subdir=".+"), package) for item in row.get(source, []))
    }
    return bool(holders) and "compiler" not in holders


def file_filter(names: frozenset[str]) -> Callable[[str], bool]:
    """Whether to keep a path of the finished toolkit. Patterns with no slash are for programs and libraries."""
    data = facts.load("packages")
    unwanted = [pattern for name, row in _table().items() if name not in names for pattern in row.get("files", [])]
    kept = [*data["always"], *(pattern for name in names for pattern in _table().get(name, {}).get("keeps", []))]
    never, always, dropped = map(_matcher, (data["never"], kept, unwanted))
    return lambda path: not never(path) and (always(path) or not dropped(path))


def _matcher(patterns: list[str]) -> Callable[[str], bool]:
    whole = [translate(item) if "/" in item else "(?:bin|lib64)/(?:.*/)?" + translate(item) for item in patterns]
    expression = re.compile("|".join(whole) or "(?!)")
    return lambda path: expression.match(path) is not None


def holding(text: str) -> str | None:
    """The component or add-on whose header or library this message names."""
    files = facts.load("building")["toolkit_files"].items()
    return next(
        (
            name
            for name, stem in files
            if re.search(rf"(?i)(\b|-l|lib|CUDA_)({stem})(_v2|_kernel|_LIBRARY|Dn|Sp)?(\.h|\.so|\.lib|\b(?!/))", text)
        ),
        None,
    )
