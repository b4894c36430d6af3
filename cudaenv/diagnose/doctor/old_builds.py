"""Build output of other CUDAs that lies in the project."""

import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from cudaenv.base.files import read_text
from cudaenv.base.reporter import Reporter
from cudaenv.base.versions import major, minor
from cudaenv.diagnose.doctor.finding import Finding, Situation
from cudaenv.machine.binaries import built_by
from cudaenv.selection.select import find_pin

_SKIPPED = {".git", "node_modules", "site-packages", "__pycache__", "conda-meta"}
_BINARIES = (".o", ".obj", ".so", ".a", ".pyd")
_COFF = (b"\x64\x86", b"\x4c\x01", b"\0\0\xff\xff")  # x64, x86, and what /GL and /bigobj write
_SECONDS = 1.5  # a project may hold a data set of a million files
_SHOWN = 8


def check(situation: Situation) -> Iterator[Finding]:
    pin = find_pin(situation.directory)
    root = pin.parent if pin else situation.directory
    wanted = (situation.torch and situation.torch.cuda) or situation.cuda
    stale: dict[str, list[str]] = {}
    for path in walk(root):
        name = str(path.relative_to(root))
        try:
            release = _release_of(path) if wanted else None
            if release and wanted and release not in (major(wanted), minor(wanted)):
                stale.setdefault(release, []).append(name)
        except (OSError, ValueError):
            continue
    for release, names in stale.items():
        listed = ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")
        message = f"built by CUDA {release}, not {minor(str(wanted))}: {listed}"
        mild = major(release) == major(str(wanted))
        yield Finding("stale-cuda-build", "warning" if mild else "error", message, "delete these and build again")


def warn_of_old_builds(reporter: Reporter, root: Path) -> None:
    """make, ninja and setuptools judge by dates, and CMake keeps the compiler that it first found."""
    if found := next((path for path in walk(root, 0.2) if path.name == "CMakeCache.txt" or _is_object(path)), None):
        reporter.warn(
            f"{found.relative_to(root)} is from an earlier build, which will not notice that the version has changed; "
            "delete the build's output before you build again"
        )


def _is_object(path: Path) -> bool:
    """A mesh is also called .obj, and is text."""
    if path.suffix != ".obj":
        return path.suffix == ".o"
    try:
        with path.open("rb") as file:
            return file.read(4).startswith(_COFF)
    except OSError:
        return False


def walk(root: Path, seconds: float = _SECONDS) -> Iterator[Path]:
    """Breadth first, without Python environments, and for a limited time."""
    deadline, folders = time.monotonic() + seconds, [str(root)]
    for folder in folders:
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry for entry, _ in zip(listing, range(5000), strict=False)), key=lambda e: e.name)
        except OSError:
            continue
        if folder != str(root) and {"pyvenv.cfg", "conda-meta", "toolkits"} & {entry.name for entry in entries}:
            continue
        for entry in entries:
            if time.monotonic() > deadline:
                return
            if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED and not entry.name.startswith("."):
                folders.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                yield Path(entry.path)


def _release_of(path: Path) -> str | None:
    if path.name == "CMakeCUDACompiler.cmake":
        found = re.search(r'CMAKE_CUDA_COMPILER_VERSION "(\d+\.\d+)', read_text(path))
        return found and found.group(1)
    if path.name == "CMakeCache.txt":
        pattern = r"(?m)^(?:CUDA_VERSION:STRING=|CMAKE_CUDA_COMPILER:\w+=.*(?:cuda-|toolchains/|/v))(\d+\.\d+)"
        found = re.search(pattern, read_text(path))
        return found and found.group(1)
    if path.suffix not in _BINARIES or not 0 < path.stat().st_size < 2**29:
        return None
    return built_by(path)
