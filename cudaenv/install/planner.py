"""Where plans come from: the sources in their order, or a list of parts that was fixed beforehand."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple, Protocol, TypeVar

from cudaenv.base import output
from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.versions import is_prefix, major, numbers
from cudaenv.catalog import facts
from cudaenv.catalog.gcc_rules import OLDEST_PACKAGED
from cudaenv.sources import conda, debian, nvidia
from cudaenv.sources.apt_index import AptIndex
from cudaenv.sources.conda_index import CondaIndex
from cudaenv.sources.net import mirrors
from cudaenv.sources.net.downloads import Downloads
from cudaenv.store.parts import Part

T = TypeVar("T")


class Offer(NamedTuple):
    source: str
    plan: Callable[[], Part]


class Supplier(Protocol):
    def toolkits(self, version: str, wanted: frozenset[str], have: frozenset[str]) -> list[Offer]: ...
    def compilers(self, gcc: str) -> list[Offer]: ...
    def addons(self, name: str, version: str | None, cuda: str) -> list[Offer]: ...


def first_that_works(what: str, offers: list[Offer], use: Callable[[Part], T]) -> T:
    """A source that lacks something, or cannot be reached, gives way to the next. A bad hash stops everything."""
    failures: list[tuple[str, UnavailableError]] = []
    for offer in offers:
        part = None
        try:
            part = offer.plan()
            return use(part)
        except UnavailableError as error:
            failures.append((offer.source, error))
            if part and offer is not offers[-1]:
                output.note(f"{offer.source}: {error}; trying the next source")
    reasons = "".join(f"\n  {source}: {error}" for source, error in failures) or " no source in CUDAENV_SOURCES has it"
    hint = "`cudaenv install --list` shows where each release comes from; CUDAENV_SOURCES lists those to try"
    raise UnavailableError(f"cannot get {what}:{reasons}", next((e.hint for _, e in failures if e.hint), hint))


class Sources:
    def __init__(self, downloads: Downloads, only: str | None = None) -> None:
        """`only` narrows the sources of toolkits, and not those of gcc and add-ons."""
        self._downloads, self._settings = downloads, downloads.settings
        if only and only not in self._settings.sources:
            raise CudaenvError(f"{only} is not in CUDAENV_SOURCES", f"add {only} to CUDAENV_SOURCES")
        self._order = (only,) if only else self._settings.sources
        self._conda = CondaIndex(downloads)
        self._apt = {source: AptIndex(downloads, source) for source in ("debian", "ubuntu")}

    def releases(self, source: str) -> list[str]:
        if source == "conda-forge":
            return conda.releases(self._conda)
        return nvidia.releases() if source == "nvidia" else debian.releases()

    def toolkits(self, version: str, wanted: frozenset[str], have: frozenset[str]) -> list[Offer]:
        planners: dict[str, Callable[..., Part]] = {
            "conda-forge": partial(conda.plan_toolkit, self._conda),
            "nvidia": partial(nvidia.plan_toolkit, self._downloads),
            "debian": partial(debian.plan_toolkit, self._apt["debian"]),
        }
        return [Offer(source, partial(planners[source], version, wanted, have)) for source in self._order]

    def compilers(self, gcc: str) -> list[Offer]:
        """conda-forge's come first whatever the order, since they alone run on any distribution."""
        offers = []
        if numbers(gcc)[0] >= int(OLDEST_PACKAGED):
            offers.append(Offer("conda-forge", partial(conda.plan_compiler, self._conda, gcc)))
        for row in facts.load("packages")["deb_compilers"]:
            if row["gcc"] == major(gcc):
                offer = Offer(row["source"], partial(self._deb_compiler, row["source"], row["suites"], gcc))
                offers.insert(0 if row["source"] == "ubuntu" else len(offers), offer)
        return [offer for offer in offers if mirrors.is_enabled(self._settings, offer.source)]

    def addons(self, name: str, version: str | None, cuda: str) -> list[Offer]:
        planners = {"conda-forge": partial(conda.plan_addon, self._conda), "nvidia": partial(nvidia.plan_addon)}
        names = [source for source in self._settings.sources if source in planners]
        return [Offer(source, partial(planners[source], name, version, cuda)) for source in names]

    def _deb_compiler(self, source: str, suites: list[str], gcc: str) -> Part:
        # The archive's own linker cannot read a modern libc. Without conda-forge's, the machine's is used.
        binutils = conda.plan_binutils(self._conda) if "conda-forge" in self._settings.sources else ()
        part = debian.plan_compiler(self._apt[source], source, suites, major(gcc), binutils)
        if not is_prefix(gcc, part.version):
            raise UnavailableError(f"it has gcc {part.version}, not {gcc}")
        return part


class FixedParts:
    """A lock file's or a bundle's. What they do not hold comes from `others`, if there is such a supplier."""

    def __init__(self, origin: str, parts: list[Part], others: Supplier | None = None) -> None:
        self.origin, self.parts, self._others = origin, parts, others

    def toolkits(self, version: str, wanted: frozenset[str], have: frozenset[str]) -> list[Offer]:
        return self._offers(lambda part: part.kind == "toolkits") or (
            self._others.toolkits(version, wanted, have) if self._others else []
        )

    def compilers(self, gcc: str) -> list[Offer]:
        return self._offers(lambda part: part.kind == "compilers" and is_prefix(gcc, part.version)) or (
            self._others.compilers(gcc) if self._others else []
        )

    def addons(self, name: str, version: str | None, cuda: str) -> list[Offer]:
        return self._offers(lambda part: part.addon == name and is_prefix(version or part.version, part.version)) or (
            self._others.addons(name, version, cuda) if self._others else []
        )

    def _offers(self, suits: Callable[[Part], bool]) -> list[Offer]:
        return [Offer(self.origin, part._replace) for part in self.parts if suits(part)]
