"""The first error in a log, with its file and line, for when no rule knows its cause."""

import re

_OF_A_COMPILER = re.compile(
    r"^\s*(?:\S.{0,400}?(?::\d+(?::\d+)?|\(\d+\)) ?: (?:fatal |catastrophic )?error\b"
    r"|(?:nvcc|ptxas|nvlink) .{0,200}?(?:fatal|error)\b"
    r"|\S{1,300}\.p(?:yx|xd):\d+:\d+: (?!warning)|CMake Error|.{0,300}(?:undefined reference to|ld: cannot find)).*"
)
_FRAME = re.compile(r'\s*File "([^"]+)", line (\d+)')
_EXCEPTION = re.compile(r"\s*(?:[\w.]*(?:Error|Exception|NotFound)\b(?::|$)|(?i:error): |×).*")
_ONLY_A_CONSEQUENCE = re.compile(r"CalledProcessError|subprocess-exited-with-error|Error compiling objects")
_LONGEST = 300


def first_error(text: str) -> list[str]:
    """Its lines; none if there is no error."""
    lines = [line[:2000] for line in text.split("\n")]
    if found := next(filter(_OF_A_COMPILER.match, lines), None):
        return [found.strip()[-_LONGEST:]]
    place = None
    for line in lines:
        if (frame := _FRAME.match(line)) and not frame[1].startswith("<") and "cudaenv/payload" not in frame[1]:
            place = f"{frame[1]}:{frame[2]}"
        elif _EXCEPTION.match(line) and not _ONLY_A_CONSEQUENCE.search(line):
            return [f"{place}: {line.strip()[:_LONGEST]}" if place else line.strip()[:_LONGEST]]
    return []


def final_error(text: str) -> str | None:
    """The exception that ended it, with the file and line that raised it."""
    return next(iter(first_error(text[text.rfind("Traceback (most recent call last)") :])), None)
