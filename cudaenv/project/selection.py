"""Which request governs a directory. shims/select.sh answers the ordinary cases of the same rules."""

import os
from collections.abc import Iterator
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Literal, NamedTuple

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.project import pin
from cudaenv.project.pin import PIN_NAME, SYSTEM, Request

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
    "*/tmp????????/build*",
    "*/torch_extensions/*",
)
MAX_ANCESTORS = 24
COMMAND_LINE = "the command line"


class Selection(NamedTuple):
    request: Request
    scope: Literal["shell", "local", "global", "default"]
    origin: str | None  # the variable or the file
    where: str  # the same, with the line of the version
    directory: Path | None  # where the search for the project began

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
    for directory in starts:
        if path := find_pin(directory):
            request, where = pin.read(path)
            return Selection(request, "local", str(path), where, start)
    if os.path.isfile(settings.global_file):
        request, where = pin.read(settings.global_file)
        return Selection(request, "global", str(settings.global_file), where, start)
    return Selection(Request(SYSTEM), "default", None, "the default", start)


def find_pin(directory: Path) -> Path | None:
    for height, folder in enumerate((directory, *directory.parents)):
        path = folder / PIN_NAME
        if not os.path.isdir(folder):  # a parent is closed to us, but the way up from here may be open
            path = Path(*[".."] * height, PIN_NAME)
        if os.path.isfile(path) and not OS.is_planted(path):
            return path
    return None


def starting_directories(context: Context) -> list[Path]:
    """The working directory; ahead of it, if that is a build tool's, the one that the build was started from."""
    here = context.start
    if here is None:
        return []
    if not _is_build_directory(here):
        return [here]
    origin = next((folder for folder in _ancestor_directories() if not _is_build_directory(folder)), None)
    return [origin, here] if origin else [here]


def _is_build_directory(directory: Path) -> bool:
    return any(fnmatchcase(directory.as_posix(), pattern) for pattern in BUILD_DIRECTORIES)


def _ancestor_directories() -> Iterator[Path]:
    process = str(os.getppid())
    for _ in range(MAX_ANCESTORS):
        try:
            yield Path(os.readlink(f"/proc/{process}/cwd"))
            process = Path(f"/proc/{process}/stat").read_text(errors="replace").rpartition(")")[2].split()[1]
        except OSError:
            return
