"""Locks that a killed process cannot leave stuck."""

import errno
import os
import warnings
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from cudaenv.base import tasks
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children
from cudaenv.store.entries import Store

warnings.filterwarnings("ignore", "flock not supported")  # filelock then uses a file that names its holder
_installs: Counter[Path] = Counter()  # that this process holds, by store
_held: Counter[str] = Counter()  # by this process, whose threads wait for each other without a word
_PATIENCE = 0.5  # seconds of waiting that pass without a word


@contextmanager
def locked(store: Store, name: str, purpose: str) -> Iterator[None]:
    """`purpose` ends the sentence "waiting for another cudaenv that is ..."."""
    store.locks.mkdir(parents=True, exist_ok=True)
    lock = FileLock(store.locks / f"{name}.lock", thread_local=False)
    announced = False
    while True:
        try:
            lock.acquire(timeout=_PATIENCE, poll_interval=0.02)
            break
        except Timeout:
            tasks.check_cancelled()
            if not (announced or _held[lock.lock_file]):
                store.reporter.note(f"waiting for another cudaenv that is {purpose}")
                announced = True
        except (OSError, NotImplementedError) as error:
            if isinstance(error, OSError) and error.errno not in (errno.ENOLCK, errno.ENOTSUP, errno.ENOSYS):
                raise
            raise CudaenvError(
                f"the file system of {store.locks} cannot lock files",
                "set CUDAENV_ROOT to another disk, or make that folder a link to one on a local disk",
            ) from None
    _held.update([lock.lock_file])
    try:
        yield
    finally:
        _held.subtract([lock.lock_file])
        lock.release()


def is_held(store: Store, name: str) -> bool:
    lock = FileLock(store.locks / f"{name}.lock", thread_local=False)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        return True
    lock.release()
    return False


def may_lock(store: Store) -> bool:
    """False in a read-only root, or another user's."""
    existing = (path for path in (store.locks / "gate.lock", store.locks, store.settings.cache) if os.path.exists(path))
    return all(os.access(path, os.W_OK) for path in existing)


@contextmanager
def installing(store: Store) -> Iterator[None]:
    """Held by each of any number of installs, so that nothing is removed beneath them."""
    if _installs[store.locks]:  # `prune` may be at the gate by now, waiting for this very process
        yield
        return
    name = f"active-{os.urandom(6).hex()}"
    with ExitStack() as stack:
        stack.callback((store.locks / f"{name}.lock").unlink, missing_ok=True)
        with locked(store, "gate", "removing files"):
            stack.enter_context(locked(store, name, "installing"))
        _installs.update([store.locks])
        stack.callback(_installs.subtract, [store.locks])
        yield


@contextmanager
def removing(store: Store) -> Iterator[None]:
    """Wait for running installs to end, and hold new ones back."""
    with locked(store, "gate", "removing files"):
        for path in children(store.locks):
            if path.name.startswith("active-") and path.suffix == ".lock":
                with locked(store, path.stem, "installing"):
                    pass
                path.unlink(missing_ok=True)
        yield
