"""The variables that make a build use a toolchain."""

import os
from pathlib import Path
from typing import NamedTuple

from cudaenv.base import host, output
from cudaenv.catalog import facts, targets
from cudaenv.machine.gpu import read_hardware
from cudaenv.machine.programs import is_shim_name
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform
from cudaenv.toolchain.resolve import Toolchain

ARCH_LIST = "TORCH_CUDA_ARCH_LIST"
# The names by which torch, CMake, Meson, pycuda, Numba, TensorFlow and old setup.py files look for the toolkit.
HOME_NAMES = (
    "CUDA_HOME",
    "CUDA_PATH",
    "CUDAHOME",
    "CUDA_ROOT",
    "CUDA_DIR",
    "CUDA_BIN_PATH",
    "CUDA_TOOLKIT_PATH",
    "CUDA_TOOLKIT_ROOT",
    "CUDA_TOOLKIT_ROOT_DIR",
    "CUDAToolkit_ROOT",
)


class Changes(NamedTuple):
    variables: dict[str, str]
    path: list[str]  # folders to put first on PATH

    def applied(self) -> dict[str, str]:
        """The changed variables, with PATH among them."""
        rest = [folder for folder in os.environ.get("PATH", os.defpath).split(os.pathsep) if folder not in self.path]
        return {**self.variables, "PATH": os.pathsep.join([*self.path, *rest])}


def fixed_variables(toolchain: Toolchain, home: Path) -> dict[str, str]:
    """Those that depend on neither the machine nor the inherited environment."""
    found: dict[str, Path | str] = dict.fromkeys(HOME_NAMES, home)
    found["CUDA_INC_PATH"] = home / "include"
    found["CUDACXX"] = home / "bin" / f"nvcc{host.EXE}"
    if toolchain.compiler:
        found["CUDAHOSTCXX"] = home / "gcc/bin/g++"
    for addon in toolchain.addons:
        name = addon.manifest["addon"].upper()
        libraries = addon.path / ("lib/x64" if host.WINDOWS else "lib64")
        found |= {f"{name}_{kind}": addon.path for kind in ("HOME", "PATH", "ROOT", "ROOT_DIR")}
        found |= {f"{name}_{kind}": addon.path / "include" for kind in ("INCLUDE_DIR", "INCLUDE_PATH")}
        found |= {f"{name}_{kind}": libraries for kind in ("LIB_DIR", "LIBRARY")}
    if toolchain.arch:
        found |= {ARCH_LIST: toolchain.arch, "CUDAARCHS": targets.cmake_list(toolchain.arch)}
    return {name: str(value) for name, value in found.items()}


def compiler_variables(toolchain: Toolchain, home: Path) -> dict[str, str]:
    """For CC and CXX, where inherited values would defeat the selection."""
    return {"CC": str(home / "gcc/bin/gcc"), "CXX": str(home / "gcc/bin/g++")} if toolchain.compiler else {}


def hook_lines(toolchain: Toolchain, home: Path) -> list[str]:
    """In the form that shims/query.sh describes."""
    lines = [f"!{name}={value}" for name, value in fixed_variables(toolchain, home).items()]
    lines += [f"?{name}={value}" for name, value in compiler_variables(toolchain, home).items()]
    if not toolchain.arch:
        lines.append(f"+{ARCH_LIST}={facts.cuda(toolchain.toolkit.version).blind_arch}")
    return lines


def build_environment(store: Store, toolchain: Toolchain, *, sets_plain_gcc: bool = True) -> Changes:
    """The whole environment for a build on this machine, given what this process has inherited."""
    home = platform.home_of(store, toolchain)
    variables = fixed_variables(toolchain, home)
    for name, value in compiler_variables(toolchain, home).items():
        inherited = os.environ.get(name)
        if sets_plain_gcc and inherited and not is_shim_name(store.settings, inherited):
            variables[name] = value
    # A list that the hook chose for another toolchain is not the user's own.
    own_list = os.environ.get(ARCH_LIST) not in (None, "", os.environ.get(f"_CUDAENV_SET_{ARCH_LIST}"))
    if not toolchain.arch and not own_list:
        arch = default_targets(store, toolchain)
        if arch or os.environ.get(ARCH_LIST):
            variables[ARCH_LIST] = arch or ""
            variables[f"_CUDAENV_SET_{ARCH_LIST}"] = arch or ""
    return platform.complete_environment(store, toolchain, Changes(variables, [str(home / "bin")]), sets_plain_gcc)


def default_targets(store: Store, toolchain: Toolchain) -> str | None:
    from cudaenv.toolchain.follow_torch import active_torch

    gpus = sorted({gpu.sm for gpu in read_hardware().gpus})
    torch = active_torch(Path.cwd()) if gpus else None
    chosen = targets.default(toolchain.toolkit.version, gpus, torch.known_targets() if torch else None)
    if chosen and chosen.notice:
        _say_once(store, f"{toolchain.toolkit.name}-{max(gpus)}-{chosen.arch}", chosen.notice)
    return chosen.arch if chosen else None


def _say_once(store: Store, name: str, notice: str) -> None:
    mark = store.path / "notices" / name
    if not mark.exists():
        output.note(f"cudaenv: {notice}")
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        except OSError:
            pass  # a read-only store repeats the notice
