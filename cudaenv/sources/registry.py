"""The sources. To add one, list its class here and its facts in catalog/data/sources.json."""

from pathlib import Path

from cudaenv.catalog import facts
from cudaenv.sources.conda import CondaForge
from cudaenv.sources.debian import Debian
from cudaenv.sources.given import GivenFile
from cudaenv.sources.net.downloads import Downloads
from cudaenv.sources.nvidia import Nvidia
from cudaenv.sources.pypi import Pypi
from cudaenv.sources.source import Source
from cudaenv.sources.ubuntu import Ubuntu
from cudaenv.store.entries import Store

_CLASSES: tuple[type[Source], ...] = (CondaForge, Nvidia, Debian, Pypi, Ubuntu, GivenFile)


class Sources:
    def __init__(self, store: Store, given: Path | None = None) -> None:
        """`given` is a folder of the user's that holds files already, such as a bundle."""
        store.settings.check_mirrors(
            [*(row.mirror for row in facts.sources().values()), *facts.load("sources")["other_mirrors"]]
        )
        self.store = store
        self.listed = store.settings.sources(facts.listable_sources())
        self.downloads = Downloads(store, self, given)
        self._by_name = {kind.name: kind(self.downloads) for kind in _CLASSES}

    def __getitem__(self, name: str) -> Source:
        return self._by_name[name]

    def addresses(self, source: str, path: str) -> list[str]:
        return self[source].addresses(path)

    def is_enabled(self, source: str) -> bool:
        companion = facts.sources()[source].allowed_with
        return (self[source].mirror is not None or companion in self.listed) if companion else source in self.listed

    def for_compiler(self, gcc: str) -> list[Source]:
        """Their order is fixed, since only some compilers run on any distribution."""
        names = filter(self.is_enabled, facts.load("sources")["compiler_order"])
        return [self[name] for name in names if self[name].has_compiler(gcc)]
