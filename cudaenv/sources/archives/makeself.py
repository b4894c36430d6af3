"""The container of NVIDIA's runfiles: a shell script, which is read and never run, and then tar payloads."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from cudaenv.base.errors import ArchiveError
from cudaenv.sources.archives.streams import Stream

LONGEST_HEADER = 1 << 20
# From makeself 2.4.5 the header states its number of lines; before, that stands in the command that measures it.
_LINE_COUNTS = (rb'(?m)^skip="(\d{1,6})"$', rb'(?m)^\s*offset=`head -n "?(\d{1,6})"? "\$[01]" \| wc -c')
# gzip, bzip2, xz or zstd at the start of a line, or a plain tar's first header.
_PAYLOAD = re.compile(
    rb"(?<=\n)(?:\x1f\x8b\x08|BZh\d1AY&SY|\xfd7zXZ\0|\x28\xb5\x2f\xfd|[^\n\0]{1,99}\0[^\n]{157,255}ustar)"
)


class Header(NamedTuple):
    length: int
    sizes: list[int]  # of the payloads, which follow back to back


def is_makeself(start: bytes) -> bool:
    """`start` is the file's first LONGEST_HEADER bytes."""
    return start.startswith(b"#!") and bool(re.search(rb"(?m)^#.*Makeself", start[:4096]) or _PAYLOAD.search(start))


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
    start = stream.peek(LONGEST_HEADER)
    found = _PAYLOAD.search(start)
    try:
        header = parse_header(start)
    except ArchiveError as error:
        if not found:
            raise ArchiveError(str(error), "the file is kept; please report this, with its first 40 lines") from None
        header = None
    if found and (header is None or header.length != found.start()):  # a header of a kind that we do not know
        stream.seek(found.start())
        yield stream
        return
    assert header, "or its failure was raised"
    end = stream.seek(header.length)
    for size in header.sizes:
        yield Stream(stream, size)
        end += size
        if stream.seek(end) != end:
            raise ArchiveError("it is truncated")
