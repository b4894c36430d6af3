"""A copy of a target to build in, so that nothing stale is used and nothing of the user's is changed."""

import hashlib
import itertools
import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

from cudaenv.base.host import OS
from cudaenv.project.tree import WIDEST, is_build_output, listing

_LARGEST_COPIED = 4 * 2**20
_OUTPUT = (".o", ".obj", ".pyc", ".log")
_MODULES = (".so", ".pyd")


class Mirror:
    """`digest` covers all that the build can read in it."""

    def __init__(self, top: Path, folder: Path, place: Path) -> None:
        """`top` holds `folder` and whatever else its build names. `place` stands for it."""
        self.folder = place / folder.relative_to(top)
        self._hasher: Any = hashlib.sha256()
        self._copy(top, place, "")
        self.digest: str = self._hasher.hexdigest()

    def _copy(self, source: Path, target: Path, name: str) -> None:
        target.mkdir(parents=True)
        for entry in listing(source):
            path, copy, inner = Path(entry.path), target / entry.name, f"{name}/{entry.name}"
            if entry.name == ".git":  # for the version, and for the commit that a build may record
                self._link(path, copy, inner, _head(path))
            elif entry.is_symlink() and not path.is_file():
                with suppress(OSError):
                    self._link(path.resolve(), copy, inner, _stamp(path))
            elif entry.is_dir():
                self._copy_folder(path, copy, inner)
            elif not entry.is_file() or path.suffix in _OUTPUT or _is_built_module(path):
                continue
            elif entry.stat().st_size > _LARGEST_COPIED:
                self._link(path, copy, inner, _stamp(path))
            elif os.access(path, os.R_OK):
                shutil.copy(path, copy)
                self._hasher.update(ascii((inner, hashlib.sha256(copy.read_bytes()).hexdigest())).encode())

    def _copy_folder(self, path: Path, copy: Path, name: str) -> None:
        names = {entry.name for entry in listing(path)}
        is_environment = names & {"pyvenv.cfg", "conda-meta", "toolkits", "CMakeCache.txt"}
        if is_environment or is_build_output(path, names) or path.name == "__pycache__" or path.name.startswith("."):
            return
        if len(names) >= WIDEST or (
            len(names) > 200 and not any(n.endswith((".py", ".h", ".hpp", ".cu", ".cuh", ".cpp")) for n in names)
        ):
            self._link(path, copy, name, _stamp(path))  # a data set
        else:
            self._copy(path, copy, name)

    def _link(self, path: Path, copy: Path, name: str, stamp: object) -> None:
        self._hasher.update(ascii((name, stamp)).encode())
        if OS.HAS_LINKS:
            copy.symlink_to(path)
        elif path.is_file():
            shutil.copy(path, copy)


def _is_built_module(path: Path) -> bool:
    """A library that the project ships to link against has a name that starts with lib."""
    return path.suffix in _MODULES and not path.name.startswith("lib")


def _stamp(path: Path) -> object:
    """A linked folder may hold headers. One too large to look through is taken for data."""
    paths = [path, *itertools.islice(path.rglob("*.[hc]*"), 2000 if len(listing(path)) < 200 else 0)]
    return [(one.stat().st_size, one.stat().st_mtime_ns) for one in paths if one.exists()]


def _head(git: Path) -> object:
    names = [git, git / "HEAD", git / "packed-refs", *git.glob("refs/heads/*"), *git.glob("refs/tags/*")]
    return [hashlib.sha256(path.read_bytes()).hexdigest() for path in names if path.is_file()]
