"""What kind of machine this is."""

import os
import sys

from cudaenv.base.errors import CudaenvError

WINDOWS = sys.platform == "win32"
EXE = ".exe" if WINDOWS else ""

# NVIDIA's name for each platform, which is also the name of its folder in the store.
_PLATFORMS = {
    ("linux", "x86_64"): "linux-x86_64",
    ("linux", "aarch64"): "linux-sbsa",
    ("win32", "amd64"): "windows-x86_64",
}


def processor() -> str:
    if sys.platform == "win32":
        return os.environ.get("PROCESSOR_ARCHITECTURE", "amd64").lower()
    return os.uname().machine


def platform() -> str:
    if sys.platform == "darwin":
        raise CudaenvError("CUDA does not run on macOS; use cudaenv on a Linux or Windows machine")
    try:
        return _PLATFORMS[sys.platform, processor()]
    except KeyError:
        raise CudaenvError(f"there are no CUDA toolkits for {sys.platform} on {processor()}") from None


def glibc() -> str | None:
    if sys.platform == "win32":
        return None
    try:
        return (os.confstr("CS_GNU_LIBC_VERSION") or "").split()[1]
    except (OSError, ValueError, IndexError):
        return None
