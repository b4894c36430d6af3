"""Plans without an install: for --dry-run, `lock` and `download`."""

from collections.abc import Callable
from typing import Any

from cudaenv.base.errors import UnavailableError
from cudaenv.base.versions import major
from cudaenv.catalog import gcc_rules
from cudaenv.install import lockfile
from cudaenv.install.installer import current_toolkit, toolkit_offers
from cudaenv.install.planner import Offer, Sources, first_that_works
from cudaenv.install.request import Wish, check_gcc, check_version, warn_of_bad_pair
from cudaenv.project.pin import SYSTEM
from cudaenv.sources.net.downloads import Downloads
from cudaenv.store.entries import Store
from cudaenv.store.parts import Part


def preview(store: Store, wish: Wish) -> dict[str, Any]:
    """What an install would do now. What cannot be known is None."""
    check_version(wish)
    wish, downloads, supplier = lockfile.prepare(store, wish)
    parts: list[Part | None] = []
    if entry := current_toolkit(store, wish, supplier):
        name, cuda, source = entry.name, entry.version, entry.manifest.get("source")
    else:
        toolkit = _planned(
            f"CUDA {wish.request.version}", toolkit_offers(store, wish, supplier), store.settings.offline
        )
        name = cuda = toolkit.version if toolkit else wish.request.version
        source = toolkit and toolkit.source
        parts.append(toolkit)
    gcc = wish.gcc(store, name, cuda) if cuda else wish.request.gcc
    if cuda:
        check_gcc(cuda, gcc)
        warn_of_bad_pair(cuda, gcc)
        for addon, version in wish.addons(store, name).items():
            if not store.addon(addon, version, cuda):
                parts.append(_planned(addon, supplier.addons(addon, version, cuda), store.settings.offline))
    if gcc and gcc != SYSTEM and not store.compiler(gcc):
        parts.append(_planned(f"gcc {gcc}", supplier.compilers(gcc), may_be_unknown=True))
    files = [file for part in parts if part for file in part.files]
    sizes = [downloads.bytes_to_fetch(file) for file in files]
    return {
        "cuda": cuda or None,
        "gcc": gcc and major(gcc),
        "source": source,
        "download_bytes": None if None in parts or None in sizes else sum(size or 0 for size in sizes),
        "files": [{"url": downloads.url(f), "sha256": f.sha256, "md5": f.md5, "size": f.size} for f in files],
    }


def whole_plan(store: Store, wish: Wish, fetch: Callable[[Part], Part] | None = None) -> list[Part]:
    """Every file that an empty store would need. The installed release's source and gcc are kept to.

    With `fetch`, a source counts only if its files can be had.
    """
    use = fetch or _same
    check_version(wish)
    sources = Sources(Downloads(store), wish.source)
    entry = store.toolkit(wish.request.version) if wish.keeps_contents else None
    version = entry.version if entry and not entry.linked else wish.request.version
    offers = sources.toolkits(version, wish.components(entry), frozenset())
    offers.sort(key=lambda offer: not (entry and offer.source == entry.manifest.get("source")))
    toolkit = first_that_works(f"CUDA {version}", offers, use)
    parts = [toolkit]
    gcc = wish.gcc(store, toolkit.name, toolkit.version)
    check_gcc(toolkit.version, gcc)
    if gcc and gcc != SYSTEM:
        offers = sources.compilers(gcc)
        if not wish.request.gcc and gcc_rules.may_relax(toolkit.version, gcc_rules.OLDEST_PACKAGED):
            offers += sources.compilers(gcc_rules.OLDEST_PACKAGED)
        parts.append(first_that_works(f"gcc {gcc}", offers, use))
    for addon, wanted in wish.addons(store, toolkit.name).items():
        parts.append(first_that_works(addon, sources.addons(addon, wanted, toolkit.version), use))
    return parts


def _planned(what: str, offers: list[Offer], may_be_unknown: bool) -> Part | None:
    try:
        return first_that_works(what, offers, _same)
    except UnavailableError:
        if may_be_unknown:
            return None
        raise


def _same(part: Part) -> Part:
    return part
