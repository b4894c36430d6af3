"""The container of NVIDIA's runfiles: a shell script, which is read and never run, and then tar payloads."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudaenv.base.errors import ArchiveError
from cudaenv.sources.archives.streams import Stream

_LONGEST_HEADER = 1 << 20
# From makeself 2.4.5 the header states its number of lines; before, that stands in the command that measures it.
_LINE_COUNTS = (rb'(?m)^skip="(\d{1,6})"$', rb'(?m)^\s*offset=`head -n "?(\d{1,6})"? "\$[01]" \| wc -c')


class Header(NamedTuple):
    length: int
    sizes: list[int]  # of the payloads, which follow back to back


def is_makeself(start: bytes) -> bool:
    return start.startswith(b"#!") and re.search(rb"(?m)^#.*Makeself", start[:4096]) is not None


def parse_header(start: bytes) -> Header:
    if not is_makeself(start):
        raise ArchiveError("it is not a makeself archive")
    count = next((found for pattern in _LINE_COUNTS if (found := re.search(pattern, start))), None)
    sizes = re.search(rb'(?m)^filesizes="(\d{1,15}(?: \d{1,15})*)"$', start)
    if not count or not sizes:
        raise ArchiveError("its makeself header does not say where the payload is")
    length = 0
    for _ in range(int(count.group(1))):
        length = start.find(b"\n", length) + 1
        if length == 0:
            raise ArchiveError("it ends inside its makeself header")
    if max(count.end(), sizes.end()) > length:
        raise ArchiveError("its makeself header does not say where the payload is")
    return Header(length, [int(size) for size in sizes.group(1).split()])


def payloads(stream: Stream) -> Iterator[Stream]:
    header = parse_header(stream.peek(_LONGEST_HEADER))
    end = stream.seek(header.length)
    for size in header.sizes:
        yield Stream(stream, size)
        end += size
        if stream.seek(end) != end:
            raise ArchiveError("it is truncated")
