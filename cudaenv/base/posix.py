"""Linux, as host.OperatingSystem describes it."""

import os
import stat
import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from cudaenv.base.errors import CudaenvError

if TYPE_CHECKING:
    from subprocess import Popen

assert sys.platform != "win32"

NAME = "linux"
EXE = ""
USES_GCC = True
HAS_LINKS = True
LIBRARY_FOLDER = "lib64"
PYTHON_LIBRARY = "lib"
PYTHON_PROGRAMS = "bin"
CONDA_TOOLKIT = "."
DEFAULT_CUDA_HOME: Path | None = Path("/usr/local/cuda")
UNUSABLE_IN_ROOT = '\n:"$`\\,'
UNUSABLE_IN_NAMES = ""
STREAM_ERRORS = "surrogateescape"

_PR_SET_PDEATHSIG = 1
_FORWARDED = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGINT", "SIGQUIT")
_SHELLS = {"bash": "bash", "zsh": "zsh", "fish": "fish", "pwsh": "powershell", "powershell": "powershell"}


def processor() -> str:
    return os.uname().machine


def glibc() -> str | None:
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1]
    except (OSError, ValueError, IndexError):
        return None


def available_memory() -> int:
    with open("/proc/meminfo", "rb") as file:
        sizes = dict(line.split()[:2] for line in file)
    return int(sizes.get(b"MemAvailable:") or sizes[b"MemTotal:"]) << 10


def default_folders(environ: Mapping[str, str]) -> tuple[Path, Path, Path]:
    """For data, settings and the cache."""
    import platformdirs

    named = all(os.path.isabs(environ.get(f"XDG_{kind}_HOME", "")) for kind in ("DATA", "CONFIG", "CACHE"))
    if not (named or environ.get("HOME")):
        raise CudaenvError("HOME is not set, so there is nowhere to keep toolkits", "set HOME or CUDAENV_ROOT")
    folders = platformdirs.PlatformDirs("cudaenv")
    return folders.user_data_path, folders.user_config_path, folders.user_cache_path


def usual_toolkits(environ: Mapping[str, str]) -> list[Path]:
    places = [("/usr/local", "cuda*"), ("/opt", "cuda*"), ("/opt/nvidia/hpc_sdk", "*/*/cuda/*")]
    places += [(environ["HOME"], "cuda*")] if environ.get("HOME") else []
    return [path for folder, pattern in places for path in sorted(Path(folder).glob(pattern))]


def calling_shell(environ: Mapping[str, str]) -> str:
    """The shell that ran this command, else the login shell."""
    known = _SHELLS | {"sh": "sh", "dash": "sh"}
    names = map(os.path.basename, (os.path.realpath(f"/proc/{os.getppid()}/exe"), environ.get("SHELL", "")))
    return next((known[name] for name in names if name in known), "bash")


def is_planted(path: Path) -> bool:
    """Whether another user left this in a directory that anyone can write to, such as /tmp."""
    return path.lstat().st_uid != os.geteuid() and bool(path.parent.stat().st_mode & stat.S_IWOTH)


def exchange(first: Path, second: Path) -> bool:
    """Swap two folders in one step, where the system and the file system can (NFS cannot)."""
    import ctypes

    current_directory, rename_exchange = -100, 2
    call = getattr(ctypes.CDLL(None), "renameat2", None)
    return (
        call is not None
        and call(current_directory, bytes(first), current_directory, bytes(second), rename_exchange) == 0
    )


def rename(path: Path, target: Path) -> None:
    path.rename(target)


def run_to_end(command: list[str], environ: Mapping[str, str]) -> int:
    """Run a command as if it were this process. Gives its exit code, or minus the signal that ended it."""
    import ctypes
    import signal
    import subprocess

    libc, early = ctypes.CDLL(None), []
    # The child may be running, and be known to be, before Popen returns.
    for name in _FORWARDED:
        if signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:  # as under nohup, which the child inherits
            signal.signal(getattr(signal, name), lambda number, _frame: early.append(number))
    child = subprocess.Popen(
        command,
        env=environ,
        close_fds=False,  # make's job server and the shell's <(...) travel in descriptors
        preexec_fn=lambda: libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )

    def forward(number: int, _frame: object) -> None:
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _in_foreground():
            child.send_signal(number)

    for name in _FORWARDED:
        signal.signal(getattr(signal, name), forward)
    for number in early:
        child.send_signal(number)
    return child.wait()


@contextmanager
def process_tree(command: list[str], **options: Any) -> Iterator["Popen[bytes]"]:
    """A command whose descendants all end with it, or with this process, even if that is killed."""
    import subprocess

    process = subprocess.Popen(command, start_new_session=True, **options)
    # Its input closes when this process dies. ninja passes the signal on to the groups that it has made.
    watch = ["/bin/sh", "-c", f"read -r _ || kill -TERM -{process.pid}"]
    watcher = subprocess.Popen(watch, stdin=subprocess.PIPE, stderr=subprocess.DEVNULL, start_new_session=True)
    try:
        yield process
    finally:
        if process.poll() is None:
            _end_session(process)
        watcher.communicate(b"done\n")


def _end_session(leader: "Popen[bytes]") -> None:
    import signal
    import time

    deadline = time.monotonic() + 2  # for make and ninja to delete what is half written
    for number in (signal.SIGTERM, signal.SIGKILL):
        for member in _session_members(leader.pid):
            with suppress(ProcessLookupError):
                os.kill(member, number)
        while _session_members(leader.pid) and time.monotonic() < deadline:
            time.sleep(0.02)
    leader.wait()


def _session_members(session: int) -> list[int]:
    found = []
    for name in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            state, _, _, own = Path("/proc", name, "stat").read_bytes().rpartition(b")")[2].split()[:4]
            if int(own) == session and state != b"Z":
                found.append(int(name))
    return found


def exit_as(code: int) -> NoReturn:
    if code < 0:
        import signal

        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code if code >= 0 else 128 - code)


def _in_foreground() -> bool:
    """A terminal sends Ctrl-C to the child too, which must not get it twice."""
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
