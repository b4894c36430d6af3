"""The packages, and the releases of them, that an error itself asks for."""

import re
from collections.abc import Iterator

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cudaenv.catalog import distributions, recipes

_NAME, _VERSION = r"([a-z][\w-]*)", r"(\d(?:[\w.]*\w)?)"
_BOUNDS = r"((?:,? ?[<>=!]=? ?\d(?:[\w.]*\w)?)+)"
_RANGES = (
    rf"(?i)(?:install|requires?|required|needs?)(?: -U)?\W{{1,3}}{_NAME}{_BOUNDS}",
    rf"(?i){_NAME}{_BOUNDS}'? (?:is required|distribution was not found)",
    rf"Requirement\.parse\('([\w-]+){_BOUNDS}",
)
_OR_LATER = r" (?:or|and) (?:later|newer|higher|above|greater)"
_FLOORS = (
    rf"(?i){_NAME}\W? (?:version )?\S+ is installed, but (?:version )?{_VERSION}{_OR_LATER}",
    rf"(?i){_NAME}\W? (?:to )?(?:version )?v?{_VERSION}{_OR_LATER}",
    rf"(?i){_NAME}\W? (?:version |to )?(?:must be |should be )?(?:at least |>= ?)(?:version )?v?{_VERSION}",
)
_LACKED = (
    rf"(?i)(?:requires|needs|install) (?:the )?\W?{_NAME}",
    rf"(?i){_NAME}\W? (?:package |module |library )?"
    r"(?:(?:is|seems) not (?:to be )?installed|is required|must be installed|not found)",
)
_SAYS_IT_IS_LACKING = re.compile(r"(?i)^Import|^Module|install")
_COMMAND = re.compile(r"pip3? install ((?:['\"]?[\w\[\],.<>=-]{1,80}['\"]? {0,2}){1,12})")


def stated_range(message: str) -> Requirement | None:
    ranges = (found for pattern in _RANGES for found in re.findall(pattern, message))
    if stated := next(_known(name + bounds.replace(" ", "").lstrip(",") for name, bounds in ranges), None):
        return stated
    floors = (f"{name}>={version}" for pattern in _FLOORS for name, version in re.findall(pattern, message))
    return next(_beside_the_toolchain(floors), None)


def stated_packages(message: str) -> list[Requirement]:
    """Those of a command that it gives, or else the one that it says is lacking."""
    if command := _COMMAND.search(message):
        words = re.split(r"\.(?:\s|$)", command[1])[0].split()
        if asked := list(_known(word.strip("'\",") for word in words)):
            return asked
    patterns = _LACKED if _SAYS_IT_IS_LACKING.search(message) else ()
    return list(_beside_the_toolchain(name for pattern in patterns for name in re.findall(pattern, message)))[:1]


def _beside_the_toolchain(lines: Iterator[str]) -> Iterator[Requirement]:
    """In prose, "CUDA" is the toolkit and no package; it and torch have rules of their own."""
    return (
        one for one in _known(lines) if not (one.name.startswith("cuda") or distributions.comes_with_torch(one.name))
    )


def _known(lines: Iterator[str]) -> Iterator[Requirement]:
    """A name that no table has may be a stranger's on the index, or only a word."""
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue
        name: str = canonicalize_name(requirement.name)
        if not (distributions.is_known(name) or recipes.named(name)):
            name = distributions.of_import((requirement.name,)) or ""
        if name:
            requirement.name = name
            yield requirement
