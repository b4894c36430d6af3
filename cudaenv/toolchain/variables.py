"""The variables that name a toolchain, whatever the machine and the inherited environment."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.host import OS
from cudaenv.catalog import architectures, facts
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

    def applied(self, environ: Mapping[str, str]) -> dict[str, str]:
        """The changed variables, with PATH among them."""
        rest = [folder for folder in environ.get("PATH", os.defpath).split(os.pathsep) if folder not in self.path]
        return {**self.variables, "PATH": os.pathsep.join([*self.path, *rest])}


def fixed_variables(toolchain: Toolchain, home: Path) -> dict[str, str]:
    """Those that depend on neither the machine nor the inherited environment."""
    found: dict[str, Path | str] = dict.fromkeys(HOME_NAMES, home)
    found["CUDA_INC_PATH"] = home / "include"
    found["CUDACXX"] = home / "bin" / f"nvcc{OS.EXE}"
    if toolchain.compiler:
        found["CUDAHOSTCXX"] = home / "gcc/bin/g++"
    for addon in toolchain.addons:
        name = addon.manifest.addon.upper()
        libraries = addon.path / OS.LIBRARY_FOLDER
        found |= {f"{name}_{kind}": addon.path for kind in ("HOME", "PATH", "ROOT", "ROOT_DIR")}
        found |= {f"{name}_{kind}": addon.path / "include" for kind in ("INCLUDE_DIR", "INCLUDE_PATH")}
        found |= {f"{name}_{kind}": libraries for kind in ("LIB_DIR", "LIBRARY")}
    if toolchain.arch:
        found |= target_variables(toolchain.arch)
    return {name: str(value) for name, value in found.items()}


def target_variables(arch: str) -> dict[str, str]:
    return {ARCH_LIST: arch, "CUDAARCHS": architectures.cmake_list(arch)}


def search_paths(toolchain: Toolchain, home: Path) -> dict[str, Path]:
    """Folders to put at the front of these lists. Windows finds libraries by PATH, where they always are."""
    found = {"LD_LIBRARY_PATH": home / "runtime"} if toolchain.libs and OS.HAS_LINKS else {}
    return found | ({"PYTHONPATH": home / "libexec/python"} if toolchain.repair and OS.HAS_LINKS else {})


def compiler_variables(toolchain: Toolchain, home: Path) -> dict[str, str]:
    """For CC and CXX, where inherited values would defeat the selection."""
    return {"CC": str(home / "gcc/bin/gcc"), "CXX": str(home / "gcc/bin/g++")} if toolchain.compiler else {}


def hook_lines(toolchain: Toolchain, home: Path) -> list[str]:
    """In the form that shims/query.sh describes."""
    lines = [f"!{name}={value}" for name, value in fixed_variables(toolchain, home).items()]
    lines += [f"?{name}={value}" for name, value in compiler_variables(toolchain, home).items()]
    if not toolchain.arch:
        defaults = target_variables(facts.cuda(toolchain.toolkit.version).blind_arch)
        lines += [f"+{name}={value}" for name, value in defaults.items()]
    return lines
