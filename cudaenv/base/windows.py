"""Running a command in this process's stead: it ends when this process is killed."""

import ctypes
import signal
import subprocess
import sys

assert sys.platform == "win32"

_KILL_ON_CLOSE, _EXTENDED_LIMITS, _SIZE_OF_LIMITS, _OFFSET_OF_FLAGS = 0x2000, 9, 144, 16


def run_to_end(command: list[str], environment: dict[str, str]) -> int:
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
    code = subprocess.call(command, env=environment)
    set_flags(0)  # a server that the build started, such as mspdbsrv, may be serving other builds
    return code
