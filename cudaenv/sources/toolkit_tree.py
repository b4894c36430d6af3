"""The one shape that every source's toolkit is given: bin, include, lib64 with its stubs, nvvm."""

import json
import re
from pathlib import Path

from cudaenv.base.files import children, write_atomically
from cudaenv.base.host import OS

LICENCE = "LICENSE"
_TOP_LEVEL = ("bin", "include", "lib64", "lib", "nvvm", "compute-sanitizer", "version.txt", "version.json", LICENCE)
_EXTRAS = ("extras/CUPTI/", "extras/Debugger/", "extras/visual_studio_integration/")

# For packages whose own profile describes their distribution's layout. Every path is relative to nvcc.
_PROFILE = """\
TOP = $(_HERE_)/..
CICC_PATH = $(TOP)/nvvm/bin
NVVMIR_LIBRARY_DIR = $(TOP)/nvvm/libdevice
PATH += $(TOP)/nvvm/bin:$(_HERE_):
INCLUDES += "-I$(TOP)/include" $(_SPACE_)
LIBRARIES =+ $(_SPACE_) "-L$(TOP)/lib64/stubs" "-L$(TOP)/lib64"
"""
_CCCL_PROFILE = 'SYSTEM_INCLUDES += "-isystem" "$(TOP)/include/cccl" $(_SPACE_)\n'


def place(name: str) -> str | None:
    """Where a path of NVIDIA's own layout goes."""
    name = re.sub(r"^targets/[^/]+/", "", name)
    if OS.LIBRARY_FOLDER == "lib64":
        name = re.sub(r"^lib(?=/|$)", "lib64", name)
    elif re.fullmatch(r"lib/[^/]+\.lib", name):
        name = name.replace("lib/", "lib/x64/", 1)
    if name in ("EULA.txt", "doc/EULA.txt", "LICENSE.txt"):
        return LICENCE
    return name if name.partition("/")[0] in _TOP_LEVEL or name.startswith(_EXTRAS) else None


def write_profile(home: Path) -> None:
    if OS.USES_GCC:
        write_atomically(home / "bin/nvcc.profile", _PROFILE + _CCCL_PROFILE * (home / "include/cccl").is_dir())


def write_version_files(home: Path, release: str, nvcc: str) -> None:
    """Scripts look for the one or the other, by their age."""
    if not (home / "version.txt").exists():
        write_atomically(home / "version.txt", f"CUDA Version {nvcc}\n")
    if not (home / "version.json").exists():
        write_atomically(home / "version.json", json.dumps({"cuda": {"name": "CUDA SDK", "version": release}}) + "\n")


def link_libraries(home: Path) -> None:
    """`lib`, and libfoo.so for each libfoo.so.N, whose link may have come in a package that was unpacked earlier."""
    if not OS.HAS_LINKS or not (home / "lib64").is_dir():
        return
    links = {home / "lib": "lib64"}
    own_nvvm = [] if (home / "nvvm").is_symlink() else children(home / "nvvm/lib64")
    for path in [*children(home / "lib64"), *own_nvvm]:
        if found := re.fullmatch(r"(lib.+\.so)(\.[0-9]+)+", path.name):
            links.setdefault(path.with_name(found.group(1)), path.name)
    for path, target in links.items():
        if not path.is_symlink() and not path.exists():
            path.symlink_to(target)
