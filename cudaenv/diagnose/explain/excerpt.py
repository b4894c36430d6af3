"""Cutting a log of any size and encoding down to the part that could hold a cause."""

import itertools
import re
from collections.abc import Iterator
from typing import BinaryIO

import webencodings

_CHUNK = 4 << 20
_END = 128 << 10  # of the log's start and of its end, this much is always kept
_MIDDLE = 768 << 10
_BEFORE, _AFTER = 1500, 600  # around a line that looks like a failure
_LINE_END = 600  # a compiler's command line says all that matters at its two ends
_OF_A_BAR = b"0123456789 #=>-.|\t" + bytes(range(0x80, 0x100))
_WARNINGS = re.compile(rb"warning[: ].*")
_ESCAPES = re.compile(rb"(?:\x1b|\^\[|\xe2\x90\x9b)\[[0-9;?]*[A-Za-z]")
# What Docker, CI services, torchrun and pip's log file put before each line.
_PREFIXES = re.compile(rb"(?m)^(?:#\d+ \d+\.\d+|\d{4}-\d\d-\d\dT[\d:.,]+Z?|\d+\.\d{1,3}(?= )|\[(?:std\w+|rank\d+)\]:?)")


def excerpt(log: BinaryIO, signs: list[bytes]) -> bytes:
    """A small log whole. Of a large one: its two ends, and the surroundings of each new line that holds a sign."""
    chunks = _utf8_chunks(log)
    text = next(chunks, b"")
    if len(text) > 2 * _END:
        start, text, middle = text[:_END], text[_END:], bytearray()
        shapes: set[bytes] = set()
        for chunk in chunks:
            _gather(text, signs, shapes, middle)
            text = text[-_END:] + chunk if len(chunk) < _END else text[-_BEFORE:] + chunk
        _gather(text[: -_END + _AFTER], signs, shapes, middle)
        text = start + text if len(text) <= _END else start + middle + text[-_END:]
    text = text.replace("Error：".encode(), b"Error: ")  # as typed on a Chinese keyboard
    lines = _PREFIXES.sub(b"", _ESCAPES.sub(b"", text).replace(b"\r\n", b"\n").replace(b"\r", b"\n")).split(b"\n")
    cut = (line if len(line) < 2 * _LINE_END else line[:_LINE_END] + b" " + line[-_LINE_END:] for line in lines)
    # Of a progress bar, or of blank lines, the first of a run says all.
    runs = itertools.groupby(cut, lambda line: line.translate(None, _OF_A_BAR))
    return b"\n".join(line for _, run in runs for line in itertools.islice(run, 2))


def _gather(text: bytes, signs: list[bytes], shapes: set[bytes], middle: bytearray) -> None:
    text = _WARNINGS.sub(b"warning", text)
    lower = text.lower()
    places: list[int] = []
    for sign in signs if len(middle) < _MIDDLE else ():
        place = lower.find(sign)
        while place >= 0 and len(places) < 400:
            end = lower.find(b"\n", place, place + _AFTER)
            end = end if end >= 0 else place + _AFTER
            line = lower[max(place - 200, lower.rfind(b"\n", max(0, place - 200), place) + 1) : end]
            # A build repeats its messages with other numbers in them.
            if b"warning" not in line and (shape := line.translate(None, b"0123456789")) not in shapes:
                shapes.add(shape)
                places.append(place)
            place = lower.find(sign, end)
    taken = 0
    for place in sorted(places):
        middle += (b"\n" if place - _BEFORE > taken else b"") + text[max(taken, place - _BEFORE) : place + _AFTER]
        taken = place + _AFTER


def _utf8_chunks(log: BinaryIO) -> Iterator[bytes]:
    decoder = webencodings.IncrementalDecoder("utf-8")
    while chunk := log.read(_CHUNK):
        yield decoder.decode(chunk, final=len(chunk) < _CHUNK).encode().replace(b"\0", b"")
