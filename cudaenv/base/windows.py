"""Windows, as host.OperatingSystem describes it."""

import ctypes
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children

assert sys.platform == "win32"

NAME = "windows"
EXE = ".exe"
USES_GCC = False
HAS_LINKS = False
LIBRARY_FOLDER = "lib/x64"
PYTHON_LIBRARY = "Lib"
PYTHON_PROGRAMS = "Scripts"
CONDA_TOOLKIT = "Library"
DEFAULT_CUDA_HOME: Path | None = None
UNUSABLE_IN_ROOT = "\n;"
UNUSABLE_IN_NAMES = ":"
STREAM_ERRORS = "replace"

_KILL_ON_CLOSE, _EXTENDED_LIMITS, _SIZE_OF_LIMITS, _OFFSET_OF_FLAGS = 0x2000, 9, 144, 16


def processor() -> str:
    return sysconfig.get_platform().removeprefix("win-")


def glibc() -> str | None:
    return None


def available_memory() -> int:
    status = (ctypes.c_uint64 * 8)(64)  # MEMORYSTATUSEX: its own size, the total, then what is available
    ctypes.windll.kernel32.GlobalMemoryStatusEx(status)
    return int(status[2])


def default_folders(environ: Mapping[str, str]) -> tuple[Path, Path, Path]:
    import platformdirs

    root = platformdirs.user_data_path("cudaenv", appauthor=False)  # one short root: paths end at 260 characters
    return root, root, root


def usual_toolkits(environ: Mapping[str, str]) -> list[Path]:
    # PROGRAMFILES means another folder to a 32-bit Python.
    return children(Path(environ.get("PROGRAMW6432", "C:/Program Files"), "NVIDIA GPU Computing Toolkit/CUDA"))


def calling_shell(environ: Mapping[str, str]) -> str:
    return "powershell"


def is_planted(path: Path) -> bool:
    return False


def exchange(first: Path, second: Path) -> bool:
    return False


def rename(path: Path, target: Path) -> None:
    try:
        path.rename(target)
    except PermissionError:
        raise CudaenvError(f"{path} is in use, and was left as it was", "close what uses it, and try again") from None


@contextmanager
def process_tree(command: list[str], **options: Any) -> Iterator["subprocess.Popen[bytes]"]:
    """A command whose descendants end when it is stopped."""
    with subprocess.Popen(command, **options) as process:
        try:
            yield process
        finally:
            if process.poll() is None:
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
                process.kill()


def exit_as(code: int) -> NoReturn:
    sys.exit(code - 2**32 if code >= 2**31 else code)  # a crash code must be passed on as a signed number


def run_to_end(command: list[str], environ: Mapping[str, str]) -> int:
    """The command ends when this process is killed."""
    kernel = ctypes.windll.kernel32
    kernel.CreateJobObjectW.restype = kernel.GetCurrentProcess.restype = ctypes.c_void_p
    job = ctypes.c_void_p(kernel.CreateJobObjectW(None, None))

    def set_flags(flags: int) -> None:
        limits = ctypes.create_string_buffer(_SIZE_OF_LIMITS)
        ctypes.c_uint32.from_buffer(limits, _OFFSET_OF_FLAGS).value = flags
        kernel.SetInformationJobObject(job, _EXTENDED_LIMITS, limits, _SIZE_OF_LIMITS)

    set_flags(_KILL_ON_CLOSE)
    kernel.AssignProcessToJobObject(job, ctypes.c_void_p(kernel.GetCurrentProcess()))
    signal.signal(signal.SIGINT, lambda *_: None)  # the console sends Ctrl-C to the child too
    code = subprocess.call(command, env=environ)
    set_flags(0)  # a server that the build started, such as mspdbsrv, may be serving other builds
    return code
