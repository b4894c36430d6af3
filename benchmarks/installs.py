"""Cold installs from the real conda-forge and Debian, each into an empty root."""

import json
import os
import shutil
import statistics
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from benchmarks import slow_mirror
from benchmarks.calls import CUDAENV
from benchmarks.measure import Command, row
from cudaenv.base.context import Context
from cudaenv.base.files import children, disk_size, remove, write_atomically
from cudaenv.base.reporter import Reporter
from cudaenv.base.settings import Settings
from cudaenv.base.text import human_size
from cudaenv.sources.debian import apt_mirror
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store


def online_environment(scratch: Path) -> dict[str, str]:
    """With a mirror set, Debian's archive of old releases is never tried."""
    own = {"HOME": str(scratch), "CUDAENV_ROOT": str(scratch / "root"), "CUDAENV_SOURCES": "conda-forge,debian"}
    return {"CUDAENV_DEBIAN_MIRROR": apt_mirror() or scratch.as_uri(), **os.environ, **own}


def run(scratch: Path) -> None:
    root, other, environment = scratch / "root", scratch / "other", online_environment(scratch)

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

    minimal, least = plan("12.1", "--minimal")
    indexes = sum(path.stat().st_size for path in root.glob("downloads/indexes/*") if not path.suffix)
    print(f"| `install 12.1 --minimal`, with gcc and indexes | {human_size(minimal + indexes)} | | | 200 MB |")

    debs = [name.partition("_")[0] for name in plan("11.8")[1] if name.endswith(".deb")]
    peer = _micromamba(other, "conda-forge", plan("12.1")[1], environment)
    ours, *theirs = cold(cudaenv("install", "12.1"), peer, 5)
    row("cold `install 12.1`", ours, {"micromamba": (theirs[0], 1.05)} if theirs else {})

    cudaenv("install", "12.1").once()
    minimal_install = cudaenv("install", "12.1", "--minimal")
    with _slow_mirror(root, scratch / "mirror/conda-forge") as url:
        peer = _micromamba(other, url, least, environment)
        ours, *theirs = cold(minimal_install._replace(environment=environment | {"CUDAENV_CONDA_MIRROR": url}), peer, 1)
    row("cold `install 12.1 --minimal`, slow link", ours, {"micromamba": (theirs[0], 0.7)} if theirs else {})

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


def _micromamba(folder: Path, channel: str, files: list[str], environment: dict[str, str]) -> Command | None:
    if not (micromamba := shutil.which("micromamba")):
        return None
    # NVTX's headers may come from another release, which micromamba's solver would refuse. It is spared that file.
    names = (name.removesuffix(".conda").removesuffix(".tar.bz2") for name in files if "cuda-nvtx-dev" not in name)
    specs = ["=".join(name.rsplit("-", 2)) for name in names]
    options = ["-y", "--no-deps", "-r", str(folder), "-p", str(folder / "env"), "--override-channels", "-c", channel]
    return Command([micromamba, "create", *options, *specs], folder.parent, environment)


@contextmanager
def _slow_mirror(root: Path, channel: Path) -> Iterator[str]:
    """The address of a channel with conda-forge's own indexes, and the packages that `root` has downloaded."""
    variables = {**os.environ, "CUDAENV_ROOT": str(root), "CUDAENV_SOURCES": "conda-forge"}
    downloads = Sources(Store(Context(variables, root, Settings.load(variables), Reporter(sys.stderr)))).downloads
    for subdir in ("linux-64", "noarch"):
        (channel / subdir).mkdir(parents=True)
        shutil.copy(
            downloads.index("conda-forge", f"{subdir}/repodata.json.zst"), channel / subdir / "repodata.json.zst"
        )
        for package in (*root.glob("downloads/*/*.conda"), *root.glob("downloads/*/*.tar.bz2")):
            os.link(package, channel / subdir / package.name)
    command = [sys.executable, slow_mirror.__file__, str(channel.parent)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield f"{next(server.stdout or iter(['']))[:-1]}/conda-forge"
        finally:
            server.kill()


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
