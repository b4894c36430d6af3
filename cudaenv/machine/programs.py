"""What the machine would run without cudaenv."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cudaenv.base import host
from cudaenv.base.files import same_file
from cudaenv.base.settings import Settings
from cudaenv.base.versions import numbers

DEFAULT_HOME = Path("/usr/local/cuda")


def is_ours(settings: Settings, folder: Path | str) -> bool:
    """Whether a folder holds shims or a toolchain's wrappers."""
    return os.path.exists(os.path.join(folder, ".cudaenv-wrappers")) or same_file(folder, settings.shims)


def on_path(name: str) -> Iterator[Path]:
    for folder in os.environ.get("PATH", "").split(os.pathsep):
        path = Path(folder.strip('"') or ".", name if name.endswith(host.EXE) else name + host.EXE)
        if os.path.isfile(path) and os.access(path, os.X_OK):
            yield path


def system_program(settings: Settings, name: str) -> Path | None:
    outside = (path for path in on_path(name) if not is_ours(settings, path.parent))
    found = next((path for path in outside if not same_file(path, settings.shims / path.name)), None)
    if found is None and name == "nvcc" and not host.WINDOWS and os.path.isfile(DEFAULT_HOME / "bin/nvcc"):
        return DEFAULT_HOME / "bin/nvcc"
    return found


def system_home(settings: Settings) -> Path | None:
    """The toolkit that torch would find: two levels above nvcc if the headers are there, else /usr/local/cuda."""
    nvcc = system_program(settings, "nvcc")
    candidates = [nvcc.absolute().parent.parent, DEFAULT_HOME] if nvcc else []
    return next((home for home in candidates if os.path.exists(home / "include/cuda_runtime.h")), None)


def libstdcxx(first: list[Path]) -> tuple[Path, str] | None:
    """The libstdc++ that is found in these folders or else the system's, and its newest GLIBCXX version."""
    folders = [*first, *map(Path, (f"/usr/lib/{host.processor()}-linux-gnu", "/usr/lib64", "/usr/lib"))]
    path = next((folder / "libstdc++.so.6" for folder in folders if os.path.isfile(folder / "libstdc++.so.6")), None)
    versions = [found.decode() for found in re.findall(rb"GLIBCXX_(3\.4\.\d+)\0", path.read_bytes())] if path else []
    return (path, max(versions, key=numbers)) if path and versions else None


def is_shim_name(settings: Settings, command: str) -> bool:
    """Whether a value of CC or CXX, such as `ccache g++ -m64`, is a name that PATH leads to a shim."""
    program = command.partition(" -")[0].rpartition("ccache ")[2]
    return os.sep not in program and os.path.isfile(settings.shims / program)
