"""Putting back the tracked files that a project's own script rewrites, uncommitted edits included.

The user may edit a file during a long build. A change that is made while the script only waits for compilers is
theirs, and stays. Any other is undone, and what it displaced is kept.
"""

import math
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.files import children, write_atomically
from cudaenv.builder.undo import Change, change, copy_entry, keep_for_the_user, put_back
from cudaenv.compiler.journal import read_events
from cudaenv.store.entries import Store, read_document, write_document

_RECORD = "checkout.json"
_COMPILED = (".so", ".pyd", ".o", ".obj", ".a", ".cubin", ".ptx", ".fatbin")  # what a build is meant to replace
_SUBMODULE, _LINK = "160000", "120000"
_CLOCK_TICK = 0.02  # seconds by which a file's time may lag


class _Tracked(NamedTuple):
    repository: str
    blob: str | None  # None: git does not have what the file holds, so there is a backup
    stamp: list[int]


@contextmanager
def guarding(store: Store, folders: list[Path]) -> Iterator[Path]:
    """Gives the folder for the journals of the builds that run in these folders."""
    with change(store) as current:
        tracked: dict[str, _Tracked] = {}
        for top in {_git(store, folder, "rev-parse", "--show-toplevel").removesuffix(b"\n") for folder in folders}:
            tracked |= _tracked_files(store, _outermost(store, Path(os.fsdecode(top)))) if top else {}
        for number, (path, file) in enumerate(tracked.items()):
            if file.blob is None:
                copy_entry(Path(path), current.folder / f"edited-{number}", by_links=False)
        write_document(current.folder / _RECORD, {"files": tracked})
        (current.folder / "journals").mkdir()
        try:
            yield current.folder / "journals"
        finally:
            restore_tracked_files(store, current, math.inf)


def restore_tracked_files(store: Store, current: Change, end: float) -> None:
    """`end` is when the builds stopped, if their journals do not say."""
    files = (read_document(current.folder / _RECORD) or {}).get("files", {})
    periods = [period for path in children(current.folder / "journals") for period in _script_periods(path, end)]
    for number, (name, row) in enumerate(files.items()):
        path, file = Path(name), _Tracked(*row)
        if _stamp(path) == file.stamp:
            continue
        changed = next(one for one in (path, *path.parents) if os.path.lexists(one)).lstat().st_ctime
        if path.exists() and path.suffix in _COMPILED:
            continue
        if any(start - _CLOCK_TICK <= changed <= stop for start, stop in periods) or (periods and not path.exists()):
            _restore(store, path, file, current.folder / f"edited-{number}")


def _restore(store: Store, path: Path, file: _Tracked, backup: Path) -> None:
    if file.blob:
        name = path.relative_to(file.repository).as_posix()
        command = ["git", "-C", file.repository, "cat-file", "--filters", f"--path={name}", file.blob]
        done = subprocess.run(command, env=store.context.environ, capture_output=True)
        if done.returncode:
            store.reporter.warn(f"the build changed {path}, and git no longer has what it held")
            return
        write_atomically(backup, done.stdout, mode=file.stamp[2] & 0o7777)
        os.utime(backup, ns=(file.stamp[1], file.stamp[1]))
    if path.is_file() and path.read_bytes() != backup.read_bytes():
        kept = keep_for_the_user(store, path, path.name)
        store.reporter.note(f"the build changed {path}, which is put back; its version is {kept}")
    put_back(backup, path)


def _script_periods(journal: Path, end: float) -> Iterator[tuple[float, float]]:
    """When the project's own code ran, and none of its compilers did."""
    start, compilers = None, set()
    for event in read_events(journal):
        if event["event"] == "call":
            compilers.add(event["process"])
        elif event["event"] in ("compiled", "reused"):
            compilers.discard(event["process"])
        if start is not None and event["event"] in ("call", "ended"):
            yield start, event["time"]
            start = None
        elif event["event"] in ("started", "compiled", "reused") and not compilers and start is None:
            start = event["time"]
    if start is not None:
        yield start, end


def _tracked_files(store: Store, repository: Path) -> dict[str, _Tracked]:
    """With those of its submodules."""
    edited = set(_git(store, repository, "ls-files", "-z", "--modified").split(b"\0"))
    found: dict[str, _Tracked] = {}
    for row in _git(store, repository, "ls-files", "-z", "-v", "--stage").split(b"\0")[:-1]:
        details, _, name = row.partition(b"\t")
        tag, mode, blob, _ = details.decode().split()
        path = repository / os.fsdecode(name)
        if mode == _SUBMODULE:
            found |= _tracked_files(store, path) if os.path.exists(path / ".git") else {}
        elif mode != _LINK and os.path.isfile(path) and not os.path.islink(path):
            is_in_git = tag == "H" and name not in edited  # other tags are of files that git was told not to look at
            found[str(path)] = _Tracked(str(repository), blob if is_in_git else None, _stamp(path))
    return found


def _outermost(store: Store, repository: Path) -> Path:
    above = _git(store, repository, "rev-parse", "--show-superproject-working-tree").removesuffix(b"\n")
    return _outermost(store, Path(os.fsdecode(above))) if above else repository


def _stamp(path: Path) -> list[int]:
    try:
        status = path.lstat()
    except OSError:
        return []
    return [status.st_size, status.st_mtime_ns, status.st_mode]


def _git(store: Store, folder: Path, *arguments: str) -> bytes:
    """Nothing outside a repository, or with no git."""
    try:
        done = subprocess.run(["git", "-C", folder, *arguments], env=store.context.environ, capture_output=True)
    except OSError:
        return b""
    return b"" if done.returncode else done.stdout
