"""What kind of machine this is. All that operating systems do differently lies behind `OS`."""

import sys
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn, Protocol

from cudaenv.base.errors import CudaenvError

if TYPE_CHECKING:
    from subprocess import Popen


class OperatingSystem(Protocol):
    """posix.py and windows.py. What differs once a toolchain is chosen lies behind toolchain/platform.py."""

    NAME: str  # as the catalog spells it
    EXE: str
    USES_GCC: bool  # else the host compiler is MSVC, which is not ours to install
    HAS_LINKS: bool
    LIBRARY_FOLDER: str  # of a toolkit
    PYTHON_LIBRARY: str  # of a Python environment,
    PYTHON_PROGRAMS: str  # and where its commands are
    CONDA_TOOLKIT: str  # the folder of a conda environment that holds a toolkit's bin
    DEFAULT_CUDA_HOME: Path | None  # where builds look last
    UNUSABLE_IN_ROOT: str  # characters that nvcc or PATH cannot carry
    UNUSABLE_IN_NAMES: str
    STREAM_ERRORS: str  # how to print what the terminal's encoding lacks

    def processor(self) -> str: ...
    def glibc(self) -> str | None: ...
    def available_memory(self) -> int: ...
    def default_folders(self, environ: Mapping[str, str]) -> tuple[Path, Path, Path]: ...
    def usual_toolkits(self, environ: Mapping[str, str]) -> list[Path]: ...
    def calling_shell(self, environ: Mapping[str, str]) -> str: ...
    def is_planted(self, path: Path) -> bool: ...
    def exchange(self, first: Path, second: Path) -> bool: ...
    def rename(self, path: Path, target: Path) -> None: ...
    def run_to_end(self, command: list[str], environ: Mapping[str, str]) -> int: ...
    def process_tree(self, command: list[str], **options: Any) -> AbstractContextManager["Popen[bytes]"]: ...
    def exit_as(self, code: int) -> NoReturn: ...


if sys.platform == "win32":
    from cudaenv.base import windows as _system
else:
    from cudaenv.base import posix as _system

OS: OperatingSystem = _system

# NVIDIA's name for each platform, which is also the name of its folder in the store.
_PLATFORMS = {
    ("linux", "x86_64"): "linux-x86_64",
    ("linux", "aarch64"): "linux-sbsa",
    ("win32", "amd64"): "windows-x86_64",
}
PLATFORM_NAMES = tuple(_PLATFORMS.values())


def platform() -> str:
    if sys.platform == "darwin":
        raise CudaenvError("CUDA does not run on macOS; use cudaenv on a Linux or Windows machine")
    try:
        return _PLATFORMS[sys.platform, OS.processor()]
    except KeyError:
        raise CudaenvError(f"there are no CUDA toolkits for {sys.platform} on {OS.processor()}") from None
