"""Reading an xz stream by its blocks, so that a block nobody wants is never decompressed.

Debian's nvidia-cuda-dev is 3 GB of static libraries between the headers and the stubs.
"""

import lzma
import struct
from typing import BinaryIO, NamedTuple

from cudaenv.sources.archives.streams import CHUNK

_LARGEST_INDEX = 1 << 20
_HEADER = _FOOTER = 12


class _Block(NamedTuple):
    offset: int
    packed: int
    size: int


class BlockReader:
    def __init__(self, file: BinaryIO, header: bytes, blocks: list[_Block]) -> None:
        self._file, self._header, self._blocks = file, header, blocks[::-1]
        self._decoder = lzma.LZMADecompressor()
        self._left = self._packed_left = 0  # of the current block

    @classmethod
    def open(cls, file: BinaryIO, start: int, length: int) -> "BlockReader | None":
        """None unless these bytes are one xz stream with an index that accounts for all of them."""
        file.seek(start)
        header = file.read(_HEADER)
        if not header.startswith(b"\xfd7zXZ\0") or length < _HEADER + _FOOTER:
            return None
        file.seek(start + length - _FOOTER)
        footer = file.read(_FOOTER)
        index_size = (struct.unpack("<I", footer[4:8])[0] + 1) * 4 if footer[10:] == b"YZ" else length
        if index_size > min(length - _HEADER - _FOOTER, _LARGEST_INDEX):
            return None
        index_start = file.seek(start + length - _FOOTER - index_size)
        values = _varints(file.read(index_size)[1:])
        blocks, offset = [], start + _HEADER
        for number in range(min(values[0], (len(values) - 1) // 2) if values else 0):
            packed = (values[1 + 2 * number] + 3) // 4 * 4
            blocks.append(_Block(offset, packed, values[2 + 2 * number]))
            offset += packed
        return cls(file, header, blocks) if offset == index_start else None

    def read(self, size: int) -> bytes:
        while size and (self._left or self._next_block()):
            packed = b""
            if self._decoder.needs_input:
                packed = self._file.read(min(self._packed_left, CHUNK))
                if not packed:
                    raise EOFError("an xz block ends early")
                self._packed_left -= len(packed)
            if data := self._decoder.decompress(packed, min(size, self._left)):
                self._left -= len(data)
                return data
        return b""

    def skip(self, count: int) -> int:
        """Pass over what can be passed without decompressing, and say how much that was."""
        if count < self._left:
            return 0
        skipped, self._left = self._left, 0
        while self._blocks and skipped + self._blocks[-1].size <= count:
            skipped += self._blocks.pop().size
        return skipped

    def _next_block(self) -> bool:
        if not self._blocks:
            return False
        offset, self._packed_left, self._left = self._blocks.pop()
        self._file.seek(offset)
        self._decoder = lzma.LZMADecompressor(lzma.FORMAT_XZ)
        self._decoder.decompress(self._header)  # after the stream's header, any block can come first
        return True


def _varints(data: bytes) -> list[int]:
    values, value, shift = [], 0, 0
    for byte in data:
        value |= (byte & 0x7F) << shift
        shift += 7
        if byte < 0x80:
            values.append(value)
            value = shift = 0
    return values
