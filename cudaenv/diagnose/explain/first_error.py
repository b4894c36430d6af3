"""The first error in a log, with its file and line, for when no rule knows its cause."""

import re

_OF_A_COMPILER = re.compile(
    r"^\s*(?:\S.{0,400}?(?::\d+(?::\d+)?|\(\d+\)) ?: (?:fatal |catastrophic )?error\b"
    r"|(?:nvcc|ptxas|nvlink) .{0,200}?(?:fatal|error)\b"
    r"|\S{1,300}\.p(?:yx|xd):\d+:\d+: (?!warning)|CMake Error|.{0,300}(?:undefined reference to|ld: cannot find)).*"
)
_FRAME = re.compile(r'\s*File "([^"]+)", line (\d+)(?:, in (\S+))?')
_EXCEPTION = re.compile(
    r"\s*(?:[\w.]*(?:Error|Exception|NotFound)\b(?::|$)|(?i:error): |cause: |error in \S+ setup command: |×).*"
)
# uv and pip say that something failed before they say why.
_HEADING = re.compile(
    r"\s*(?:error:|cause:|×) (?:Failed to (?:build|download|prepare|install)|No solution found|Call to `"
    r"|The build backend returned|.{0,200} did not run successfully)"
)
_ONLY_A_CONSEQUENCE = re.compile(r"CalledProcessError|subprocess-exited-with-error|Error compiling objects")
_LONGEST = 300


def first_error(text: str) -> list[str]:
    """Its lines; none if there is no error."""
    lines = [line[:2000] for line in text.split("\n")]
    if found := next(filter(_OF_A_COMPILER.match, lines), None):
        return [found.strip()[-_LONGEST:]]
    place, caller = None, None
    headings: list[str] = []
    for line in lines:
        if frame := _FRAME.match(line):
            # setuptools runs the script's text, so its frames have no file.
            file = "setup.py" if frame[1] == "<string>" and caller == "run_setup" else frame[1]
            if not file.startswith("<") and "cudaenv/payload" not in file:
                place = f"{file}:{frame[2]}"
            caller = frame[3]
        elif _HEADING.match(line):
            headings.append(line.strip()[:_LONGEST])
        elif _EXCEPTION.match(line) and not _ONLY_A_CONSEQUENCE.search(line):
            return [f"{place}: {line.strip()[:_LONGEST]}" if place else line.strip()[:_LONGEST]]
    return headings[:1]


def final_error(text: str) -> str | None:
    """The exception that ended it, with the file and line that raised it."""
    return next(iter(first_error(text[text.rfind("Traceback (most recent call last)") :])), None)
