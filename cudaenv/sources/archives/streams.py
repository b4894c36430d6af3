"""Streams that only go forward, and the decompression that their first bytes call for."""

import bz2
import gzip
import io
import lzma
from typing import IO, Any, Protocol

import zstandard

from cudaenv.base.errors import ArchiveError

CHUNK = 1 << 18  # it stays in the processor's cache from one step to the next


class Readable(Protocol):
    def read(self, size: int, /) -> bytes: ...


class Stream:
    """Exact reads, look-ahead and forward seeks over anything that can be read."""

    def __init__(self, source: Readable, length: int | None = None) -> None:
        self._source, self._length, self._ahead, self._position = source, length, b"", 0
        self.last_read = b""

    def tell(self) -> int:
        return self._position

    def peek(self, size: int) -> bytes:
        start = self.read(size)
        self._ahead = start + self._ahead
        self._position -= len(start)
        return start

    def read(self, size: int) -> bytes:
        if self._length is not None:
            size = min(size, self._length - self._position)
        pieces, self._ahead = [self._ahead[:size]], self._ahead[size:]
        missing = size - len(pieces[0])
        while missing and (piece := self._source.read(missing)):
            pieces.append(piece)
            missing -= len(piece)
        self.last_read = pieces[-1] if len(pieces) == 2 and not pieces[0] else b"".join(pieces)
        self._position += len(self.last_read)
        return self.last_read

    def seek(self, position: int, _whence: int = 0) -> int:
        if position < self._position:
            raise ArchiveError("a member has a negative size")
        if not self._ahead and hasattr(self._source, "skip"):
            self._position += self._source.skip(position - self._position)
        while self._position < position and self.read(min(position - self._position, CHUNK)):
            pass
        return self._position

    def drain(self) -> None:
        """Read to the end, which is where a decompressor checks its sum."""
        while self.read(CHUNK):
            pass


def decompressed(stream: Stream) -> Stream:
    magic = stream.peek(6)
    source: Any = stream
    reader: IO[bytes] | gzip.GzipFile
    if magic.startswith(b"\x1f\x8b"):
        reader = gzip.GzipFile(fileobj=source, mode="rb")
    elif magic.startswith(b"BZh"):
        reader = bz2.BZ2File(source)
    elif magic.startswith(b"\xfd7zXZ\0"):
        reader = lzma.LZMAFile(source)  # noqa: SIM115  # it holds no descriptor
    elif magic.startswith(b"\x28\xb5\x2f\xfd"):
        decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 28)
        frames: Any = decompressor.stream_reader(source, read_size=CHUNK, read_across_frames=True, closefd=False)
        reader = io.BufferedReader(frames, CHUNK // 4)  # each of its own reads gives up the GIL, however small
    else:
        return stream
    return Stream(reader)
