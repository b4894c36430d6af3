"""From a selection to the installed toolkit, gcc and add-ons that satisfy it."""

import os
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError, NotInstalledError
from cudaenv.base.host import OS
from cudaenv.base.versions import is_number, is_prefix, major, minor
from cudaenv.project.pin import SYSTEM, TORCH, Request
from cudaenv.project.selection import Selection
from cudaenv.store.entries import Entry, Store

GCC_TOOLS = {"gcc": "gcc", "cc": "gcc", "g++": "g++", "c++": "g++", "cpp": "cpp"}


class Toolchain(NamedTuple):
    toolkit: Entry
    compiler: Entry | None  # None: the system's gcc, or MSVC
    addons: tuple[Entry, ...] = ()
    arch: str | None = None
    msvc: str | None = None

    @property
    def name(self) -> str:
        parts = [self.toolkit.name, self.compiler.name if self.compiler else "gcc-system"]
        parts += [addon.name for addon in self.addons]
        if self.arch:
            parts.append("arch-" + self.arch.replace(";", "-").replace("+", ""))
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
        return Request(self.toolkit.name, gcc, cudnn, self.arch, self.msvc)


def gcc_tool(name: str) -> str | None:
    """`g++` for c++ or x86_64-linux-gnu-g++. None for a name that is not gcc's."""
    return GCC_TOOLS.get(name.rpartition("-")[2]) if name in GCC_TOOLS or "-linux-" in name else None


def resolve(store: Store, selection: Selection) -> Toolchain | None:
    """None when the selection is the system's."""
    request = concrete_request(store, selection)
    return None if request.version == SYSTEM else find(store, request, selection.where)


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
    pairing = store.pairing(toolkit.name)
    gcc = (request.gcc or pairing.gcc or _default_gcc(toolkit)) if OS.USES_GCC else SYSTEM
    compiler = None if gcc == SYSTEM else store.compiler(gcc)
    if gcc != SYSTEM and not (compiler and os.path.isfile(compiler.program("g++"))):
        raise _not_installed(f"gcc {gcc} for CUDA {minor(toolkit.version)}", request, where)
    addons = []
    for name, version in sorted({**pairing.addons, **({"cudnn": request.cudnn} if request.cudnn else {})}.items()):
        addon = store.addon(name, version, toolkit.version)
        if addon is None:
            raise _not_installed(f"{name} {version} for CUDA {minor(toolkit.version)}", request, where)
        addons.append(addon)
    return Toolchain(toolkit, compiler, tuple(addons), request.arch, request.msvc)


def install_command(request: Request) -> str:
    gcc = f" --gcc {request.gcc}" if request.gcc else ""
    cudnn = f" --with cudnn={request.cudnn}" if request.cudnn else ""
    return f"cudaenv install {request.version}{gcc}{cudnn}"


def _default_gcc(toolkit: Entry) -> str:
    from cudaenv.catalog import gcc_rules

    return gcc_rules.choose(toolkit.version)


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
