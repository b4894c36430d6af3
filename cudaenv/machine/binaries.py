"""What a compiled file says of itself. It is read, never loaded."""

import mmap
import re
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

_FATBIN = re.compile(rb"\x50\xed\x55\xba\x01\x00\x10\x00")
_PTX, _CUBIN = 1, 2
_CUBIN_HEADER = re.compile(rb"\x7fELF\x02\x01\x01\x33\x07.{9}\xbe\x00(.)\0\0\0", re.S)  # e_version is the release
_RUNTIME = re.compile(r"libcudart[\w.-]*?\.so\.(\d+(?:\.\d+)?)[\d.]*")


class GpuCode(NamedTuple):
    sm: int
    is_ptx: bool


class Linkage(NamedTuple):
    needed: list[str]  # libraries
    undefined: list[str]  # symbols that it cannot do without
    is_python_module: bool


def is_module(path: Path) -> bool:
    return path.suffix in (".so", ".pyd")


@contextmanager
def _mapped(path: Path) -> Iterator[Any]:
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        yield data


def gpu_code(path: Path) -> set[GpuCode]:
    """From the headers of its fat binaries, which are the same in ELF files, Windows' and archives."""
    found = set()
    try:
        with _mapped(path) as data:
            start, end = _fatbin_span(path) if data[:4] == b"\x7fELF" else (0, len(data))
            while match := _FATBIN.search(data, start, end):
                start, last = match.start() + 16, match.start() + 16 + struct.unpack_from("<Q", data, match.end())[0]
                while start < min(last, end):
                    kind, _, header, size = struct.unpack_from("<HHIQ", data, start)
                    if kind in (_PTX, _CUBIN):
                        found.add(GpuCode(struct.unpack_from("<I", data, start + 28)[0], kind == _PTX))
                    start += max(header + size, 16)
    except (OSError, ValueError, struct.error, ELFError):
        pass  # empty, or not what its name says
    return found


def _fatbin_span(path: Path) -> tuple[int, int]:
    with path.open("rb") as file:
        elf = ELFFile(file)
        section = elf.get_section_by_name(".nv_fatbin") or elf.get_section_by_name("__nv_relfatbin")
        return (section["sh_offset"], section["sh_offset"] + section["sh_size"]) if section else (0, 0)


def linkage(path: Path) -> Linkage | None:
    """None unless it is a shared object in ELF."""
    try:
        with path.open("rb") as file:
            dynamic: Any = next(ELFFile(file).iter_sections("SHT_DYNAMIC"), None)
            needed = [tag.needed for tag in dynamic.iter_tags("DT_NEEDED")] if dynamic else []
        table = symbols(path)
    except (OSError, ELFError):
        return None
    undefined = [name for name, is_defined in table if not is_defined]
    return Linkage(needed, undefined, any(is_defined and name.startswith("PyInit_") for name, is_defined in table))


def run_paths(path: Path) -> list[str]:
    """The folders in which it looks for libraries."""
    try:
        with path.open("rb") as file:
            dynamic: Any = next(ELFFile(file).iter_sections("SHT_DYNAMIC"), None)
            tags = (
                [tag for tag in dynamic.iter_tags() if tag.entry.d_tag in ("DT_RPATH", "DT_RUNPATH")] if dynamic else []
            )
    except (OSError, ELFError):
        return []
    return [folder for tag in tags for folder in (getattr(tag, "rpath", None) or tag.runpath).split(":")]


def runtime_of(found: Linkage) -> str | None:
    """The CUDA whose runtime it is linked to. From 11.0 the name tells only the major version."""
    named = next(filter(None, map(_RUNTIME.fullmatch, found.needed)), None)
    return named and ("11" if named[1] == "11.0" else named[1])


def built_by(path: Path) -> str | None:
    """The CUDA that made an object, an archive or a library."""
    with _mapped(path) as data:
        if cubin := _CUBIN_HEADER.search(data):
            return f"{cubin[1][0] // 10}.{cubin[1][0] % 10}"
        start = data.find(b"Cuda compilation tools")
        if start >= 0 and (note := re.search(rb"release (\d+\.\d+)", data[start : start + 64])):
            return str(note[1].decode())
    found = linkage(path)
    return runtime_of(found) if found else None


def symbols(path: Path) -> list[tuple[str, bool]]:
    """Each strong dynamic symbol, and whether it is defined. pyelftools' own reader is too slow for torch's 100,000."""
    with path.open("rb") as file:
        elf = ELFFile(file)
        table: Any = elf.get_section_by_name(".dynsym")
        if table is None or elf.elfclass != 64:
            return []
        names, rows = table.stringtable.data(), struct.iter_unpack("<IBxH16x", table.data())
    weak = 2
    return [
        (names[start : names.index(b"\0", start)].decode(errors="replace"), bool(section))
        for start, info, section in rows
        if start and (section or info >> 4 != weak)
    ]
