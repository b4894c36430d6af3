"""What every source offers. A source overrides the methods for what it has."""

from pathlib import Path
from typing import ClassVar, NamedTuple

from cudaenv.base.errors import UnavailableError
from cudaenv.catalog import components, facts
from cudaenv.sources.archives.tree import Placer, Tree
from cudaenv.sources.net.downloads import Downloads
from cudaenv.store.manifest import Artifact
from cudaenv.store.parts import Part


class GccLayout(NamedTuple):
    """Where a source's gcc lies once it is unpacked, as glob patterns."""

    program: str  # with {tool} and {major}
    sysroot: str
    linker: str
    support: str | None = None  # an expression for the libraries that it runs on, if it cannot find them itself
    borrows_binutils: bool = False  # its own linker cannot read a modern libc


class Source:
    name: ClassVar[str]
    gcc_layout: ClassVar[GccLayout]  # of a source that has compilers

    def __init__(self, downloads: Downloads) -> None:
        self.downloads, self.context = downloads, downloads.store.context

    @property
    def mirror(self) -> str | None:
        """The address that the user has set."""
        return self.context.settings.mirror(facts.sources()[self.name].mirror)

    def addresses(self, path: str) -> list[str]:
        """Where one of its files may be, in the order to try."""
        raise NotImplementedError

    def releases(self) -> list[str]:
        return []

    def may_have(self, release: str) -> bool:
        """False if it is sure to lack this minor release. It needs no network."""
        return True

    def plan_toolkit(self, version: str, wanted: frozenset[str], have: frozenset[str]) -> Part:
        """The files that add the components `wanted` to those in `have`."""
        raise UnavailableError("it has no toolkits")

    def has_compiler(self, gcc: str) -> bool:
        """Whether `plan_compiler` is worth asking. It needs no network."""
        return False

    def plan_compiler(self, gcc: str) -> Part:
        raise UnavailableError("it has no compilers")

    def plan_binutils(self) -> tuple[Artifact, ...]:
        """An assembler and linker to lend to another source's gcc."""
        return ()

    def has_addons(self) -> bool:
        return False

    def plan_addon(self, name: str, version: str | None, cuda: str) -> Part:
        raise UnavailableError("it has no add-ons")

    def has_prefixes(self) -> bool:
        return False

    def install_prefix(self, specs: list[str], folder: Path) -> None:
        raise UnavailableError("it has no Pythons or libraries")

    def write_mirror(self, environments: list[list[str]], folder: Path) -> None:
        """A mirror of itself, with just what `install_prefix` needs for each of these lists of specs."""
        raise UnavailableError("it has no Pythons or libraries")

    def place_in_toolkit(self, package: str, member: str) -> str | None:
        """Where a member of a toolkit's or an add-on's file goes; None leaves it out."""
        return None

    def place_in_compiler(self, part: Part, package: str, member: str) -> str | None:
        return None

    def unpack(self, part: Part, file: Artifact, tree: Tree) -> None:
        tree.unpack(self.downloads.fetch(file), self.placer(part, file))

    def placer(self, part: Part, file: Artifact) -> Placer:
        if part.kind == "compilers":
            return lambda member: self.place_in_compiler(part, file.package, member)
        keep = components.file_filter(part.components)
        return lambda member: path if (path := self.place_in_toolkit(file.package, member)) and keep(path) else None

    def complete_toolkit(self, home: Path) -> None:
        """Add what its unpacked nvcc still lacks."""

    def growth(self, part: Part) -> float:
        """The size on disk over the download's. Most of an archive with static libraries is left out."""
        return 1 if "cufft" in part.components else 0.1
