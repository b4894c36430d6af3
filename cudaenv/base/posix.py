"""Running a command in this process's stead."""

import ctypes
import os
import signal
import subprocess
import sys

assert sys.platform != "win32"

_PR_SET_PDEATHSIG = 1
_FORWARDED = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGINT", "SIGQUIT")


def run_to_end(command: list[str], environment: dict[str, str]) -> int:
    libc = ctypes.CDLL(None)
    child = subprocess.Popen(
        command,
        env=environment,
        close_fds=False,  # make's job server and the shell's <(...) travel in descriptors
        preexec_fn=lambda: libc.prctl(_PR_SET_PDEATHSIG, signal.SIGKILL),
    )

    def forward(number: int, _frame: object) -> None:
        if number not in (signal.SIGINT, signal.SIGQUIT) or not _in_foreground():
            child.send_signal(number)

    for name in _FORWARDED:
        signal.signal(getattr(signal, name), forward)
    return child.wait()


def _in_foreground() -> bool:
    """A terminal sends Ctrl-C to the child too, which must not get it twice."""
    try:
        with open("/dev/tty", "rb") as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return False
