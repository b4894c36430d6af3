"""The text of `.cuda-version`, of the global choice and of CUDAENV_VERSION. It is read, never evaluated."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import write_atomically
from cudaenv.base.versions import parse_cuda

PIN_NAME = ".cuda-version"
SYSTEM, TORCH = "system", "torch"
MAX_BYTES = 64 * 1024
NAME = r"[a-z][a-z0-9_.-]{0,63}"
_DOTTED = r"[0-9]{1,4}(\.[0-9]{1,5}){0,3}"
_TARGET = r"[0-9]{1,2}\.[0-9][af]?(\+PTX)?"
_OPTIONS = {
    "gcc": (rf"{_DOTTED}|system", "gcc=11 or gcc=system"),
    "cudnn": (_DOTTED, "cudnn=8"),
    "arch": (rf"{_TARGET}(;{_TARGET}){{0,15}}", "arch=8.6 or arch=7.0;8.0+PTX"),
    "msvc": (rf"{_DOTTED}(\+unsupported)?", "msvc=14.29"),
    "format": ("1", "a newer cudaenv for any format but 1"),
}


class Request(NamedTuple):
    """What a user asked for. `version` is a number, `system`, `torch` or the name of a linked toolkit."""

    version: str
    gcc: str | None = None
    cudnn: str | None = None
    arch: str | None = None
    msvc: str | None = None

    def lines(self) -> list[str]:
        options = zip(self._fields[1:], self[1:], strict=True)
        return [self.version, *(f"{key}={value}" for key, value in options if value)]

    def with_gcc(self, gcc: str | None) -> "Request":
        """`gcc` is the value of --gcc."""
        return self._replace(gcc=parse_option("gcc", gcc, "--gcc")) if gcc else self

    def word(self) -> str:
        """The whole request as one value for CUDAENV_VERSION."""
        return ":".join(self.lines())


def parse_word(word: str, origin: str) -> Request:
    return _parse((origin, line) for line in word.split(":"))[0]


def read(path: Path) -> tuple[Request, str]:
    """The request in a file, and the file and line that hold its version."""
    lines = _read_lines(path)
    return _parse((f"{path}:{number}", line) for number, line in enumerate(lines, 1))


def write(path: Path, request: Request) -> None:
    """Write the version first, where other tools look for it, and keep the file's comments."""
    try:
        comments = [line for line in _read_lines(path) if line.lstrip().startswith("#")]
    except CudaenvError:
        comments = []
    # A link is replaced, never followed: it may come from a stranger's repository.
    write_atomically(path, "".join(f"{line}\n" for line in request.lines() + comments))


def parse_option(key: str, value: str, origin: str) -> str:
    pattern, example = _OPTIONS[key]
    cleaned = value.lower()
    if key == "arch":
        cleaned = ";".join(re.split(r"[\s;,]+", cleaned.strip(" ;,"))).replace("+ptx", "+PTX")
    if not re.fullmatch(pattern, cleaned):
        raise CudaenvError(f"{origin}: {_shown(value)} is not a value for {key}", f"use {example}")
    return cleaned


def _read_lines(path: Path) -> list[str]:
    try:
        if not os.path.isfile(path):
            raise CudaenvError(f"{path} is not a file")
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise CudaenvError(
            f"cannot read {path}: {error.strerror}", "make it readable, or set CUDAENV_VERSION"
        ) from None
    if len(data) > MAX_BYTES:
        raise CudaenvError(f"{path} is larger than 64 KiB", "replace it with `cudaenv local VERSION`")
    return _as_a_shell_reads(data).replace("\r\n", "\n").replace("\r", "\n").split("\n")


def _as_a_shell_reads(data: bytes) -> str:
    """Without its NULs and its byte order mark, a pin in UTF-16 or UTF-32 is ASCII."""
    if data.startswith((b"\xff\xfe", b"\xfe\xff")) and not data.startswith(b"\xff\xfe\0\0"):
        return data.decode("utf-16", "replace").replace("\0", "")  # for the sake of its comments
    return data.replace(b"\0", b"").lstrip(b"\xff\xfe").decode("utf-8", "replace").replace("\ufeff", "")


def _parse(lines: Iterable[tuple[str, str]]) -> tuple[Request, str]:
    version, version_origin, first_origin = None, "", ""
    options: dict[str, str] = {}
    for origin, raw in lines:
        first_origin = first_origin or origin
        line = _unquoted(raw.partition("#")[0])
        if not line:
            continue
        key, equals, value = line.partition("=")
        key = key.strip().lower()
        if not equals and version is None:
            version, version_origin = _parse_version(line, origin), origin
        elif not equals:
            raise CudaenvError(
                f"{origin}: {_shown(line)} is a second version", "keep one version, then key=value lines"
            )
        elif key not in _OPTIONS:
            raise CudaenvError(f"{origin}: unknown key {_shown(key)}", "the keys are gcc, cudnn, arch and msvc")
        elif key in options:
            raise CudaenvError(f"{origin}: {key} is given twice", "keep one of the two lines")
        else:
            options[key] = parse_option(key, _unquoted(value), origin)
    if version is None:
        raise CudaenvError(f"{first_origin}: there is no version", "write one with `cudaenv local VERSION`")
    options.pop("format", None)
    return Request(version, **options), version_origin


def _parse_version(word: str, origin: str) -> str:
    if number := parse_cuda(word):
        return number
    if re.fullmatch(NAME, word.lower()):
        return word.lower()
    raise CudaenvError(
        f"{origin}: {_shown(word)} is not a CUDA version",
        "use a version such as 11.8, `system` or `torch`; a toolkit's path needs `cudaenv link PATH` first",
    )


def _unquoted(text: str) -> str:
    text = text.strip()
    quoted = len(text) > 1 and text[0] + text[-1] in ('""', "''", "“”", "‘’")
    return text[1:-1].strip() if quoted else text


def _shown(text: str) -> str:
    return repr(text if len(text) <= 40 else f"{text[:40]}...")
