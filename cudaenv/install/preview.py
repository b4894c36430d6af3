"""Plans without an install: for --dry-run, `lock` and `download`."""

from collections.abc import Callable
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.host import OS
from cudaenv.base.versions import is_number, major, minor, numbers
from cudaenv.catalog import facts, gcc_rules
from cudaenv.install.plan import plan_install
from cudaenv.install.planner import Offer, Planner, first_that_works
from cudaenv.install.request import InstallRequest, check_gcc, check_version, warn_of_bad_pair
from cudaenv.selection.pin import SYSTEM
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Entry, Store
from cudaenv.store.parts import Part
from cudaenv.toolchain.resolve import find


class PlannedFile(NamedTuple):
    url: str
    sha256: str | None
    md5: str | None
    size: int | None


class Preview(NamedTuple):
    """What cannot be known is None."""

    cuda: str | None
    gcc: str | None
    source: str | None
    download_bytes: int | None
    files: list[PlannedFile]


class Listed(NamedTuple):
    cuda: str
    gcc: str | None
    sources: list[str]
    installed: bool


def preview(store: Store, request: InstallRequest) -> Preview:
    """What an install would do now."""
    request, planner, kept, offers, _ = plan_install(store, request)
    parts: list[Part | None] = []
    source: str | None
    if kept:
        name, cuda, source = kept.name, kept.version, kept.manifest.source
    else:
        toolkit = _planned(store, f"CUDA {request.choice.version}", offers, store.settings.offline)
        name = cuda = toolkit.version if toolkit else request.choice.version
        source = toolkit.source if toolkit else None
        parts.append(toolkit)
    gcc = request.gcc(store, name, cuda) if cuda else request.choice.gcc
    if cuda:
        check_gcc(cuda, gcc)
        warn_of_bad_pair(store.reporter, cuda, gcc)
        for addon, version in request.addons(store, name).items():
            if not store.addon(addon, version, cuda):
                parts.append(_planned(store, addon, planner.addons(addon, version, cuda), store.settings.offline))
    if gcc and gcc != SYSTEM and not store.compiler(gcc):
        parts.append(_planned(store, f"gcc {gcc}", planner.compilers(gcc), may_be_unknown=True))
    downloads, files = planner.sources.downloads, [file for part in parts if part for file in part.files]
    excerpts = {package: size for part in parts if part for package, size in part.excerpts.items()}
    sizes = [downloads.bytes_to_fetch(file, excerpts.get(file.package)) for file in files]
    total = None if None in parts or None in sizes else sum(size or 0 for size in sizes)
    listed = [PlannedFile(downloads.url(file), file.sha256, file.md5, file.size) for file in files]
    return Preview(cuda or None, gcc and major(gcc), source, total, listed)


def whole_plan(
    sources: Sources, request: InstallRequest, like: Entry | None = None, use: Callable[[Part], Part] = Part._replace
) -> list[Part]:
    """Every file that an empty store would need, keeping to the release, source and contents of the toolkit `like`.

    `use` may fetch a part, so that a source counts only if its files can be had.
    """
    check_version(request)
    store, planner = sources.store, Planner(sources, request.origin.source)
    like = None if like and like.linked else like
    version = like.version if like else request.choice.version
    if not is_number(version):
        linked = find(store, request.choice, request.where).toolkit  # raises the error for an unknown name
        raise CudaenvError(f"{version} is linked, so it has no files to fetch", f"name its release, {linked.version}")
    offers = planner.toolkits(version, request.contents.wanted(like))
    offers.sort(key=lambda offer: not (like and offer.source == like.manifest.source))
    toolkit = first_that_works(store.reporter, f"CUDA {version}", offers, use)
    parts = [toolkit]
    gcc = request.gcc(store, toolkit.name, toolkit.version)
    check_gcc(toolkit.version, gcc)
    if gcc and gcc != SYSTEM:
        offers = planner.compilers(gcc)
        if not request.choice.gcc and gcc_rules.may_relax(toolkit.version, gcc_rules.OLDEST_PACKAGED):
            offers += planner.compilers(gcc_rules.OLDEST_PACKAGED)
        parts.append(first_that_works(store.reporter, f"gcc {gcc}", offers, use))
    for addon, wanted in request.addons(store, toolkit.name).items():
        parts.append(first_that_works(store.reporter, addon, planner.addons(addon, wanted, toolkit.version), use))
    return parts


def list_releases(store: Store, only: str | None = None) -> list[Listed]:
    found: dict[str, list[str]] = {row.version: [] for row in facts.releases()}
    for source in Planner(Sources(store), only).toolkit_sources:
        try:
            for release in source.releases():
                found.setdefault(release, []).append(source.name)
        except UnavailableError as error:
            store.reporter.warn(f"{source.name} is left out: {error}")
    installed = {entry.version for entry in store.entries("toolkits")}
    return [
        Listed(release, gcc_rules.choose(release) if OS.USES_GCC else None, found[release], release in installed)
        for release in sorted(found, key=numbers)
    ]


def newest_release(store: Store, only: str | None) -> str:
    """The minor version, so that another source's patch release will do if the first cannot be reached."""
    obtainable = [row.cuda for row in list_releases(store, only) if row.sources]
    if not obtainable:
        raise UnavailableError("no source lists a release", "check the network, or name a version")
    return minor(obtainable[-1])


def _planned(store: Store, what: str, offers: list[Offer], may_be_unknown: bool) -> Part | None:
    try:
        return first_that_works(store.reporter, what, offers, Part._replace)
    except UnavailableError:
        if may_be_unknown:
            return None
        raise
