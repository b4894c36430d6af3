"""Timing commands side by side, and printing a row."""

import os
import statistics
import subprocess
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple


class Command(NamedTuple):
    words: Sequence[str | Path]
    folder: Path
    environment: Mapping[str, str]

    def once(self) -> float:
        os.chdir(self.folder)
        words = [str(word) for word in self.words]
        quiet = [(os.POSIX_SPAWN_OPEN, stream, os.devnull, os.O_WRONLY, 0) for stream in (1, 2)]
        start = time.perf_counter()
        _, status = os.waitpid(os.posix_spawn(words[0], words, self.environment, file_actions=quiet), 0)
        seconds = time.perf_counter() - start
        if status:
            raise SystemExit(f"{words[:4]} failed in {self.folder}:\n{self.output()}")
        return seconds

    def output(self) -> str:
        done = subprocess.run(self.words, cwd=self.folder, env=self.environment, capture_output=True, text=True)
        return done.stdout + done.stderr


def medians(commands: Mapping[str, Command], rounds: int) -> dict[str, float]:
    """The commands take turns, so that a change in load meets them all. The first round is not counted."""
    times = [{name: command.once() for name, command in commands.items()} for _ in range(rounds + 1)][1:]
    return {name: statistics.median(row[name] for row in times) for name in commands}


def duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 1 else f"{seconds * 1000:.{2 if seconds < 0.01 else 0}f} ms"


def row(work: str, ours: float, peers: Mapping[str, tuple[float, float | None]]) -> None:
    """`peers` gives each peer's time and the highest ratio that meets the target."""
    times = ", ".join(f"{name} {duration(time)}" for name, (time, _) in peers.items()) or "absent"
    ratios = ", ".join(f"{ours / time:.{3 if ours < time / 10 else 2}f}" for time, _ in peers.values())
    limits = [(limit, ours <= limit * time) for time, limit in peers.values() if limit]
    targets = ", ".join(f"{limit:.3g}{'' if met else ' (missed)'}" for limit, met in limits)
    print(f"| {work} | {duration(ours)} | {times} | {ratios} | {targets} |", flush=True)
