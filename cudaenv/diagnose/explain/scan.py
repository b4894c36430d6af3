"""Finding the first match of each pattern in a log's text."""

import re
from typing import NamedTuple

from cudaenv.diagnose.explain.rules import Pattern


class Hit(NamedTuple):
    position: int
    lines: list[str]
    groups: dict[str, str]


def scan(log: bytes, patterns: list[Pattern]) -> dict[Pattern, Hit]:
    hits: dict[Pattern, Hit] = {}
    for text in dict.fromkeys((log, _unwrapped(log))):
        lower = text.lower()
        for pattern in patterns:
            possible = pattern not in hits and all(word in lower for word in pattern.words)
            if possible and (found := pattern.expression.search(lower)):
                groups = {name: _decoded(value) for name, value in found.groupdict().items() if value}
                hits[pattern] = Hit(found.start(), _evidence(text, found), groups)
    return hits


def _unwrapped(text: bytes) -> bytes:
    """Text pasted from a terminal is broken at its width, even inside words."""
    lines = text.split(b"\n")
    width = max(map(len, lines))
    if not 44 < width < 300:
        return text
    return b"".join(line if len(line) >= width - 4 else line + b"\n" for line in lines)


def _evidence(text: bytes, found: re.Match[bytes]) -> list[str]:
    first = found.start() + len(found.group()) - len(found.group().lstrip())
    last = found.start() + len(found.group().rstrip())
    end = text.find(b"\n", last)
    lines = text[text.rfind(b"\n", 0, first) + 1 : end if end >= 0 else None].split(b"\n")
    return [
        _decoded(line).strip()[:400] for line in (lines if len(lines) <= 3 else [lines[0], lines[-1]]) if line.strip()
    ]


def _decoded(line: bytes) -> str:
    return printable(line.decode(errors="replace"))


def printable(line: str) -> str:
    """A log must not steer the terminal."""
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "", line)
