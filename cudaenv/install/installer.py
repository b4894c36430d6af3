"""Bringing a wish about. A toolkit is published only after it has compiled a kernel with its gcc."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cudaenv.base import output, tasks
from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.versions import is_number, is_prefix, major, minor
from cudaenv.catalog import facts
from cudaenv.install import lockfile
from cudaenv.install.assemble import Assembly
from cudaenv.install.dependencies import ensure_addon, ensure_compiler, is_whole
from cudaenv.install.planner import FixedParts, Offer, Supplier, first_that_works
from cudaenv.install.request import Wish, check_gcc, check_version, installed_components, warn_of_bad_pair
from cudaenv.machine.cuda_home import gcc_limit, nvcc_of, nvcc_version, stated_version
from cudaenv.project.pin import SYSTEM
from cudaenv.sources import toolkit_tree
from cudaenv.sources.net.downloads import Downloads
from cudaenv.store.entries import Entry, Store, write_document
from cudaenv.store.locks import installing, locked
from cudaenv.store.parts import Part
from cudaenv.store.publish import copy_by_links, publish, staging
from cudaenv.toolchain import platform
from cudaenv.toolchain.rehash import changing, check_folders, refresh_if_stale
from cudaenv.toolchain.resolve import Toolchain, find


class _Companions(NamedTuple):
    compiler: Entry | None = None
    addons: tuple[Entry, ...] = ()
    failure: CudaenvError | None = None


def install(store: Store, wish: Wish) -> Toolchain:
    check_folders(store)
    check_version(wish)
    with installing(store):
        wish, downloads, supplier = lockfile.prepare(store, wish)
        toolkit = _Installer(wish, downloads, supplier).run()
        refresh_if_stale(store)
        gcc = wish.request.gcc if not wish.pairs else None
        return find(store, wish.request._replace(version=toolkit.name, gcc=gcc), wish.where)


def current_toolkit(store: Store, wish: Wish, supplier: Supplier) -> Entry | None:
    """The installed toolkit that makes asking the sources needless, if there is one."""
    version = wish.request.version
    entry = store.toolkit(version) if version else None
    if not is_number(version or "0"):
        if entry is None:
            find(store, wish.request, wish.where)  # raises the error for an unknown name
        if wish.extras.components:
            raise CudaenvError(f"{version} is linked, and cudaenv changes nothing in it", "install a release by number")
        return entry
    if entry is None or wish.force:
        return None
    if entry.linked:
        return None if wish.newest or wish.extras.components or wish.given else entry
    if isinstance(supplier, FixedParts) and supplier.parts[0].kind == "toolkits":
        return entry if _holds(entry, supplier.parts[0]) else None
    known = facts.matching_releases(version)
    may_be_newer = wish.newest and not store.settings.offline and known and known[0].version != entry.version
    return entry if _suffices(entry, wish) and not may_be_newer else None


def toolkit_offers(store: Store, wish: Wish, supplier: Supplier) -> list[Offer]:
    """Adding to an installed release takes only the missing files, from the source that it came from."""
    version = wish.request.version
    entry = next((entry for entry in reversed(store.toolkits(version)) if not entry.linked), None) if version else None
    offers = supplier.toolkits(version, wish.components(entry), frozenset())
    if (
        entry
        and is_whole(entry)
        and not wish.force
        and not _suffices(entry, wish)
        and not isinstance(supplier, FixedParts)
    ):
        additions = supplier.toolkits(entry.version, wish.components(entry), installed_components(entry))
        offers = [offer for offer in additions if offer.source == entry.manifest.get("source")] + offers
    return offers


def _suffices(entry: Entry, wish: Wish) -> bool:
    from_source = wish.source in (None, entry.manifest.get("source"))
    return from_source and wish.components(entry) <= installed_components(entry) and is_whole(entry)


def _holds(entry: Entry, part: Part) -> bool:
    """Whether the entry was made from these very files."""
    hashes = {file["sha256"] or file["md5"] for file in entry.manifest.get("files", [])}
    same_files = all((file.sha256 or file.md5) in hashes for file in part.files)
    return same_files and part.components <= installed_components(entry) and is_whole(entry)


class _Installer:
    def __init__(self, wish: Wish, downloads: Downloads, supplier: Supplier) -> None:
        self.wish, self.downloads, self.supplier, self.store = wish, downloads, supplier, downloads.store

    def run(self) -> Entry:
        version = self.wish.request.version
        if entry := current_toolkit(self.store, self.wish, self.supplier):
            return self._complete(entry)
        if "." in version:
            check_gcc(version, self.wish.request.gcc)
        offers = toolkit_offers(self.store, self.wish, self.supplier)
        try:
            return first_that_works(f"CUDA {version}", offers, self._install)
        except UnavailableError as error:
            entry = current_toolkit(self.store, self.wish._replace(newest=False), self.supplier)
            if entry is None or entry.linked or minor(entry.version) != minor(version):
                raise
            output.note(f"{error}\nkeeping CUDA {entry.name}")
            return self._complete(entry)

    def _install(self, part: Part) -> Entry:
        slot = part.name or "unknown-release"
        with locked(self.store, slot, f"installing {part.title}"):
            old = self.store.entry("toolkits", part.name)
            old = None if old is None or old.linked else old
            fixed = isinstance(self.supplier, FixedParts)
            if old and not self.wish.force and (_holds(old, part) if fixed else _suffices(old, self.wish)):
                return self._complete(old)
            with staging(self.store, slot) as folder:
                return self._build(part, old, folder)

    def _build(self, part: Part, old: Entry | None, folder: Path) -> Entry:
        tree = folder / "tree"
        tree.mkdir()
        manifest = part.to_json()
        adds = old and not self.wish.force and not isinstance(self.supplier, FixedParts) and is_whole(old)
        if old and adds and old.manifest.get("source") == part.source:
            copy_by_links(old.path, tree)
            files = {file["path"]: file for file in [*old.manifest["files"], *manifest.get("files", [])]}
            manifest |= {
                "files": list(files.values()),
                "components": sorted(part.components | installed_components(old)),
            }
        output.note(
            f"installing {part.title.strip()} from {part.source if part.source != 'file' else part.files[0].path}"
        )

        assembly = Assembly(self.downloads, part, tree)
        jobs: list[Callable[[], Any]] = [partial(self._prove, part, assembly, tree), assembly.unpack_libraries]
        (identity, companions), _ = tasks.run_all(jobs)
        if companions.failure and not companions.compiler and old and is_whole(old):
            raise _final(companions.failure)
        assembly.finish()
        manifest |= identity
        name = manifest["version"]
        staged = Entry("toolkits", name, tree, manifest)
        with changing(self.store):
            self._pair(staged, companions)
            entry = publish(self.store, "toolkits", name, tree, manifest)
        if not old and (entry.path / toolkit_tree.LICENCE).exists():
            output.note(f"CUDA {name} is NVIDIA's software, under the licence in {entry.path / toolkit_tree.LICENCE}")
        if companions.failure:
            raise _final(companions.failure, f"CUDA {name} is kept, and will not be downloaded again")
        return entry

    def _prove(self, part: Part, assembly: Assembly, tree: Path) -> tuple[dict[str, Any], _Companions]:
        """Unpack nvcc, install what goes with it, and compile a kernel."""
        companions: _Companions | None = None
        if part.version and not facts.is_beyond_catalog(part.version):
            check_gcc(part.version, self.wish.request.gcc)
            fetch = partial(self._companions, part.name, part.version)
            jobs: list[Callable[[], _Companions | None]] = [assembly.unpack_core, fetch]
            companions = tasks.run_all(jobs)[1]
        else:
            assembly.unpack_core()  # only the toolkit itself can say which gcc it takes
        identity = self._identify(part, tree)
        name = identity["version"]
        companions = companions or self._companions(name, name, identity["gcc_max"])
        if companions.failure is None or companions.compiler:
            staged = Entry("toolkits", name, tree, part.to_json() | identity)
            self._check(Toolchain(staged, companions.compiler), tree.parent)
        return identity, companions

    def _identify(self, part: Part, tree: Path) -> dict[str, Any]:
        """What was really unpacked. A toolkit under the wrong name would be a silently wrong compiler."""
        origin = part.files[0].filename if len(part.files) == 1 else part.source
        if not nvcc_of(tree).is_file():
            raise CudaenvError(
                f"{origin} holds no nvcc", "use NVIDIA's full local installer, not a patch or the driver's"
            )
        nvcc = nvcc_version(nvcc_of(tree))
        if nvcc is None:
            raise CudaenvError(
                f"the nvcc of {origin} does not run here",
                "it may be for another processor; CUDAENV_ROOT must be on a disk that may hold programs",
            )
        stated = stated_version(tree)
        release = part.version or (stated if stated and minor(stated) == minor(nvcc) else nvcc)
        release = facts.release_of(release) if release == nvcc else release
        asked = self.wish.request.version
        if minor(release) != minor(nvcc) or not (
            part.version or is_prefix(asked or nvcc, nvcc) or is_prefix(asked, release)
        ):
            raise CudaenvError(f"{origin} holds nvcc {nvcc}, not CUDA {asked or release}", "nothing was installed")
        toolkit_tree.write_version_files(tree, release, nvcc)
        return {"version": release, "nvcc": nvcc, "gcc_max": gcc_limit(tree)}

    def _complete(self, toolkit: Entry) -> Entry:
        """For an installed toolkit, which may yet lack this gcc or these add-ons."""
        pairing = self.store.pairing(toolkit.name)
        companions = self._companions(toolkit.name, toolkit.version, toolkit.manifest.get("gcc_max"))
        if companions.failure:
            raise _final(companions.failure)
        used = f"compilers/{companions.compiler.name}" if companions.compiler else SYSTEM
        if used not in pairing.uses:
            with staging(self.store, f"check-{os.urandom(6).hex()}") as folder:
                self._check(Toolchain(toolkit, companions.compiler), folder)
        if self._pairing(toolkit, companions) != pairing._asdict():
            with changing(self.store):
                self._pair(toolkit, companions)
        return toolkit

    def _companions(self, name: str, cuda: str, limit: int | None = None) -> _Companions:
        """A failure is handed back, not raised, so that it does not cancel the toolkit's download."""
        gcc = self.wish.gcc(self.store, name, cuda)
        if gcc and gcc != SYSTEM and limit and not self.wish.request.gcc and facts.is_beyond_catalog(cuda):
            gcc = str(min(int(major(gcc)), limit))
        found = _Companions()
        try:
            check_gcc(cuda, gcc, limit)
            if gcc and gcc != SYSTEM:
                insist = self.wish.request.gcc is not None
                compiler = ensure_compiler(self.downloads, self.supplier, gcc, cuda, insist=insist)
                warn_of_bad_pair(cuda, compiler.version)
                found = found._replace(compiler=compiler)
            for addon, version in self.wish.addons(self.store, name).items():
                entry = ensure_addon(self.downloads, self.supplier, addon, version, cuda)
                found = found._replace(addons=(*found.addons, entry))
        except CudaenvError as error:
            return found._replace(failure=error)
        return found

    def _check(self, toolchain: Toolchain, folder: Path) -> None:
        failure = platform.check_toolchain(self.store, toolchain, folder)
        if failure and toolchain.gcc is None:
            # The host compiler is MSVC, which is not ours, and which it may take an administrator to mend.
            output.warn(f"the toolkit is kept, but it cannot compile a kernel yet: {failure}")
        elif failure:
            gcc = toolchain.compiler.version if toolchain.compiler else SYSTEM
            raise CudaenvError(
                f"CUDA {toolchain.toolkit.version} cannot compile a kernel with gcc {gcc}:\n{failure}",
                f"the downloads are kept; try `cudaenv install {minor(toolchain.toolkit.version)} --gcc N`",
            )

    def _pairing(self, toolkit: Entry, companions: _Companions) -> dict[str, object]:
        gcc, addons, uses = self.store.pairing(toolkit.name)
        asked = self.wish.request.gcc
        if asked and self.wish.pairs:
            gcc = asked
        elif not asked and companions.compiler and not is_prefix(gcc or "", companions.compiler.version):
            gcc = major(companions.compiler.version)
        named = dict(self.wish.extras.addons)
        chosen = {entry.manifest["addon"]: entry.version for entry in companions.addons}
        addons = addons | {name: version for name, version in chosen.items() if name in named}
        used = [f"{entry.kind}/{entry.name}" for entry in (companions.compiler, *companions.addons) if entry]
        used += [SYSTEM] if not companions.compiler and not companions.failure else []
        return {"gcc": gcc, "addons": addons, "uses": sorted({*uses, *used})}

    def _pair(self, toolkit: Entry, companions: _Companions) -> None:
        write_document(self.store.pairing_file(toolkit.name), self._pairing(toolkit, companions))


def _final(error: CudaenvError, remark: str | None = None) -> CudaenvError:
    """The same failure, as one that no other source of toolkits can mend."""
    return CudaenvError(str(error), "; ".join(text for text in (remark, error.hint) if text) or None)
