"""Installing what goes with a toolkit: its gcc and its add-ons. Each is stored once, whatever uses it."""

from functools import partial
from pathlib import Path

from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.versions import is_prefix, major, minor
from cudaenv.catalog import gcc_rules
from cudaenv.install.assemble import Assembly
from cudaenv.install.planner import Planner, first_that_works
from cudaenv.install.relocate_gcc import relocate
from cudaenv.machine.cuda_home import gcc_version
from cudaenv.machine.programs import system_program
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Entry, Store
from cudaenv.store.locks import locked
from cudaenv.store.manifest import GccFolders, Manifest
from cudaenv.store.parts import Part
from cudaenv.store.publish import publish, staging
from cudaenv.toolchain.rehash import changing


def ensure_compiler(planner: Planner, gcc: str, cuda: str, *, insist: bool) -> Entry:
    """Unless `insist`, a release whose gcc is older than any at hand makes do with a stand-in."""
    store = planner.store
    if (entry := store.compiler(gcc)) and entry.is_whole():
        return entry
    try:
        return first_that_works(
            planner.store.reporter, f"gcc {gcc}", planner.compilers(gcc), partial(install_part, planner.sources)
        )
    except UnavailableError as error:
        stand_in_allowed = not insist and gcc_rules.may_relax(cuda, gcc_rules.OLDEST_PACKAGED)
        for version in [gcc, "6"] if stand_in_allowed else [gcc]:
            if not gcc_rules.nvcc_objection(cuda, version) and (entry := _adopt_machine_gcc(store, version)):
                store.reporter.warn(f"{error}\nusing this machine's own gcc {entry.version} instead")
                return entry
        if not stand_in_allowed:
            raise
        store.reporter.warn(
            f"{error}\nusing gcc {gcc_rules.OLDEST_PACKAGED} instead, with nvcc's version check relaxed. CUDA "
            f"{minor(cuda)} does not support it, and C++ that leans on the standard library may fail to compile. "
            f"`cudaenv install {minor(cuda)} --gcc {gcc}` tries again."
        )
    return ensure_compiler(planner, gcc_rules.OLDEST_PACKAGED, cuda, insist=True)


def ensure_addon(planner: Planner, name: str, version: str | None, cuda: str) -> Entry:
    if (entry := planner.store.addon(name, version, cuda)) and entry.is_whole():
        return entry
    what = f"{name}{f' {version}' if version else ''} for CUDA {minor(cuda)}"
    return first_that_works(
        planner.store.reporter, what, planner.addons(name, version, cuda), partial(install_part, planner.sources)
    )


def install_part(sources: Sources, part: Part) -> Entry:
    store = sources.store
    with locked(store, part.name, f"installing {part.title}"):
        if (entry := store.entry(part.kind, part.name)) and entry.is_whole():
            return entry
        store.reporter.note(f"installing {part.title} from {part.source}")
        with staging(store, part.name) as folder:
            assembly = Assembly(sources, part, folder)
            assembly.unpack_core()
            assembly.finish()
            manifest = part.manifest()
            if part.kind == "compilers":
                manifest = manifest._replace(
                    gcc=relocate(store.context, part.version, sources[part.source].gcc_layout, folder)
                )
            _check(store, part, folder, manifest)
            with changing(store):
                return publish(store, part.kind, part.name, folder, manifest)


def _check(store: Store, part: Part, folder: Path, manifest: Manifest) -> None:
    if part.kind == "addons":
        has_library = any(folder.glob(f"lib64/lib{part.addon}.so*")) or any(folder.glob(f"lib/x64/{part.addon}.lib"))
        if not (has_library and (folder / f"include/{part.addon}.h").exists()):
            raise CudaenvError(f"the files of {part.title} lack its header or its library", "try another version")
    elif not manifest.gcc.support and gcc_version(store.context, folder / manifest.gcc.programs["gcc"]) != part.version:
        raise CudaenvError(
            f"{part.title} does not run here", "keep CUDAENV_ROOT on a disk that may hold programs, or use --gcc system"
        )


def _adopt_machine_gcc(store: Store, gcc: str) -> Entry | None:
    for suffix in (f"-{major(gcc)}", ""):
        programs = {name: system_program(store.context, name + suffix) for name in ("gcc", "g++", "cpp")}
        version = gcc_version(store.context, programs["g++"]) if programs["g++"] and all(programs.values()) else None
        if version and is_prefix(gcc, version):
            name = f"gcc-{version}-machine"
            manifest = Manifest(
                version, "machine", gcc=GccFolders({tool: str(path) for tool, path in programs.items()})
            )
            with locked(store, name, f"adopting gcc {version}"), staging(store, name) as folder, changing(store):
                return publish(store, "compilers", name, folder, manifest)
    return None
