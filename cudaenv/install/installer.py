"""Executing a plan. A toolkit is published only after it has compiled a kernel with its gcc."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from cudaenv.base import tasks
from cudaenv.base.errors import CudaenvError, NotInstalledError, UnavailableError
from cudaenv.base.files import write_atomically
from cudaenv.base.versions import is_prefix, major, minor
from cudaenv.catalog import facts
from cudaenv.install import size
from cudaenv.install.assemble import Assembly
from cudaenv.install.dependencies import ensure_addon, ensure_compiler
from cudaenv.install.plan import InstallPlan, plan_install
from cudaenv.install.planner import first_that_works
from cudaenv.install.request import InstallRequest, Reuse, check_gcc, check_version, warn_of_bad_pair
from cudaenv.machine.cuda_home import gcc_limit, nvcc_of, nvcc_version, stated_version
from cudaenv.selection.pin import SYSTEM
from cudaenv.selection.select import COMMAND_LINE
from cudaenv.sources import toolkit_tree
from cudaenv.store.entries import Entry, Pairing, Store, write_document
from cudaenv.store.locks import installing, locked, may_lock
from cudaenv.store.manifest import Manifest
from cudaenv.store.parts import GIVEN, Part
from cudaenv.store.publish import copy_by_links, publish, staging
from cudaenv.toolchain import platform
from cudaenv.toolchain.rehash import changing, check_folders, refresh_if_stale
from cudaenv.toolchain.resolve import Toolchain, find, mark_as_pinned


class _Dependencies(NamedTuple):
    compiler: Entry | None = None
    addons: tuple[Entry, ...] = ()
    failure: CudaenvError | None = None


def install(store: Store, request: InstallRequest) -> Toolchain:
    check_folders(store)
    check_version(request)
    if not may_lock(store) and (toolchain := _already_there(store, request)):
        return toolchain
    with installing(store):
        plan = plan_install(store, request)
        toolkit = _Installer(plan).execute()
        refresh_if_stale(store)
        toolchain = find(store, plan.request.choice._replace(version=toolkit.name), request.where)
        if request.where != COMMAND_LINE:
            mark_as_pinned(store, plan.request.choice, toolchain)
        return toolchain


def _already_there(store: Store, request: InstallRequest) -> Toolchain | None:
    """Another user's root serves, if it holds everything."""
    request, _, kept, _, _ = plan_install(store, request)
    try:
        toolchain = find(store, request.choice._replace(version=kept.name), request.where) if kept else None
    except NotInstalledError:
        return None
    having = {addon.manifest.addon for addon in toolchain.addons} if toolchain else set()
    return toolchain if set(dict(request.contents.addons)) <= having and not request.default_gcc else None


