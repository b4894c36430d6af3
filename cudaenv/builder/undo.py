"""Changing a user's files so that the change can be undone, by this process or, after a kill, by the next.

A change is a folder under `changes`, whose lock its process holds. It has backups, and a heartbeat that tells what
the user did after the kill from what the build did before it.
"""

import os
import shutil
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from cudaenv.base.files import children, remove, scratch_name, sha256_of
from cudaenv.store.entries import Store, read_document, write_document
from cudaenv.store.locks import locked

_HEARTBEAT, _UNDO = "heartbeat", "undo.json"
_BEAT_EVERY, _GRACE = 0.2, 0.7  # seconds. The build's processes outlive a killed cudaenv for a moment


class Change:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        document = read_document(folder / _UNDO) or {}
        self._backups: dict[str, str | None] = document.get("backups", {})  # None: the file was not there
        self._new_folders: list[str] = document.get("new_folders", [])

    def protect(self, paths: Iterable[Path], *, by_links: bool = False) -> None:
        """Call it before they change. `by_links` suits files that will be replaced, and never written to."""
        for path in (path for path in paths if str(path) not in self._backups):
            name = f"backup-{len(self._backups)}" if os.path.lexists(path) else None
            if name:
                copy_entry(path, self.folder / name, by_links)
            self._backups[str(path)] = name
            missing = (str(folder) for folder in path.parents if not os.path.lexists(folder))
            self._new_folders += [folder for folder in missing if folder not in self._new_folders]
        write_document(self.folder / _UNDO, {"backups": self._backups, "new_folders": self._new_folders})

    def backup_of(self, path: Path) -> Path | None:
        name = self._backups.get(str(path))
        return self.folder / name if name else None

    def has_files(self) -> bool:
        return bool(self._backups)

    def last_alive(self) -> float:
        heartbeat = self.folder / _HEARTBEAT
        return (heartbeat if heartbeat.exists() else self.folder).stat().st_mtime + _GRACE

    def is_overtaken(self) -> bool:
        """Whether someone has changed one of the files since this change's process died."""
        paths = filter(os.path.isfile, self._backups)
        return any(os.stat(path).st_mtime > self.last_alive() for path in paths)

    def undo(self) -> None:
        for path in sorted(map(Path, self._backups)):
            if backup := self.backup_of(path):
                put_back(backup, path)
            else:
                remove(path)
        for folder in sorted(map(Path, self._new_folders), reverse=True):
            remove(folder / "__pycache__")
            with suppress(OSError):  # something else is in it by now
                folder.rmdir()


@contextmanager
def change(store: Store) -> Iterator[Change]:
    """What it protects is put back if the block fails."""
    name = os.urandom(6).hex()
    folder, ended = store.changes / name, threading.Event()

    def beat() -> None:
        while not ended.wait(_BEAT_EVERY):
            with suppress(OSError):
                os.utime(folder / _HEARTBEAT)

    with locked(store, f"change-{name}", "changing files"):
        folder.mkdir(parents=True)
        (folder / _HEARTBEAT).touch()
        threading.Thread(target=beat, daemon=True).start()
        current = Change(folder)
        try:
            yield current
        except BaseException:
            current.undo()
            discard(folder)
            raise
        else:
            discard(folder)
        finally:
            ended.set()
    (store.locks / f"change-{name}.lock").unlink(missing_ok=True)


def discard(folder: Path) -> None:
    """The records go first, so that half of the backups can never be put back."""
    for path in children(folder):
        if path.suffix == ".json":
            path.unlink()
    remove(folder)


def put_back(backup: Path, path: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = scratch_name(path)
    copy_entry(backup, scratch, by_links=False)
    if os.path.isdir(scratch) or (os.path.isdir(path) and not os.path.islink(path)):
        remove(path)
    os.replace(scratch, path)


def keep_for_the_user(store: Store, source: Path, name: str) -> Path:
    """A copy that neither `prune` nor `implode` removes."""
    kept = store.backups / sha256_of(source)[:12] / name
    if not kept.exists():
        put_back(source, kept)
    return kept


def copy_entry(source: Path, target: Path, by_links: bool) -> None:
    """A file, a link or a tree, with its modes and times."""
    if source.is_dir() and not source.is_symlink():
        shutil.copytree(source, target, symlinks=True)
        return
    if by_links and not source.is_symlink():
        with suppress(OSError):  # on another disk
            os.link(source, target)
            return
    shutil.copy2(source, target, follow_symlinks=False)
