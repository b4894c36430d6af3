"""What the machine would run without cudaenv."""

import os
from collections.abc import Iterator
from pathlib import Path

from cudaenv import host
from cudaenv.files import same_file
from cudaenv.settings import Settings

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
    if found is None and name == "nvcc" and os.path.isfile(DEFAULT_HOME / "bin/nvcc"):
        return DEFAULT_HOME / "bin/nvcc"
    return found


def system_home(settings: Settings) -> Path | None:
    """The toolkit that torch would find: two levels above nvcc if the headers are there, else /usr/local/cuda."""
    nvcc = system_program(settings, "nvcc")
    candidates = [nvcc.absolute().parent.parent, DEFAULT_HOME] if nvcc else []
    return next((home for home in candidates if os.path.exists(home / "include/cuda_runtime.h")), None)


def is_shim_name(settings: Settings, command: str) -> bool:
    """Whether a value of CC or CXX, such as `ccache g++ -m64`, is a name that PATH leads to a shim."""
    program = command.partition(" -")[0].rpartition("ccache ")[2]
    return os.sep not in program and os.path.isfile(settings.shims / program)
