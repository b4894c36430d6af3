"""Running long commands with all their output in a file."""

import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import IO

from cudaenv.base import tasks
from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.base.text import redact

_POLL = 0.05  # seconds


class Log:
    def __init__(self, path: Path) -> None:
        self.path, self.last_line = path, ""
        self.restart()

    def restart(self) -> None:
        """So that an attempt that was given up cannot be taken for the cause."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.path.write_bytes(b"")

    def add(self, data: bytes) -> None:
        with self.path.open("ab") as file:
            file.write(redact(data.decode("latin-1")).encode("latin-1"))

    def run(
        self, command: list[str], environ: Mapping[str, str], folder: Path, watch: Callable[[], None] | None = None
    ) -> bool:
        """Says whether it ended well. `watch` is called now and then. A signal or a cancellation ends all of it."""
        self.add(f"$ {shlex.join(redact(word)[:200] for word in command)}\n".encode(errors="replace"))
        options = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        try:
            with OS.process_tree(command, env=environ, cwd=folder, **options) as process:
                reader = threading.Thread(target=self._copy, args=(process.stdout,), daemon=True)
                reader.start()
                while process.poll() is None:
                    time.sleep(_POLL)
                    tasks.check_cancelled()
                    if watch:
                        watch()
                reader.join(5)  # a server that the build started may keep the pipe open
        except FileNotFoundError as error:
            if error.filename not in (None, command[0]):
                raise
            raise CudaenvError(f"{command[0]}: command not found", f"install {command[0]}") from None
        return process.returncode == 0

    def _copy(self, stream: IO[bytes]) -> None:
        with stream:
            for line in stream:
                self.add(line)
                self.last_line = redact(line.decode(errors="replace")).strip() or self.last_line
