"""How `explain` grows with a log that repeats itself."""

from pathlib import Path

from benchmarks.calls import CUDAENV
from benchmarks.measure import Command, medians, row

UNITS = {"progress bars": "\r 42%|████▏     | 42/100 [00:01<00:01]", "errors on one line": "error: /a "}


def run(scratch: Path) -> None:
    for name, unit in UNITS.items():
        commands = {}
        for size in (10**5, 10**6):
            (scratch / str(size)).write_text(unit * (size // len(unit.encode())), encoding="utf-8")
            commands[str(size)] = Command([CUDAENV, "explain", str(size)], scratch, {"HOME": str(scratch)})
        small, large = medians(commands, 3).values()
        row(f"`explain`, 1 MB of {name}", large, {"100 kB": (small, 10)})
