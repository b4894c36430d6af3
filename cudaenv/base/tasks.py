"""Work done side by side, which stops together."""

import queue
import threading
from collections.abc import Callable, Sequence
from typing import TypeVar

T = TypeVar("T")
_context = threading.local()


class CancelledError(Exception):
    """Raised inside a task once one beside it has failed."""


def check_cancelled() -> None:
    if any(event.is_set() for event in getattr(_context, "events", ())):
        raise CancelledError


def run_all(jobs: Sequence[Callable[[], T]], workers: int = 4) -> list[T]:
    """Start the jobs in order and give their results in order, or raise the first failure."""
    pending = queue.SimpleQueue[int]()
    for number in range(len(jobs)):
        pending.put(number)
    cancelled = threading.Event()
    events = (*getattr(_context, "events", ()), cancelled)
    results: dict[int, T] = {}
    failures: list[BaseException] = []

    def work() -> None:
        _context.events = events
        while not cancelled.is_set():
            try:
                number = pending.get_nowait()
            except queue.Empty:
                return
            try:
                results[number] = jobs[number]()
            except BaseException as error:
                failures.append(error)
                cancelled.set()

    # Daemon threads, so that Ctrl-C need not wait for a stalled server.
    threads = [threading.Thread(target=work, daemon=True) for _ in range(min(workers, len(jobs)))]
    try:
        for thread in threads:
            thread.start()
        for thread in threads:
            while thread.is_alive():
                thread.join(0.2)  # on Windows an endless wait would not see Ctrl-C
    except BaseException:
        cancelled.set()
        raise
    if failures:
        raise failures[0]
    return [results[number] for number in range(len(jobs))]
