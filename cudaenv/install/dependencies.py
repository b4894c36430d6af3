"""Installing what goes with a toolkit: its gcc and its add-ons. Each is stored once, whatever uses it."""

from functools import partial
from pathlib import Path
from typing import Any

from cudaenv.base import output
from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.versions import is_prefix, major, minor
from cudaenv.catalog import gcc_rules
from cudaenv.install.assemble import Assembly
from cudaenv.install.planner import Supplier, first_that_works
from cudaenv.install.relocate_gcc import relocate
from cudaenv.machine.cuda_home import gcc_version
from cudaenv.machine.programs import system_program
from cudaenv.sources.net.downloads import Downloads
from cudaenv.store.entries import Entry, Store
from cudaenv.store.locks import locked
from cudaenv.store.parts import Part
from cudaenv.store.publish import publish, staging
from cudaenv.toolchain.rehash import changing


def is_whole(entry: Entry | None) -> bool:
    programs = entry.manifest.get("programs", {}).values() if entry else ()
    return entry is not None and not entry.missing_file() and all((entry.path / path).exists() for path in programs)


def ensure_compiler(downloads: Downloads, supplier: Supplier, gcc: str, cuda: str, *, insist: bool) -> Entry:
    """Unless `insist`, a release whose gcc is older than any at hand makes do with a stand-in."""
    store = downloads.store
    if (entry := store.compiler(gcc)) and is_whole(entry):
        return entry
    try:
        return first_that_works(f"gcc {gcc}", supplier.compilers(gcc), partial(install_part, downloads))
    except UnavailableError as error:
        stand_in_allowed = not insist and gcc_rules.may_relax(cuda, gcc_rules.OLDEST_PACKAGED)
        for version in [gcc, "6"] if stand_in_allowed else [gcc]:
            if not gcc_rules.nvcc_objection(cuda, version) and (entry := _adopt_machine_gcc(store, version)):
                output.warn(f"{error}\nusing this machine's own gcc {entry.version} instead")
                return entry
        if not stand_in_allowed:
            raise
        output.warn(
            f"{error}\nusing gcc {gcc_rules.OLDEST_PACKAGED} instead, with nvcc's version check relaxed. CUDA "
            f"{minor(cuda)} does not support it, and C++ that leans on the standard library may fail to compile. "
            f"`cudaenv install {minor(cuda)} --gcc {gcc}` tries again."
        )
    return ensure_compiler(downloads, supplier, gcc_rules.OLDEST_PACKAGED, cuda, insist=True)


def ensure_addon(downloads: Downloads, supplier: Supplier, name: str, version: str | None, cuda: str) -> Entry:
    if (entry := downloads.store.addon(name, version, cuda)) and is_whole(entry):
        return entry
    what = f"{name}{f' {version}' if version else ''} for CUDA {minor(cuda)}"
    return first_that_works(what, supplier.addons(name, version, cuda), partial(install_part, downloads))


def install_part(downloads: Downloads, part: Part) -> Entry:
    store = downloads.store
    with locked(store, part.name, f"installing {part.title}"):
        if (entry := store.entry(part.kind, part.name)) and is_whole(entry):
            return entry
        output.note(f"installing {part.title} from {part.source}")
        with staging(store, part.name) as folder:
            assembly = Assembly(downloads, part, folder)
            assembly.unpack_core()
            assembly.finish()
            manifest = part.to_json() | (relocate(part, folder) if part.kind == "compilers" else {})
            _check(part, folder, manifest)
            with changing(store):
                return publish(store, part.kind, part.name, folder, manifest)


def _check(part: Part, folder: Path, manifest: dict[str, Any]) -> None:
    if part.kind == "addons":
        has_library = any(folder.glob(f"lib64/lib{part.addon}.so*")) or any(folder.glob(f"lib/x64/{part.addon}.lib"))
        if not (has_library and (folder / f"include/{part.addon}.h").exists()):
            raise CudaenvError(f"the files of {part.title} lack its header or its library", "try another version")
    elif not manifest.get("support") and gcc_version(folder / manifest["programs"]["gcc"]) != part.version:
        raise CudaenvError(
            f"{part.title} does not run here", "keep CUDAENV_ROOT on a disk that may hold programs, or use --gcc system"
        )


def _adopt_machine_gcc(store: Store, gcc: str) -> Entry | None:
    for suffix in (f"-{major(gcc)}", ""):
        programs = {name: system_program(store.settings, name + suffix) for name in ("gcc", "g++", "cpp")}
        version = gcc_version(programs["g++"]) if programs["g++"] and all(programs.values()) else None
        if version and is_prefix(gcc, version):
            name = f"gcc-{version}-machine"
            manifest = {"version": version, "source": "machine", "programs": {k: str(v) for k, v in programs.items()}}
            with locked(store, name, f"adopting gcc {version}"), staging(store, name) as folder, changing(store):
                return publish(store, "compilers", name, folder, manifest)
    return None
