"""How a compiler call learns of the build that it is part of, and tells the builder what it did."""

import json
import os
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

BUILD_VARIABLE = "_CUDAENV_BUILD"  # holds a BuildSettings
REPAIRS_VARIABLE = "_CUDAENV_JOURNAL"  # names a file that gets a line for each repair: its id, a tab, and a detail


class BuildSettings(NamedTuple):
    events: str  # a file of JSON lines, which payload/build_wheel.py adds to as well
    cache: str
    slots: str  # a folder of locks, one for each compiler that may run at a time
    jobs: int
    toolchain: str  # tells its compilers from all others, wherever they lie
    foreign: list[str]  # folders whose headers are not the project's
    oldest: float  # the time before which a cached object is not used
    lean_headers: bool

    @classmethod
    def of(cls, environ: Mapping[str, str]) -> "BuildSettings | None":
        text = environ.get(BUILD_VARIABLE)
        return cls(**json.loads(text)) if text else None

    def own(self, paths: list[Path]) -> list[Path]:
        """Those that are not torch's, the toolchain's or the system's."""
        foreign = tuple(os.path.join(folder, "") for folder in self.foreign)
        return [path for path in paths if not os.path.join(path, "").startswith(foreign)]

    def variable(self) -> dict[str, str]:
        return {BUILD_VARIABLE: json.dumps(self._asdict())}


def record(path: Path | str, event: str, **details: object) -> None:
    with open(path, "ab", buffering=0) as file:  # in one write, as processes share the file
        file.write(json.dumps({"event": event, "time": time.time(), **details}).encode() + b"\n")


def read_events(path: Path) -> list[dict[str, Any]]:
    """The last line may be half written."""
    return [json.loads(line) for line in path.read_bytes().split(b"\n")[:-1]] if path.exists() else []


def record_repairs(environ: Mapping[str, str], made: dict[str, list[str]]) -> None:
    if made and (journal := environ.get(REPAIRS_VARIABLE)):
        with open(journal, "a", encoding="utf-8") as file:
            file.write("".join(f"{name}\t{detail}\n" for name, details in made.items() for detail in details))


def read_repairs(path: Path) -> dict[str, list[str]]:
    """Each repair's id and details."""
    lines = path.read_text(encoding="utf-8").splitlines() if path.exists() else []
    rows = sorted({tuple(line.split("\t")) for line in lines})
    return {name: [detail for other, detail in rows if other == name] for name, _ in rows}
