"""Work done side by side, which stops together."""

import contextlib
import queue
import signal
import threading
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from cudaenv.base.errors import Terminated

T = TypeVar("T")
_context = threading.local()


class CancelledError(Exception):
    """Raised inside a task once one beside it has failed."""


def raise_on_termination() -> None:
    """From now on TERM and HUP unwind the stack, unless they are ignored, as under nohup."""

    def stop(number: int, _frame: object) -> None:
        raise Terminated(number)

    for name in ("SIGTERM", "SIGHUP"):
        if hasattr(signal, name) and signal.getsignal(getattr(signal, name)) != signal.SIG_IGN:
            signal.signal(getattr(signal, name), stop)


def check_cancelled() -> None:
    if any(event.is_set() for event in getattr(_context, "events", ())):
        raise CancelledError


def run_all(jobs: Sequence[Callable[[], T]], workers: int = 4, *, awaits_clean_up: bool = False) -> list[T]:
    """Start the jobs in order and give their results in order, or raise the first failure.

    With `awaits_clean_up`, a signal is passed on only once every job has seen it and ended.
    """
    pending = queue.SimpleQueue[int]()
    for number in range(len(jobs)):
        pending.put(number)
    cancelled = threading.Event()
    events = (*getattr(_context, "events", ()), cancelled)
    results: dict[int, T] = {}
    failures: list[BaseException] = []

    running: set[int] = set()

    def work() -> None:
        _context.events = events
        while not cancelled.is_set():
            try:
                number = pending.get_nowait()
            except queue.Empty:
                return
            running.add(number)
            try:
                results[number] = jobs[number]()
            except BaseException as error:
                failures.append(error)
                cancelled.set()
            finally:
                running.remove(number)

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
        while awaits_clean_up and running:  # an interrupted join takes its thread for ended
            with contextlib.suppress(KeyboardInterrupt, Terminated):
                time.sleep(0.02)
        raise
    if failures:
        raise failures[0]
    return [results[number] for number in range(len(jobs))]
