"""Progress and advice, on their way to the user. Results are return values, which the command line prints."""

from typing import Any, TextIO

from cudaenv.base.errors import CudaenvError
from cudaenv.base.text import redact


class Reporter:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._tqdm: Any = None  # loaded with the first bar

    def note(self, text: str) -> None:
        if self._tqdm:
            self._tqdm.write(redact(text), file=self._stream)  # above the bars
        else:
            self._stream.write(f"{redact(text)}\n")  # in one write, as threads share the stream
            self._stream.flush()

    def warn(self, text: str) -> None:
        self.note(f"warning: {text}")

    def error(self, error: CudaenvError) -> None:
        self.note(f"cudaenv: {error}" + (f"\nhint: {error.hint}" if error.hint else ""))

    def bar(self, title: str, unit: str) -> Any:
        """A tqdm bar, or None where there is no terminal to draw it on."""
        if not self._stream.isatty():
            return None
        import threading

        from tqdm import tqdm

        if not self._tqdm:
            tqdm.set_lock(threading.RLock())  # its own would be one between processes, which needs /dev/shm
            self._tqdm = tqdm
        return tqdm(desc=title, unit=unit, unit_scale=unit == "B", leave=False, delay=0.3, file=self._stream)
