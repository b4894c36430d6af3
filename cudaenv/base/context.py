"""All that a command knows of the process that runs it."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError
from cudaenv.base.reporter import Reporter
from cudaenv.base.settings import Settings


class Context(NamedTuple):
    environ: Mapping[str, str]
    start: Path | None  # the working directory; None if it has been deleted
    settings: Settings
    reporter: Reporter

    @classmethod
    def of_process(cls, folders: list[str] | None = None) -> "Context":
        """The one place that reads the process's own state. `folders` are those that a shim was written with."""
        environ = dict(os.environ)
        try:
            start = Path(os.getcwd())
        except OSError:
            start = None
        settings = Settings(environ, *map(Path, folders)) if folders else Settings.load(environ)
        return cls(environ, start, settings, Reporter(sys.stderr))

    @property
    def directory(self) -> Path:
        if self.start is None:
            raise CudaenvError("the working directory no longer exists", "cd to one that does")
        return self.start

    @property
    def home(self) -> Path | None:
        named = self.environ.get("HOME") or self.environ.get("USERPROFILE")
        return Path(named) if named else None

    def search_path(self, name: str = "PATH") -> list[str]:
        """The folders that a variable such as PATH lists."""
        return [folder for folder in self.environ.get(name, "").split(os.pathsep) if folder]

    def output_of(self, *command: str | Path, timeout: int = 30) -> str:
        """What a program prints; nothing if it cannot be run."""
        import subprocess

        try:
            done = subprocess.run(
                command, env=self.environ, capture_output=True, stdin=subprocess.DEVNULL, timeout=timeout, check=False
            )
        except (OSError, subprocess.TimeoutExpired):
            return ""
        return done.stdout.decode("utf-8", "replace") if done.returncode == 0 else ""
