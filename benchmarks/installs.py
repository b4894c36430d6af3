"""Cold installs from the real conda-forge and Debian, each into an empty root."""

import json
import os
import shutil
import statistics
from pathlib import Path

from benchmarks.calls import CUDAENV
from benchmarks.measure import Command, row
from cudaenv.base.files import children, disk_size, remove, write_atomically
from cudaenv.base.text import human_size
from cudaenv.sources.debian import apt_mirror


def run(scratch: Path) -> None:
    root, other = scratch / "root", scratch / "other"
    environment = {
        **os.environ,
        "HOME": str(scratch),
        "CUDAENV_ROOT": str(root),
        "CUDAENV_SOURCES": "conda-forge,debian",
    }

    def cudaenv(*words: str) -> Command:
        return Command([CUDAENV, *words], scratch, environment)

    def plan(*words: str) -> tuple[int, list[str]]:
        answer = json.loads(cudaenv("install", *words, "--dry-run", "--json").output())
        return answer["download_bytes"], [file["url"].rpartition("/")[2] for file in answer["files"]]

    def cold(ours: Command, theirs: Command | None, rounds: int) -> list[float]:
        times = []
        for command in [ours, *filter(None, [theirs])] * rounds:
            for folder in (root, other):
                remove(folder)
            os.sync()
            times.append(command.once())
        return [statistics.median(times[start :: len(times) // rounds]) for start in range(len(times) // rounds)]

    minimal, indexes = (
        plan("12.1", "--minimal")[0],
        sum(path.stat().st_size for path in root.glob("downloads/indexes/*") if not path.suffix),
    )
    print(f"| `install 12.1 --minimal`, with gcc and indexes | {human_size(minimal + indexes)} | | | 200 MB |")

    # NVTX's headers may come from another release, which micromamba's solver would refuse. It is spared that file.
    packages = [name for name in plan("12.1")[1] if not name.startswith("cuda-nvtx-dev")]
    specs = ["=".join(name.removesuffix(".conda").removesuffix(".tar.bz2").rsplit("-", 2)) for name in packages]
    debs = [name.partition("_")[0] for name in plan("11.8")[1] if name.endswith(".deb")]
    peer = None
    if micromamba := shutil.which("micromamba"):
        words: list[str | Path] = [
            micromamba,
            "create",
            "-y",
            "--no-deps",
            "-r",
            other,
            "-p",
            other / "env",
            "-c",
            "conda-forge",
            *specs,
        ]
        peer = Command(words, scratch, environment)
    ours, *theirs = cold(cudaenv("install", "12.1"), peer, 3)
    row("cold `install 12.1`", ours, {"micromamba": (theirs[0], 1.0)} if theirs else {})

    peer = _apt(scratch, other, debs, environment)
    ours, *theirs = cold(cudaenv("install", "11.8"), peer, 1)
    row("cold `install 11.8`, with gcc", ours, {"apt and dpkg-deb": (theirs[0], 0.5)} if theirs else {})

    remove(other)
    for version in ("12.1", "12.4"):
        cudaenv("install", version, "--minimal").once()
    print(f"| compilers stored for 12.1 and 12.4 | {len(children(root / 'linux-x86_64/compilers'))} | | | 1 |")
    before = disk_size(root)
    write_atomically(scratch / "second/.cuda-version", "12.1\narch=8.6\n")
    Command([CUDAENV, "exec", "nvcc", "--version"], scratch / "second", environment | {"CUDAENV_OFFLINE": "1"}).once()
    print(f"| a second project, offline, with its own `arch=` | {human_size(disk_size(root) - before)} | | | 1 MB |")


def _apt(scratch: Path, folder: Path, packages: list[str], environment: dict[str, str]) -> Command | None:
    """apt with state of its own, so that it needs no root and changes nothing on the machine."""
    mirror = os.environ.get("CUDAENV_DEBIAN_MIRROR") or apt_mirror()
    if not (mirror and shutil.which("apt-get")):
        return None
    write_atomically(scratch / "sources.list", f"deb {mirror} bookworm main non-free\n")
    options = {
        "Etc::sourcelist": scratch / "sources.list",
        "Etc::sourceparts": "-",
        "State::lists": folder,
        "Cache": folder,
    }
    apt = "apt-get -qq " + " ".join(f"-o Dir::{name}={value}" for name, value in options.items())
    each = f'for name in {" ".join(packages)}; do {apt} download "$name"; dpkg-deb -x "$name"_*.deb tree; done'
    return Command(
        ["/bin/sh", "-ec", f"mkdir -p {folder}/partial; cd {folder}; {apt} update; {each}"], scratch, environment
    )
