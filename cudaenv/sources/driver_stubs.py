"""Stubs of the driver's libraries, for toolkits that lack them, so that -lcuda links where there is no driver.

They are written directly, since a toolkit is unpacked before it has a gcc.
"""

import re
import struct
from pathlib import Path

from cudaenv.base import host
from cudaenv.base.files import read_text

_LIBRARIES = {"libcuda.so": ("cuda.h", "cu"), "libnvidia-ml.so": ("nvml.h", "nvml")}
# ELF's number for the processor, and code that returns 34, CUDA_ERROR_STUB_LIBRARY.
_MACHINES = {"linux-x86_64": (62, "b822000000c3"), "linux-sbsa": (183, "40048052c0035fd6")}
_HEADERS = 64 + 3 * 56


def write_missing(home: Path) -> None:
    for name, (header, prefix) in _LIBRARIES.items() if host.platform() in _MACHINES else ():
        path, source = home / "lib64/stubs" / name, home / "include" / header
        if source.is_file() and not path.exists():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(_library(f"{name}.1", _functions(read_text(source), prefix)))


def _functions(header: str, prefix: str) -> list[str]:
    """With the names that macros give them: cuMemAlloc_v2, and cuMemcpy_ptds for a stream of each thread's own."""
    names = set(re.findall(rf"\b{prefix}[A-Z]\w*(?=\s*\()|\b{prefix}[A-Z]\w*_v\d+\b", header))
    return sorted(names | {f"{name}_{kind.lower()}" for kind, name in re.findall(r"_(PT..)\((cu\w+)\)", header)})


def _library(soname: str, functions: list[str]) -> bytes:
    """A 64-bit shared object that is loaded whole, in which every function is the same few bytes."""
    machine, code = _MACHINES[host.platform()]
    strings, starts = bytearray(b"\0"), {}
    for name in (soname, ".text", ".dynstr", ".dynsym", ".hash", ".dynamic", *functions):
        starts[name] = len(strings)
        strings += name.encode() + b"\0"
    image, rows = bytearray(_HEADERS), [bytes(64)]

    def section(name: str, kind: int, data: bytes, flags: int = 2, link: int = 0, info: int = 0, entry: int = 0) -> int:
        place = len(image)
        rows.append(
            struct.pack("<IIQQQQIIQQ", starts[name], kind, flags, place, place, len(data), link, info, 8, entry)
        )
        image.extend(data + bytes(-len(data) % 8))
        return place

    text = section(".text", 1, bytes.fromhex(code), flags=6)
    names = section(".dynstr", 3, bytes(strings))
    table = b"".join(struct.pack("<IBBHQQ", starts[name], 0x12, 0, 1, text, len(code) // 2) for name in functions)
    symbols = section(".dynsym", 11, bytes(24) + table, link=2, info=1, entry=24)
    chain = [1, len(functions) + 1, len(functions), 0, *range(len(functions))]  # one bucket holds them all
    hashes = section(".hash", 5, struct.pack(f"<{len(chain)}I", *chain), link=3, entry=4)
    tags = (14, starts[soname], 4, hashes, 5, names, 6, symbols, 10, len(strings), 11, 24, 0, 0)
    dynamic = section(".dynamic", 6, struct.pack("<14Q", *tags), flags=3, link=2, entry=16)
    size = len(image)
    image[:_HEADERS] = (
        struct.pack("<16sHHIQQQIHHHHHH", b"\x7fELF\2\1\1", 3, machine, 1, 0, 64, size, 0, 64, 56, 3, 64, len(rows), 2)
        + struct.pack("<II6Q", 1, 7, 0, 0, 0, size, size, 1 << 16)  # what to load
        + struct.pack("<II6Q", 2, 6, dynamic, dynamic, dynamic, 112, 112, 8)  # the tags
        + struct.pack("<II6Q", 0x6474E551, 6, 0, 0, 0, 0, 0, 16)  # a stack that is not executable
    )
    return bytes(image) + b"".join(rows)
