"""Which request governs a directory. shims/select.sh answers the ordinary cases of the same rules."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.base.reporter import Reporter
from cudaenv.selection import pin
from cudaenv.selection.pin import PIN_NAME, SYSTEM, Request

# Where pip, uv, build, setuptools, scikit-build-core and torch's load() compile, away from the project.
BUILD_DIRECTORIES = (
    "*/pip-install-*",
    "*/pip-req-build-*",
    "*/pip-wheel-*",
    "*/pip-download-*",
    "*/pip-build-*",
    "*/sdists-v[0-9]*/*",
    "*/builds-v[0-9]*/*",
    "*/git-v[0-9]*/checkouts/*",
    "*/build-via-sdist-*",
    "*/tmp*.build-temp*",
    f"*/tmp{'[a-z0-9_]' * 8}/build",
    f"*/tmp{'[a-z0-9_]' * 8}/build/*",
    "*/.cache/torch_extensions/*",
    "/tmp/torch_extensions/*",
    "*/torch_extensions/py3[0-9]*_c[pu]*/*",
)
MAX_ANCESTORS = 24
COMMAND_LINE = "the command line"
IGNORED_BECAUSE = "another user owns it, in a folder that anyone can write to"
# Where CMake and Meson write down the sources of a build directory.
_SOURCE_RECORDS = {
    "cmake_install.cmake": "# Install script for directory: (.*)",
    "CMakeCache.txt": "(?m)^CMAKE_HOME_DIRECTORY:[^=]*=(.*)",
    "meson-info/meson-info.json": '"source": "([^"]*)"',
}


class Selection(NamedTuple):
    request: Request
    scope: Literal["shell", "local", "global", "default"]
    origin: str | None  # the variable or the file
    where: str  # the same, with the line of the version
    directory: Path | None  # where the search for the project began
    ignored: Path | None = None  # a pin that was passed over because of its owner

    def mention_ignored(self, reporter: Reporter) -> None:
        if self.ignored:
            reporter.warn(f"{self.ignored} is ignored: {IGNORED_BECAUSE}")

    @property
    def sets_plain_gcc(self) -> bool:
        """A global choice leaves plain gcc alone, unless it names one."""
        return self.scope != "global" or self.request.gcc is not None


def select(context: Context, word: str | None = None) -> Selection:
    """`word` is a version given on the command line, which comes before everything else."""
    settings, starts = context.settings, starting_directories(context)
    start = starts[0] if starts else None
    if word is not None:
        return Selection(pin.parse_word(word, COMMAND_LINE), "shell", None, COMMAND_LINE, start)
    if word := context.environ.get("CUDAENV_VERSION"):
        return Selection(pin.parse_word(word, "CUDAENV_VERSION"), "shell", "CUDAENV_VERSION", "CUDAENV_VERSION", start)
    if not starts:
        raise CudaenvError("the working directory no longer exists", "cd to one that does")
    ignored = next((path for path in _pins(starts[0]) if OS.is_planted(path)), None)
    for directory in starts:
        if path := find_pin(directory):
            request, where = pin.read(path)
            nearer = ignored if ignored and len(ignored.parts) > len(path.parts) else None
            return Selection(request, "local", str(path), where, start, nearer)
    if os.path.isfile(settings.global_file):
        request, where = pin.read(settings.global_file)
        return Selection(request, "global", str(settings.global_file), where, start, ignored)
    return Selection(Request(SYSTEM), "default", None, "the default", start, ignored)


def find_pin(directory: Path) -> Path | None:
    return next((path for path in _pins(directory) if not OS.is_planted(path)), None)


def _pins(directory: Path) -> Iterator[Path]:
    for height, folder in enumerate((directory, *directory.parents)):
        path = folder / PIN_NAME
        if not os.path.isdir(folder):  # a parent is closed to us, but the way up from here may be open
            path = Path(*[".."] * height, PIN_NAME)
        if os.path.isfile(path):
            yield path


def starting_directories(context: Context) -> list[Path]:
    """The working directory; ahead of it, if that is a build tool's, the project that is being built."""
    here = context.start
    if here is None:
        return []
    is_torchs = os.path.isfile(here / "lock") and os.path.isfile(here / "build.ninja")
    if is_torchs or is_build_directory(here):
        outside = (folder for folder in _ancestor_directories() if folder != here and not is_build_directory(folder))
        if origin := next(outside, None):
            return [origin, here]
    sources = _sources_of_build_tree(here)
    return [sources, here] if sources and find_pin(sources) else [here]


def is_build_directory(directory: Path) -> bool:
    return any(fnmatchcase(directory.as_posix(), pattern) for pattern in BUILD_DIRECTORIES)


def _ancestor_directories() -> Iterator[Path]:
    """Up to a terminal's shell: where the terminal was started says nothing."""
    process = str(os.getppid())
    for _ in range(MAX_ANCESTORS):
        try:
            yield Path(os.readlink(f"/proc/{process}/cwd"))
            fields = Path(f"/proc/{process}/stat").read_text(errors="replace").rpartition(")")[2].split()
        except OSError:
            return
        if fields[3] == process:
            return
        process = fields[1]


def _sources_of_build_tree(directory: Path) -> Path | None:
    outermost = None
    for folder in (directory, *directory.parents):
        if os.path.isfile(folder / PIN_NAME):
            break
        if os.path.isdir(folder / "CMakeFiles") or os.path.isdir(folder / "meson-private"):
            outermost = folder
    for name, pattern in _SOURCE_RECORDS.items():
        if outermost and os.access(outermost / name, os.R_OK):
            found = re.search(pattern, os.fsdecode((outermost / name).read_bytes()))
            if found:
                return Path(found.group(1).rstrip("\r"))
    return None
