"""Joining the pieces in shims/ into scripts, with their values on top."""

import functools

from cudaenv.base import quoting
from cudaenv.base.files import shipped
from cudaenv.base.host import OS
from cudaenv.base.settings import Settings
from cudaenv.catalog import facts
from cudaenv.machine.programs import LAUNCHERS
from cudaenv.selection.select import BUILD_DIRECTORIES, MAX_ANCESTORS
from cudaenv.toolchain.resolve import GCC_TOOLS

# A caller's bash can hand its options on through SHELLOPTS.
_START = "#!/bin/sh\n# Written by cudaenv, which will write it again.\nset +aefu\nIFS=' '\n"
WRAPPER_MARK = ".cudaenv-wrappers"  # marks a folder that the search for the next program must skip
# The pieces that are read only when a command line calls for them, by shims and by wrappers.
COMMON_PIECES = ("next.sh", "response.sh", "redirect.sh", "compiler.sh", "compiler_cache.sh", "run.sh")


def multiarch() -> str:
    return f"{OS.processor()}-linux-gnu"


def gcc_names() -> list[str]:
    """Builds call the compiler by the name that their Python was configured with."""
    vendors = ("linux-gnu", "pc-linux-gnu", "redhat-linux", "conda-linux-gnu")
    return [*GCC_TOOLS, *(f"{OS.processor()}-{vendor}-{tool}" for vendor in vendors for tool in GCC_TOOLS)]


@functools.cache
def piece(name: str) -> str:
    text = shipped("shims", name)
    text = text.replace("@BUILD_DIRECTORIES@", " | ".join(BUILD_DIRECTORIES))
    text = text.replace("@MAX_ANCESTORS@", str(MAX_ANCESTORS)).replace("@LAUNCHERS@", " | ".join(LAUNCHERS))
    text = text.replace("@UV_SHARED@", " ".join(facts.load("packages")["uv_download_folders"]))
    if name.endswith(".h"):
        return text
    return "".join(line for line in text.splitlines(keepends=True) if line.strip()[:1] not in ("", "#"))


def values(**named: object) -> str:
    return "".join(f"_ce_{name}={quoting.sh(value or '')}\n" for name, value in named.items())


def selection_values(settings: Settings) -> str:
    return values(shims=settings.shim_home, cache=settings.cache, cr="\r", **{"global": settings.global_file})


def script(header: str, *pieces: str) -> str:
    return _START + header + "".join(map(piece, pieces))
