"""The members of every kind of package, as one sequence."""

import lzma
import re
import stat
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO, Literal, NamedTuple

import zstandard

from cudaenv.base.errors import ArchiveError
from cudaenv.sources.archives import makeself
from cudaenv.sources.archives.streams import Readable, Stream, decompressed
from cudaenv.sources.archives.xz import BlockReader

_NESTED_TOOLKIT = re.compile(r"(\./)?run_files/cuda-linux[^/]*\.run")
NESTED = "nested/"  # put before the names of the inner runfile's members
_LARGEST_HEADER = 1 << 20
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, zstandard.ZstdError, EOFError, ValueError)


class Member(NamedTuple):
    name: str
    kind: Literal["file", "folder", "symlink", "hardlink", "special"]
    size: int
    executable: bool
    target: str
    open: Callable[[], Readable]


@contextmanager
def named_failures(path: Path) -> Iterator[None]:
    hint = "none of it was installed; fetch the file again"
    try:
        yield
    except (ArchiveError, *_DAMAGE) as error:
        if isinstance(error, ArchiveError) and error.hint:
            raise ArchiveError(f"cannot unpack {path}: {error}", error.hint) from None
        raise ArchiveError(f"cannot unpack {path.name}: {error or 'it is truncated'}", hint) from None
    except OSError as error:
        if error.errno is not None:  # gzip and bz2 report damage as an OSError with no number
            raise
        raise ArchiveError(f"cannot unpack {path.name}: {error}", hint) from None


def members(path: Path) -> Iterator[Member]:
    """The kind of package is told from its content. A member can be opened only until the next is asked for."""
    with path.open("rb") as file:
        start = file.read(makeself.LONGEST_HEADER if path.suffix == ".run" else 4096)
        file.seek(0)
        if makeself.is_makeself(start):
            yield from _runfile(Stream(file))
        elif start.startswith(b"!<arch>\n"):
            yield from _packed_tar(file, *_deb_payload(file))
        elif start.startswith(b"PK\x03\x04"):
            yield from _conda(file) if path.suffix == ".conda" else zip_members(zipfile.ZipFile(file))
        else:
            yield from _packed_tar(file, 0, path.stat().st_size)


def _packed_tar(file: BinaryIO, start: int, length: int) -> Iterator[Member]:
    if blocks := BlockReader.open(file, start, length):
        return _tar(Stream(blocks))
    file.seek(start)
    return _tar(decompressed(Stream(file, length)))


class _Headers:
    """The stream as tarfile sees it. That keeps a long name whole, whatever size its header claims."""

    def __init__(self, stream: Stream) -> None:
        self.tell, self.seek, self._read = stream.tell, stream.seek, stream.read
        self.allowance = _LARGEST_HEADER

    def read(self, size: int) -> bytes:
        if not 0 <= size <= self.allowance:
            raise ArchiveError("a header claims an absurd size")
        self.allowance -= size
        return self._read(size)


def _tar(stream: Stream) -> Iterator[Member]:
    if stream.peek(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE):  # empty, on which older tarfiles seek backwards
        stream.drain()
        return
    headers: Any = _Headers(stream)
    with tarfile.open(fileobj=headers, mode="r:", encoding="utf-8") as archive:
        while info := archive.next():
            headers.allowance = _LARGEST_HEADER
            archive.members.clear()  # type: ignore[attr-defined]  # else memory grows with the archive
            kind: Any = "special" if info.issparse() else _TAR_KINDS.get(info.type, "special")
            opener = partial(Stream, stream, info.size)
            yield Member(info.name, kind, info.size, bool(info.mode & 0o100), info.linkname, opener)
    # tarfile takes any unreadable header for the end of the archive.
    if stream.last_read != bytes(tarfile.BLOCKSIZE):
        raise ArchiveError("it is truncated")
    stream.drain()


_TAR_KINDS = {
    tarfile.REGTYPE: "file",
    tarfile.AREGTYPE: "file",
    tarfile.DIRTYPE: "folder",
    tarfile.SYMTYPE: "symlink",
    tarfile.LNKTYPE: "hardlink",
}


def _runfile(stream: Stream, nested: bool = False) -> Iterator[Member]:
    for payload in makeself.payloads(stream):
        for member in _tar(decompressed(payload)):
            if nested:
                inside = NESTED + member.target if member.kind == "hardlink" else member.target
                yield member._replace(
                    name=member.name if member.name[:1] == "/" else NESTED + member.name, target=inside
                )
            elif member.kind == "file" and _NESTED_TOOLKIT.fullmatch(member.name):
                yield from _runfile(Stream(member.open()), nested=True)
            else:
                yield member


def _deb_payload(file: BinaryIO) -> tuple[int, int]:
    """Where data.tar lies in the `ar` container. ar libraries hide the offset, which reading by blocks needs."""
    position = 8
    while file.seek(position) and len(header := file.read(60)) == 60:
        size = int(header[48:58])
        if header.startswith(b"data.tar"):
            return position + 60, size
        position += 60 + abs(size) + size % 2
    raise ArchiveError("it is truncated")


def _conda(file: BinaryIO) -> Iterator[Member]:
    """Its tars are stored plainly, and are read in place: zipfile would take a second checksum of a verified file."""
    for info in zipfile.ZipFile(file).infolist():
        if info.filename.endswith(".tar.zst"):
            file.seek(info.header_offset + 26)
            name_length, extra_length = (int.from_bytes(file.read(2), "little") for _ in range(2))
            yield from _packed_tar(file, file.tell() + name_length + extra_length, info.file_size)


def zip_members(archive: zipfile.ZipFile) -> Iterator[Member]:
    for info in archive.infolist():
        mode = info.external_attr >> 16
        kind: Any = "folder" if info.is_dir() else "file" if stat.S_IFMT(mode) in (0, stat.S_IFREG) else "special"
        yield Member(info.filename, kind, info.file_size, bool(mode & 0o100), "", partial(archive.open, info))
