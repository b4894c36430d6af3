"""Running a build's commands, with all their output in a file and a progress bar for the user."""

import re
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cudaenv.base.errors import CudaenvError
from cudaenv.base.reporter import Reporter
from cudaenv.base.text import redact

_STEP = re.compile(rb"\s*\[ *(\d+)(?:/(\d+)|%)\]")  # as ninja and CMake count


class BuildFailure(CudaenvError):
    def __init__(self, cause: str, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.cause = cause


class CommandFailure(Exception):
    """The log says why."""


class Log:
    def __init__(self, path: Path, reporter: Reporter, title: str) -> None:
        self.path, self._reporter, self._title = path, reporter, title
        self.restart()

    def restart(self) -> None:
        """So that an attempt that was given up cannot be taken for the cause."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(b"")

    def add(self, data: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(data)

    def run(self, command: list[str], environ: Mapping[str, str], folder: Path) -> None:
        self.add(f"$ {redact(' '.join(word[:200] for word in command))}\n".encode(errors="replace"))
        bar = self._reporter.bar(self._title, "file")
        options: dict[str, Any] = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        try:
            with (
                self.path.open("ab", buffering=0) as file,
                subprocess.Popen(command, env=environ, cwd=folder, **options) as process,
            ):
                for line in process.stdout or ():
                    file.write(line)
                    if bar is not None and (step := _STEP.match(line)):
                        bar.total = int(step[2] or 100)
                        bar.update(int(step[1]) - bar.n)
        except FileNotFoundError:
            raise BuildFailure("not-toolchain", f"{command[0]}: command not found", f"install {command[0]}") from None
        finally:
            if bar is not None:
                bar.close()
        if process.returncode:
            raise CommandFailure
