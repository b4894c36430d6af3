"""What the machine would run without cudaenv."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.files import same_file
from cudaenv.base.host import OS
from cudaenv.base.settings import Settings
from cudaenv.base.versions import numbers

LAUNCHERS = ("env", "ccache", "sccache", "distcc", "icecc")  # words of CC that come before the compiler


def is_ours(settings: Settings, folder: Path | str) -> bool:
    """Whether a folder holds shims or a toolchain's wrappers."""
    return os.path.exists(os.path.join(folder, ".cudaenv-wrappers")) or same_file(folder, settings.shims)


def on_path(context: Context, name: str) -> Iterator[Path]:
    for folder in context.environ.get("PATH", "").split(os.pathsep):
        path = Path(folder.strip('"') or ".", name if name.endswith(OS.EXE) else name + OS.EXE)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            yield path


def system_program(context: Context, name: str) -> Path | None:
    settings, default = context.settings, OS.DEFAULT_CUDA_HOME
    outside = (path for path in on_path(context, name) if not is_ours(settings, path.parent))
    found = next((path for path in outside if not same_file(path, settings.shims / path.name)), None)
    if found is None and name == "nvcc" and default and os.path.isfile(default / "bin/nvcc"):
        return default / "bin/nvcc"
    return found


def system_home(context: Context) -> Path | None:
    """The toolkit that torch would find: two levels above nvcc if the headers are there, else /usr/local/cuda."""
    nvcc = system_program(context, "nvcc")
    candidates = [nvcc.absolute().parent.parent, OS.DEFAULT_CUDA_HOME] if nvcc else []
    return next((home for home in candidates if home and os.path.exists(home / "include/cuda_runtime.h")), None)


def libstdcxx(first: list[Path]) -> tuple[Path, str] | None:
    """The libstdc++ that is found in these folders or else the system's, and its newest GLIBCXX version."""
    folders = [*first, *map(Path, (f"/usr/lib/{OS.processor()}-linux-gnu", "/usr/lib64", "/usr/lib"))]
    path = next((folder / "libstdc++.so.6" for folder in folders if os.path.isfile(folder / "libstdc++.so.6")), None)
    versions = [found.decode() for found in re.findall(rb"GLIBCXX_(3\.4\.\d+)\0", path.read_bytes())] if path else []
    return (path, max(versions, key=numbers)) if path and versions else None


def compiler_in(command: str) -> str:
    """The compiler that a value of CC or CXX, such as `ccache g++ -m64`, runs. shims/compiler.sh has the same rule."""
    rest = command.strip(" ")
    while " " in rest and os.path.basename(rest.partition(" ")[0]) in LAUNCHERS:
        rest = rest.partition(" ")[2].lstrip(" ")
    return rest.partition(" -")[0].rstrip(" ")


def reaches_a_shim(settings: Settings, command: str) -> bool:
    """Whether a value of CC or CXX is a shim, or a name that PATH leads to one."""
    name = compiler_in(command).removeprefix(f"{settings.shims}{os.sep}")
    return os.sep not in name and os.path.isfile(settings.shims / name)
