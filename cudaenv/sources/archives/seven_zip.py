"""NVIDIA's local installer for Windows, unpacked by 7-Zip and never run. Experimental."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from pathlib import Path

from cudaenv.base import output
from cudaenv.base.errors import ArchiveError, CudaenvError
from cudaenv.sources import toolkit_tree
from cudaenv.sources.archives.tree import Tree

_UNWANTED = (
    "Display.*",
    "*Nsight*",
    "nsight*",
    "*Samples*",
    "*samples*",
    "PhysX",
    "GFExperience*",
    "HDAudio",
    "NV*ontainer",
)
_HOME_FOLDERS = r"(?:bin|include|lib|nvvm|extras)/"


def seven_zip() -> str:
    usual = os.path.join(os.environ.get("PROGRAMW6432", "C:\\Program Files"), "7-Zip", "7z.exe")
    found = next(filter(None, map(shutil.which, ("7z", "7za", "7zr", usual))), None)
    if found is None:
        raise CudaenvError(
            "CUDA before 11.4.2 comes only as an installer, which takes 7-Zip to unpack",
            "put 7z.exe or 7zr.exe on PATH; the stand-alone 7zr.exe from 7-zip.org needs no administrator",
        )
    return found


def unpack_installer(path: Path, tree: Tree, keep: Callable[[str], bool]) -> None:
    output.note(f"unpacking {path.name} with 7-Zip; this route is experimental")
    with tempfile.TemporaryDirectory(dir=tree.root.parent) as scratch:
        command = [seven_zip(), "x", "-y", "-bd", f"-o{scratch}", *(f"-x!{name}" for name in _UNWANTED), str(path)]
        done = subprocess.run(command, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        if done.returncode > 1:
            raise ArchiveError(f"7-Zip cannot unpack {path.name}", "use NVIDIA's local installer, not the network one")
        for file in sorted(Path(scratch).rglob("*")):
            place = place_from_installer(file.relative_to(scratch).as_posix())
            if place and keep(place) and file.is_file() and not file.is_symlink() and not (tree.root / place).exists():
                (tree.root / place).parent.mkdir(parents=True, exist_ok=True)
                file.rename(tree.root / place)


def place_from_installer(name: str) -> str | None:
    """Each component is a slice of the home: one folder down until 10.2, and two from 11.0."""
    if name.endswith("EULA.txt"):
        return toolkit_tree.LICENCE
    found = re.fullmatch(rf"[^/]+/(?:[^/]+/)??({_HOME_FOLDERS}.+|version\.(?:txt|json))", name)
    return toolkit_tree.place(found.group(1)) if found and "/Win32/" not in name else None
