"""What an install is asked to bring about."""

import enum
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.base.reporter import Reporter
from cudaenv.base.versions import is_number, minor
from cudaenv.catalog import components, facts, gcc_rules
from cudaenv.selection import pin
from cudaenv.selection.pin import SYSTEM, Request
from cudaenv.selection.select import COMMAND_LINE
from cudaenv.store.entries import Entry, Store


class Size(enum.Enum):
    DEFAULT = enum.auto()
    MINIMAL = enum.auto()
    AS_INSTALLED = enum.auto()  # an installed toolkit is enough, however little of it there is


class Contents(NamedTuple):
    size: Size = Size.DEFAULT
    components: frozenset[str] = frozenset()
    addons: tuple[tuple[str, str | None], ...] = ()  # name and version

    @classmethod
    def parse(cls, size: Size, words: Iterable[str]) -> "Contents":
        """`words` are the values of --with."""
        names, addons = set(), {}
        for word in (part.strip().lower() for item in words for part in item.split(",")):
            name, _, version = word.partition("=")
            if name in components.addon_names():
                addons[name] = pin.parse_option("cudnn", version, "--with") if version else None
            elif name in components.component_names() and not version:
                names.add(name)
            else:
                known = ", ".join(components.extra_names())
                raise CudaenvError(f"--with {word}: there is no such component", f"choose from {known}")
        return cls(size, frozenset(names), tuple(addons.items()))

    def wanted(self, installed: Entry | None = None) -> frozenset[str]:
        have = installed.manifest.components if installed else frozenset()
        minimal = self.size is Size.MINIMAL or (self.size is Size.AS_INSTALLED and bool(have))
        return components.wanted(minimal, self.components | have)


class Origin(NamedTuple):
    """Where the files may come from. With none of these, the sources in their order."""

    source: str | None = None  # of the toolkit
    given: Path | None = None  # a bundle or one file
    lock: Path | None = None


class Reuse(enum.Enum):
    """Which installed toolkit will do."""

    ANY_MATCH = enum.auto()
    NEWEST_MATCH = enum.auto()
    NONE = enum.auto()


class InstallRequest(NamedTuple):
    choice: Request  # its version is a number, a linked name, or empty for whatever a given file holds
    where: str = COMMAND_LINE
    contents: Contents = Contents()
    origin: Origin = Origin()
    reuse: Reuse = Reuse.ANY_MATCH
    default_gcc: str | None = None  # becomes the toolkit's own, for every project that names none

    def gcc(self, store: Store, toolkit: str, cuda: str) -> str | None:
        """None where the host compiler is MSVC."""
        return (self.choice.gcc or store.usual_gcc(toolkit, cuda)) if OS.USES_GCC else None

    def addons(self, store: Store, toolkit: str) -> dict[str, str | None]:
        wanted: dict[str, str | None] = dict(store.pairing(toolkit).addons)
        wanted |= {"cudnn": self.choice.cudnn} if self.choice.cudnn else {}
        return wanted | {name: version or wanted.get(name) for name, version in self.contents.addons}


def check_version(request: InstallRequest) -> None:
    version = request.choice.version
    if is_number(version) and not facts.is_plausible(version) and not request.origin.given:
        raise facts.unknown_version(version, request.where)


def check_gcc(cuda: str, gcc: str | None, limit: int | None = None) -> None:
    """Refuse what nvcc would refuse, before anything is downloaded."""
    if gcc is None or gcc == SYSTEM or gcc_rules.may_relax(cuda, gcc):
        return
    if objection := gcc_rules.nvcc_objection(cuda, gcc, limit):
        raise CudaenvError(objection, f"run `cudaenv install {minor(cuda)} --gcc {limit or gcc_rules.choose(cuda)}`")


def warn_of_bad_pair(reporter: Reporter, cuda: str, gcc: str | None) -> None:
    if gcc and gcc != SYSTEM and (why := gcc_rules.known_bad(cuda, gcc)):
        reporter.warn(f"{why}; gcc {gcc_rules.choose(cuda)} is the usual choice")
