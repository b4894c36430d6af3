"""From a selection to the installed toolkit, gcc and add-ons that satisfy it."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError, NotInstalledError
from cudaenv.base.files import write_atomically
from cudaenv.base.host import OS
from cudaenv.base.versions import is_number, is_prefix, major, minor
from cudaenv.selection.pin import LOCK_NAME, ON, SYSTEM, TORCH, Request
from cudaenv.selection.select import Selection
from cudaenv.store.entries import Entry, Store

GCC_TOOLS = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++", "cpp": "cpp"}


class Toolchain(NamedTuple):
    toolkit: Entry
    compiler: Entry | None  # None: the system's gcc, or MSVC
    addons: tuple[Entry, ...] = ()
    arch: str | None = None
    msvc: str | None = None
    repair: bool = False
    libs: bool = False

    @property
    def name(self) -> str:
        parts = [self.toolkit.name, self.compiler.name if self.compiler else "gcc-system"]
        parts += [addon.name for addon in self.addons]
        if self.arch:
            parts.append("arch-" + self.arch.replace(";", "-").replace("+", ""))
        if self.repair:
            parts.append("repair")
        if self.libs:
            parts.append("libs")
        return "_".join(parts)

    @property
    def gcc(self) -> str | None:
        return None if not OS.USES_GCC else major(self.compiler.version) if self.compiler else SYSTEM

    def home(self, store: Store) -> Path:
        """The directory that CUDA_HOME names."""
        return store.toolchains / self.name if OS.HAS_LINKS else self.toolkit.home

    def request(self) -> Request:
        """A request that gives this same toolchain anywhere."""
        cudnn = next((addon.version for addon in self.addons if addon.manifest.addon == "cudnn"), None)
        gcc = self.compiler.version if self.compiler else self.gcc
        return Request(
            self.toolkit.name,
            gcc,
            cudnn,
            self.arch,
            self.msvc,
            *(ON if on else None for on in (self.repair, self.libs)),
        )


def gcc_tool(name: str) -> str | None:
    """`g++` for c++ or x86_64-linux-gnu-g++. None for a name that is not gcc's."""
    return GCC_TOOLS.get(name.rpartition("-")[2]) if name in GCC_TOOLS or "-linux-" in name else None


def resolve(store: Store, selection: Selection) -> Toolchain | None:
    """None when the selection is the system's."""
    request = concrete_request(store, selection)
    if request.version == SYSTEM:
        return None
    lock = Path(selection.origin).with_name(LOCK_NAME) if selection.scope == "local" and selection.origin else None
    locked = _as_locked(store, request, lock) if lock and os.path.isfile(lock) and not OS.is_planted(lock) else request
    toolchain = find(store, locked, selection.where)
    if selection.scope != "shell":
        mark_as_pinned(store, locked, toolchain)
    return toolchain


def mark_as_pinned(store: Store, request: Request, toolchain: Toolchain) -> None:
    """So that `prune` keeps what a pin names."""
    addons = toolchain.addons if request.cudnn else ()
    for entry in (toolchain.compiler if request.gcc else None, *addons):
        if entry and not os.path.exists(mark := store.mark_file(toolchain.toolkit.name, entry.name, "pinned")):
            with suppress(OSError):  # nobody prunes a read-only store
                write_atomically(mark, "")


def _as_locked(store: Store, request: Request, lock: Path) -> Request:
    """The lock's release, gcc and cuDNN, where they suit the pin and are installed. `install` judges the rest."""
    from cudaenv.store.lockfile import read_parts

    try:
        toolkit, *others = read_parts(lock)
    except (CudaenvError, ValueError):
        return request
    if not (is_prefix(request.version, toolkit.version) and store.toolkit(toolkit.version)):
        return request
    request = request._replace(version=toolkit.version)
    for part in (part for part in others if store.entry(part.kind, part.name)):
        if part.kind == "compilers" and is_prefix(request.gcc or part.version, part.version):
            request = request._replace(gcc=part.version)
        elif part.addon == "cudnn" and is_prefix(request.cudnn or part.version, part.version):
            request = request._replace(cudnn=part.version)
    return request


def concrete_request(store: Store, selection: Selection) -> Request:
    """The selection's request, with `torch` replaced by what that torch needs."""
    if selection.request.version != TORCH:
        return selection.request
    from cudaenv.toolchain.follow_torch import followed_request

    return followed_request(store, selection)


def find(store: Store, request: Request, where: str) -> Toolchain:
    toolkit = store.toolkit(request.version)
    if toolkit is None:
        raise _no_toolkit(store, request, where)
    if not os.path.isfile(toolkit.home / "bin" / f"nvcc{OS.EXE}"):
        repair = f"cudaenv uninstall {toolkit.name}" if toolkit.linked else install_command(request)
        raise NotInstalledError(f"CUDA {toolkit.name} has lost its nvcc in {toolkit.home}", f"run `{repair}`")
    if not os.access(toolkit.home / "bin" / f"nvcc{OS.EXE}", os.X_OK):
        raise CudaenvError(
            f"the nvcc in {toolkit.home} may not be run; its disk may be mounted noexec",
            "set CUDAENV_ROOT to a disk that may hold programs, and run `cudaenv install`",
        )
    pairing = store.pairing(toolkit.name)
    gcc = (request.gcc or store.usual_gcc(toolkit.name, toolkit.version)) if OS.USES_GCC else SYSTEM
    compiler = None if gcc == SYSTEM else store.compiler(gcc)
    if gcc != SYSTEM and not (compiler and os.path.isfile(compiler.program("g++"))):
        raise _not_installed(f"gcc {gcc} for CUDA {minor(toolkit.version)}", request, where)
    addons = []
    for name, version in sorted({**pairing.addons, **({"cudnn": request.cudnn} if request.cudnn else {})}.items()):
        addon = store.addon(name, version, toolkit.version)
        if addon is None:
            raise _not_installed(f"{name} {version} for CUDA {minor(toolkit.version)}", request, where)
        addons.append(addon)
    return Toolchain(
        toolkit, compiler, tuple(addons), request.arch, request.msvc, request.repair == ON, request.libs == ON
    )


def install_command(request: Request) -> str:
    gcc = f" --gcc {request.gcc}" if request.gcc else ""
    cudnn = f" --with cudnn={request.cudnn}" if request.cudnn else ""
    return f"cudaenv install {request.version}{gcc}{cudnn}"


def _not_installed(what: str, request: Request, where: str) -> NotInstalledError:
    return NotInstalledError(f"{what} is not installed (set by {where})", f"run `{install_command(request)}`")


def _no_toolkit(store: Store, request: Request, where: str) -> CudaenvError:
    from cudaenv.catalog import facts

    version = request.version
    for path in store.damaged("toolkits"):
        if is_prefix(version, path.name):
            return NotInstalledError(f"the manifest in {path} is damaged", f"run `{install_command(request)}`")
    if not is_number(version):
        return CudaenvError(
            f"{where}: {version!r} is neither a CUDA version nor a linked toolkit",
            f"use a version such as 11.8, or adopt a toolkit with `cudaenv link PATH {version}`",
        )
    if not facts.is_plausible(version):
        return facts.unknown_version(version, where)
    return _not_installed(f"CUDA {version}", request, where)
