"""The driver and the GPUs, where there are any."""

import os
import re
import sys
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.context import Context
from cudaenv.machine.programs import on_path

# WSL keeps the driver's files in a folder that is often not on PATH.
_WSL_SMI = Path("/usr/lib/wsl/lib/nvidia-smi")

# For a driver whose nvidia-smi is too old to print compute capability. A child runs it, since a broken driver can hang.
_ASK_DRIVER = """
import ctypes, sys
cuda = ctypes.CDLL("nvcuda.dll" if sys.platform == "win32" else "libcuda.so.1")
value = ctypes.c_int()
def ask(call, *arguments):
    assert call(ctypes.byref(value), *arguments) == 0
    return value.value
assert cuda.cuInit(0) == 0
for device in range(ask(cuda.cuDeviceGetCount)):
    print("GPU, ", ".".join(str(ask(cuda.cuDeviceGetAttribute, part, device)) for part in (75, 76)), sep="")
"""


class Gpu(NamedTuple):
    name: str
    sm: int


class Hardware(NamedTuple):
    driver: str | None
    gpus: list[Gpu]


def read_hardware(context: Context) -> Hardware:
    smi = next(on_path(context, "nvidia-smi"), _WSL_SMI if _WSL_SMI.exists() else None)
    driver, listing = None, ""
    if smi:
        driver = _first_version(
            context.output_of(smi, "--query-gpu=driver_version", "--format=csv,noheader", timeout=15)
        )
        listing = context.output_of(smi, "--query-gpu=name,compute_cap", "--format=csv,noheader", timeout=15)
    if driver is None and os.path.exists("/proc/driver/nvidia/version"):
        driver = _first_version(Path("/proc/driver/nvidia/version").read_text(errors="replace"))
    if driver and not listing:
        listing = context.output_of(sys.executable, "-I", "-S", "-c", _ASK_DRIVER, timeout=15)
    found = re.findall(r"(?m)^(.+), (\d+)\.(\d)\s*$", listing)
    return Hardware(driver, _visible(context, [Gpu(name, int(major + minor)) for name, major, minor in found]))


def _visible(context: Context, gpus: list[Gpu]) -> list[Gpu]:
    """CUDA numbers the GPUs as nvidia-smi does only when asked to. Otherwise any of them may be meant."""
    listed = [word.strip() for word in context.environ.get("CUDA_VISIBLE_DEVICES", "all").split(",")]
    if listed[0] in ("", "NoDevFiles") or listed[0].startswith("-"):
        return []
    if context.environ.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID":
        return [gpu for number, gpu in enumerate(gpus) if str(number) in listed] or gpus
    return gpus


def _first_version(text: str) -> str | None:
    found = re.search(r"\b\d{3}\.\d+(\.\d+)?\b", text)
    return found.group() if found else None
