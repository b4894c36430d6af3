"""The files of a project, without its environments, its build output and its data sets."""

import os
from collections.abc import Iterator
from pathlib import Path

_SKIPPED = {"node_modules", "site-packages", "__pycache__", "CMakeFiles"}
_NOT_THE_PROJECTS = {"pyvenv.cfg", "conda-meta", "toolkits", "CMakeCache.txt"}
WIDEST = 5000  # entries of one folder
MOST_FILES = 100_000


def listing(folder: Path) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return sorted((entry for entry, _ in zip(entries, range(WIDEST), strict=False)), key=lambda e: e.name)
    except OSError:
        return []


def is_build_output(folder: Path, names: set[str]) -> bool:
    made = any(name.startswith(("lib.", "temp.", "bdist.")) or name.endswith((".o", ".whl", ".egg")) for name in names)
    return folder.name.endswith(".egg-info") or (
        folder.name in ("build", "dist", "_skbuild") and (made or names <= {"lib"})
    )


def source_files(root: Path, depth: int = 99) -> Iterator[Path]:
    """Breadth first. Links to folders are not followed."""
    folders, count = [(root, 0)], 0
    for folder, level in folders:
        entries = listing(folder)
        names = {entry.name for entry in entries}
        if level and (names & _NOT_THE_PROJECTS or is_build_output(folder, names)):
            continue
        for entry in entries:
            if entry.is_dir(follow_symlinks=False):
                if level < depth and entry.name not in _SKIPPED and not entry.name.startswith("."):
                    folders.append((Path(entry.path), level + 1))
            elif (count := count + 1) > MOST_FILES:
                return
            elif os.path.isfile(entry.path):
                yield Path(entry.path)
