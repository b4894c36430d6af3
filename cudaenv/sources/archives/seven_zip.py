"""NVIDIA's local installer for Windows, unpacked by 7-Zip and never run. Experimental."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.errors import ArchiveError, CudaenvError
from cudaenv.sources.archives.tree import Placer, Tree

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


def find(context: Context) -> str:
    usual = os.path.join(context.environ.get("PROGRAMW6432", "C:\\Program Files"), "7-Zip", "7z.exe")
    found = next(
        filter(None, (shutil.which(name, path=context.environ.get("PATH")) for name in ("7z", "7za", "7zr", usual))),
        None,
    )
    if found is None:
        raise CudaenvError(
            "CUDA before 11.4.2 comes only as an installer, which takes 7-Zip to unpack",
            "put 7z.exe or 7zr.exe on PATH; the stand-alone 7zr.exe from 7-zip.org needs no administrator",
        )
    return found


def unpack(context: Context, program: str, path: Path, tree: Tree, placer: Placer) -> None:
    context.reporter.note(f"unpacking {path.name} with 7-Zip; this route is experimental")
    with tempfile.TemporaryDirectory(dir=tree.root.parent) as scratch:
        command = [program, "x", "-y", "-bd", f"-o{scratch}", *(f"-x!{name}" for name in _UNWANTED), str(path)]
        done = subprocess.run(command, env=context.environ, capture_output=True, stdin=subprocess.DEVNULL, check=False)
        if done.returncode > 1:
            raise ArchiveError(f"7-Zip cannot unpack {path.name}", "use NVIDIA's local installer, not the network one")
        for file in sorted(Path(scratch).rglob("*")):
            place = placer(file.relative_to(scratch).as_posix())
            if place and file.is_file() and not file.is_symlink() and not (tree.root / place).exists():
                (tree.root / place).parent.mkdir(parents=True, exist_ok=True)
                file.rename(tree.root / place)