class _Installer:
    def __init__(self, plan: InstallPlan) -> None:
        self.plan, self.request, self.planner, self.store = plan, plan.request, plan.planner, plan.planner.store

    def execute(self) -> Entry:
        version, fallback = self.request.choice.version, self.plan.fallback
        if self.plan.kept:
            return self._complete(self.plan.kept)
        if "." in version:
            check_gcc(version, self.request.choice.gcc)
        try:
            return first_that_works(self.store.reporter, f"CUDA {version}", self.plan.offers, self._install)
        except UnavailableError as error:
            if fallback is None or fallback.linked or minor(fallback.version) != minor(version):
                raise
            self.store.reporter.note(f"{error}\nkeeping CUDA {fallback.name}")
            return self._complete(fallback)

    def _install(self, part: Part) -> Entry:
        slot = part.name or "unknown-release"
        with locked(self.store, slot, f"installing {part.title}"):
            old = self.store.entry("toolkits", part.name)
            old = None if old is None or old.linked else old
            if old and self.request.reuse is not Reuse.NONE and self.planner.suffices(old, self.request):
                return self._complete(old)
            with staging(self.store, slot) as folder:
                return self._build(part, old, folder / "tree")

    def _build(self, part: Part, old: Entry | None, tree: Path) -> Entry:
        tree.mkdir()
        manifest = part.manifest()
        if old and old.manifest.source == part.source and self.planner.builds_on(old, self.request):
            copy_by_links(old.path, tree)
            files = {file.path: file for file in (*old.manifest.files, *part.files)}
            manifest = manifest._replace(
                files=tuple(files.values()), components=part.components | old.manifest.components
            )
        origin = part.files[0].path if part.source == GIVEN else part.source
        self.store.reporter.note(f"installing {part.title.strip()} from {origin}")
        size.announce(self.planner, self.request, part)

        assembly = Assembly(self.planner.sources, part, tree)
        jobs: list[Callable[[], Any]] = [
            partial(self._prove, part, manifest, assembly, tree),
            assembly.unpack_libraries,
        ]
        (manifest, dependencies), _ = tasks.run_all(jobs)
        if dependencies.failure and not dependencies.compiler and old and old.is_whole():
            raise _final(dependencies.failure)
        assembly.finish()
        name = manifest.version
        with changing(self.store):
            self._pair(name, dependencies)
            entry = publish(self.store, "toolkits", name, tree, manifest)
        if not old and (licence := entry.path / toolkit_tree.LICENCE).exists():
            self.store.reporter.note(f"CUDA {name} is NVIDIA's software, under the licence in {licence}")
        if dependencies.failure:
            raise _final(dependencies.failure, f"CUDA {name} is kept, and will not be downloaded again")
        return entry

    def _prove(self, part: Part, manifest: Manifest, assembly: Assembly, tree: Path) -> tuple[Manifest, _Dependencies]:
        """Unpack nvcc, install what goes with it, and compile a kernel."""
        dependencies: _Dependencies | None = None
        if part.version and not facts.is_beyond_catalog(part.version):
            check_gcc(part.version, self.request.choice.gcc)
            fetch = partial(self._dependencies, part.name, part.version)
            jobs: list[Callable[[], _Dependencies | None]] = [assembly.unpack_core, fetch]
            dependencies = tasks.run_all(jobs)[1]
        else:
            assembly.unpack_core()  # only the toolkit itself can say which gcc it takes
        name, nvcc = self._identify(part, tree)
        manifest = manifest._replace(version=name, nvcc=nvcc, gcc_max=gcc_limit(tree))
        dependencies = dependencies or self._dependencies(name, name, manifest.gcc_max)
        if dependencies.failure is None or dependencies.compiler:
            self._check(Toolchain(Entry("toolkits", name, tree, manifest), dependencies.compiler), tree.parent)
        return manifest, dependencies

    def _identify(self, part: Part, tree: Path) -> tuple[str, str]:
        """The release and nvcc that were really unpacked. Under another name it would be a silently wrong compiler."""
        origin = part.files[0].filename if len(part.files) == 1 else part.source
        if not nvcc_of(tree).is_file():
            raise CudaenvError(
                f"{origin} holds no nvcc", "use NVIDIA's full local installer, not a patch or the driver's"
            )
        nvcc = nvcc_version(self.store.context, nvcc_of(tree))
        if nvcc is None:
            raise CudaenvError(
                f"the nvcc of {origin} does not run here",
                "it may be for another processor; CUDAENV_ROOT must be on a disk that may hold programs",
            )
        stated = stated_version(tree)
        release = part.version or (stated if stated and minor(stated) == minor(nvcc) else nvcc)
        release = facts.release_of(release) if release == nvcc else release
        asked = self.request.choice.version
        if minor(release) != minor(nvcc) or not (
            part.version or is_prefix(asked or nvcc, nvcc) or is_prefix(asked, release)
        ):
            raise CudaenvError(f"{origin} holds nvcc {nvcc}, not CUDA {asked or release}", "nothing was installed")
        toolkit_tree.write_version_files(tree, release, nvcc)
        return release, nvcc

    def _complete(self, toolkit: Entry) -> Entry:
        """For an installed toolkit, which may yet lack this gcc or these add-ons."""
        pairing = self.store.pairing(toolkit.name)
        dependencies = self._dependencies(toolkit.name, toolkit.version, toolkit.manifest.gcc_max)
        if dependencies.failure:
            raise _final(dependencies.failure)
        used = f"compilers/{dependencies.compiler.name}" if dependencies.compiler else SYSTEM
        if used not in pairing.uses:
            with staging(self.store, f"check-{os.urandom(6).hex()}") as folder:
                self._check(Toolchain(toolkit, dependencies.compiler), folder)
        if self._pairing(toolkit.name, dependencies) != pairing:
            with changing(self.store):
                self._pair(toolkit.name, dependencies)
        return toolkit

    def _dependencies(self, name: str, cuda: str, limit: int | None = None) -> _Dependencies:
        """A failure is handed back, not raised, so that it does not cancel the toolkit's download."""
        gcc = self.request.gcc(self.store, name, cuda)
        if gcc and gcc != SYSTEM and limit and not self.request.choice.gcc and facts.is_beyond_catalog(cuda):
            gcc = str(min(int(major(gcc)), limit))
        found = _Dependencies()
        try:
            check_gcc(cuda, gcc, limit)
            if gcc and gcc != SYSTEM:
                insist = self.request.choice.gcc is not None
                compiler = ensure_compiler(self.planner, gcc, cuda, insist=insist)
                warn_of_bad_pair(self.store.reporter, cuda, compiler.version)
                found = found._replace(compiler=compiler)
            for addon, version in self.request.addons(self.store, name).items():
                entry = ensure_addon(self.planner, addon, version, cuda)
                found = found._replace(addons=(*found.addons, entry))
        except CudaenvError as error:
            return found._replace(failure=error)
        return found

    def _check(self, toolchain: Toolchain, folder: Path) -> None:
        failure = platform.current().smoke_test(self.store, toolchain, folder)
        if failure and toolchain.gcc is None:
            # The host compiler is MSVC, which is not ours, and which it may take an administrator to mend.
            self.store.reporter.warn(f"the toolkit is kept, but it cannot compile a kernel yet: {failure}")
        elif failure:
            gcc = toolchain.compiler.version if toolchain.compiler else SYSTEM
            raise CudaenvError(
                f"CUDA {toolchain.toolkit.version} cannot compile a kernel with gcc {gcc}:\n{failure}",
                f"the downloads are kept; try `cudaenv install {minor(toolchain.toolkit.version)} --gcc N`",
            )

    def _pairing(self, toolkit: str, dependencies: _Dependencies) -> Pairing:
        gcc, addons, uses = self.store.pairing(toolkit)
        compiler = dependencies.compiler
        if self.request.default_gcc:
            gcc = self.request.default_gcc
        elif not self.request.choice.gcc and compiler and not is_prefix(gcc or "", compiler.version):
            gcc = major(compiler.version)
        named = dict(self.request.contents.addons)
        chosen = {entry.manifest.addon: entry.version for entry in dependencies.addons}
        addons = addons | {name: version for name, version in chosen.items() if name in named}
        used = [f"{entry.kind}/{entry.name}" for entry in (compiler, *dependencies.addons) if entry]
        used += [SYSTEM] if not compiler and not dependencies.failure else []
        return Pairing(gcc, addons, sorted({*uses, *used}))

    def _pair(self, toolkit: str, dependencies: _Dependencies) -> None:
        store, new = self.store, self._pairing(toolkit, dependencies)
        before, after = (store.own_entries(toolkit, pairing) for pairing in (store.pairing(toolkit), new))
        for name in before - after:
            write_atomically(store.mark_file(toolkit, name, "abandoned"), "")
        write_document(store.pairing_file(toolkit), new._asdict())


def _final(error: CudaenvError, remark: str | None = None) -> CudaenvError:
    """The same failure, as one that no other source of toolkits can mend."""
    return CudaenvError(str(error), "; ".join(text for text in (remark, error.hint) if text) or None)
