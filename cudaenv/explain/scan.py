"""Finding the first match of each pattern in a log of any size and encoding."""

import codecs
import re
from collections.abc import Iterator
from typing import BinaryIO, NamedTuple

from cudaenv.explain.rules import Pattern

_CHUNK = 2 << 20
_OVERLAP = 4096
_LONGEST_LINE = 600
_ESCAPES = re.compile(rb"(?:\x1b|\^\[|\xe2\x90\x9b)\[[0-9;?]*[A-Za-z]")
# What Docker, CI services and pip's log file put before each line.
_PREFIXES = re.compile(
    rb"(?m)^(?:#\d+ \d+\.\d+|\d{4}-\d\d-\d\dT[\d:.,]+Z?|\d+\.\d{1,3}(?= )|\[(?:stderr|stdout|rank\d+)\]:?)"
)


class Hit(NamedTuple):
    position: int
    lines: list[str]
    groups: dict[str, str]


def scan(log: BinaryIO, patterns: list[Pattern]) -> dict[Pattern, Hit]:
    hits: dict[re.Pattern[bytes], Hit] = {}
    position, tail = 0, b""
    for chunk in _utf8_chunks(log):
        text = tail + chunk
        _search(text, position - len(tail), patterns, hits)
        if position == 0 and len(text) < _CHUNK // 4:  # pasted from a terminal, which breaks lines inside words
            _search(_unwrapped(text), 0, patterns, hits)
        position, tail = position + len(chunk), text[-_OVERLAP:]
    return {pattern: hits[pattern.expression] for pattern in patterns if pattern.expression in hits}


def _search(text: bytes, offset: int, patterns: list[Pattern], hits: dict[re.Pattern[bytes], Hit]) -> None:
    if b"[" in text:
        text = _ESCAPES.sub(b"", text) if b"\x1b" in text or len(text) < _CHUNK else text
    # A build's log repeats itself, so its distinct lines and words are few.
    lines = dict.fromkeys(text.replace(b"\r", b"\n").split(b"\n"))
    text = b"\n".join(line if len(line) < 2 * _LONGEST_LINE else _shortened(line) for line in lines)
    lower = text.lower()
    vocabulary = b" ".join(set(lower.translate(None, b"0123456789").split()))
    present: dict[bytes, bool] = {}

    def holds(word: bytes) -> bool:
        if word not in present:
            present[word] = word in vocabulary
        return present[word]

    live = [p for p in patterns if p.expression not in hits and all(map(holds, p.words))]
    if len(text) < _CHUNK // 4:
        text = _PREFIXES.sub(b"", text)
        lower = text.lower()
    for pattern in live:
        if found := pattern.expression.search(lower):
            groups = {name: value.decode("latin-1") for name, value in found.groupdict().items() if value}
            hits[pattern.expression] = Hit(offset + found.start(), _evidence(text, found), groups)


def _shortened(line: bytes) -> bytes:
    """A compiler's command line says all that matters at its two ends."""
    return line[:_LONGEST_LINE] + b" ... " + line[-_LONGEST_LINE:]


def _unwrapped(text: bytes) -> bytes:
    lines = text.replace(b"\r", b"").split(b"\n")
    width = max(map(len, lines))
    return b"".join(line if len(line) >= width - 4 > 40 else line + b"\n" for line in lines)


def _evidence(text: bytes, found: re.Match[bytes]) -> list[str]:
    first = found.start() + len(found.group()) - len(found.group().lstrip())
    last = found.start() + len(found.group().rstrip())
    end = text.find(b"\n", last)
    lines = text[text.rfind(b"\n", 0, first) + 1 : end if end >= 0 else None].split(b"\n")
    return [
        _decoded(line).strip()[:400] for line in (lines if len(lines) <= 3 else [lines[0], lines[-1]]) if line.strip()
    ]


def _decoded(line: bytes) -> str:
    for encoding in ("utf-8", "gbk"):
        try:
            text = line.decode(encoding)
            break
        except UnicodeDecodeError:
            text = line.decode("latin-1")
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", text)  # a log must not steer the terminal


def _utf8_chunks(log: BinaryIO) -> Iterator[bytes]:
    """PowerShell writes UTF-16. Every other encoding keeps ASCII as it is, and the patterns are ASCII."""
    chunk = log.read(_CHUNK)
    marked = chunk.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    decoder = codecs.getincrementaldecoder("utf-16")("replace") if marked else None
    while chunk:
        yield (decoder.decode(chunk).encode() if decoder else chunk).replace(b"\0", b"")
        chunk = log.read(_CHUNK)
