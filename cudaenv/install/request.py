"""What an install is asked to bring about."""

from pathlib import Path
from typing import NamedTuple

from cudaenv.base import host, output
from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import is_number, minor
from cudaenv.catalog import components, facts, gcc_rules
from cudaenv.catalog.components import Extras
from cudaenv.project.pin import SYSTEM, Request
from cudaenv.store.entries import Entry, Store


class Wish(NamedTuple):
    request: Request  # its version is a number, a linked name, or empty for whatever a given file holds
    where: str = "the command line"
    minimal: bool = False
    extras: Extras = Extras()
    source: str | None = None
    given: Path | None = None  # --from
    lock: Path | None = None
    force: bool = False
    newest: bool = False  # look for a newer release even if one that matches is installed
    pairs: bool = False  # the request's gcc becomes the toolkit's own
    keeps_contents: bool = False  # an installed toolkit is enough, however little of it there is

    def components(self, installed: Entry | None = None) -> frozenset[str]:
        have = installed_components(installed)
        return components.wanted(self.minimal or (self.keeps_contents and bool(have)), self.extras.components | have)

    def gcc(self, store: Store, toolkit: str, cuda: str) -> str | None:
        """None on Windows."""
        return None if host.WINDOWS else self.request.gcc or store.pairing(toolkit).gcc or gcc_rules.choose(cuda)

    def addons(self, store: Store, toolkit: str) -> dict[str, str | None]:
        wanted: dict[str, str | None] = dict(store.pairing(toolkit).addons)
        wanted |= {"cudnn": self.request.cudnn} if self.request.cudnn else {}
        return wanted | {name: version or wanted.get(name) for name, version in self.extras.addons}


def installed_components(entry: Entry | None) -> frozenset[str]:
    return frozenset(entry.manifest.get("components", [])) if entry else frozenset()


def check_version(wish: Wish) -> None:
    version = wish.request.version
    if is_number(version) and not facts.is_plausible(version) and not wish.given:
        raise facts.unknown_version(version, wish.where)


def check_gcc(cuda: str, gcc: str | None, limit: int | None = None) -> None:
    """Refuse what nvcc would refuse, before anything is downloaded."""
    if gcc is None or gcc == SYSTEM or gcc_rules.may_relax(cuda, gcc):
        return
    if objection := gcc_rules.nvcc_objection(cuda, gcc, limit):
        raise CudaenvError(objection, f"run `cudaenv install {minor(cuda)} --gcc {limit or gcc_rules.choose(cuda)}`")


def warn_of_bad_pair(cuda: str, gcc: str | None) -> None:
    if gcc and gcc != SYSTEM and (why := gcc_rules.known_bad(cuda, gcc)):
        output.warn(f"{why}; gcc {gcc_rules.choose(cuda)} is the usual choice")
