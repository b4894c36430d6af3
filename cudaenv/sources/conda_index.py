"""conda-forge's index, fetched by our own downloader and solved by py-rattler."""

import asyncio
import bz2
import json
import os
import shutil
import threading
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import zstandard

from cudaenv.base import host, tasks
from cudaenv.base.errors import NotFoundError, UnavailableError
from cudaenv.base.files import scratch_name
from cudaenv.base.host import OS
from cudaenv.catalog import facts
from cudaenv.sources.net.downloads import Downloads
from cudaenv.store.manifest import Artifact

if TYPE_CHECKING:
    from rattler import RepoDataRecord, SparseRepoData

CHANNEL = "conda-forge"


class CondaIndex:
    def __init__(self, downloads: Downloads) -> None:
        self._downloads = downloads
        self._lock = threading.Lock()
        self._loaded: list[SparseRepoData] | UnavailableError | None = None
        self.subdir: str = facts.load("packages")["conda_subdirs"][host.platform()]

    def records(self, name: str) -> "list[RepoDataRecord]":
        from rattler import PackageName

        return [record for part in self._repodata() for record in part.load_records(PackageName(name))]

    def solve(self, specs: list[str], glibc: str | None) -> "list[RepoDataRecord]":
        from rattler import BuildString, GenericVirtualPackage, PackageName, Version, solve_with_sparse_repodata
        from rattler.exceptions import SolverError

        present = facts.load("packages")["conda_virtual"][OS.NAME] | ({"__glibc": glibc} if glibc else {})
        virtual = [
            GenericVirtualPackage(PackageName(name), Version(value), BuildString("0"))
            for name, value in present.items()
        ]
        try:
            return asyncio.run(solve_with_sparse_repodata(specs, self._repodata(), virtual_packages=virtual))
        except SolverError as error:
            lines = [line.strip(" │├└─") for line in str(error).splitlines() if "no candidates" in line.lower()]
            raise UnavailableError(f"its packages do not fit together here: {(lines or [str(error)])[0]}") from None

    def _repodata(self) -> "list[SparseRepoData]":
        from rattler import Channel, SparseRepoData

        with self._lock:
            if self._loaded is None:
                subdirs = (self.subdir, "noarch")
                try:
                    paths = tasks.run_all([partial(self._plain_index, subdir) for subdir in subdirs])
                    self._loaded = [
                        SparseRepoData(Channel(CHANNEL), *pair) for pair in zip(subdirs, paths, strict=True)
                    ]
                except UnavailableError as error:
                    self._loaded = error
                except OSError as error:
                    if error.errno:
                        raise
                    self._loaded = UnavailableError(f"its index is damaged ({error}); `cudaenv prune` removes it")
            if isinstance(self._loaded, UnavailableError):
                raise self._loaded
            return self._loaded

    def _plain_index(self, subdir: str) -> Path:
        for suffix in (".zst", ".bz2"):
            try:
                packed = self._downloads.index(CHANNEL, f"{subdir}/repodata.json{suffix}")
            except NotFoundError:
                continue
            plain = packed.with_suffix(".json")
            if not plain.exists() or plain.stat().st_mtime_ns < packed.stat().st_mtime_ns:
                _decompress(packed, plain, suffix)
            return plain
        return self._downloads.index(CHANNEL, f"{subdir}/repodata.json")


def artifact(record: "RepoDataRecord") -> Artifact:
    if not record.sha256:
        raise UnavailableError(f"its index has no sha256 for {record.file_name}")
    path = f"{record.subdir}/{record.file_name}"
    return Artifact(CHANNEL, path, record.name.normalized, record.sha256.hex(), record.size)


def write_repodata(folder: Path, records: "list[RepoDataRecord]") -> None:
    """The index of a subdir that holds these."""
    tables: dict[str, dict[str, object]] = {"packages": {}, "packages.conda": {}}
    for record in records:
        fields = {key: value for key, value in json.loads(record.to_json()).items() if key not in ("url", "channel")}
        tables["packages.conda" if record.file_name.endswith(".conda") else "packages"][record.file_name] = fields
    (folder / "repodata.json").write_text(json.dumps({"info": {"subdir": folder.name}, **tables}), encoding="utf-8")


def _decompress(packed: Path, plain: Path, suffix: str) -> None:
    scratch = scratch_name(plain)
    try:
        with (zstandard.open if suffix == ".zst" else bz2.open)(packed, "rb") as source, scratch.open("wb") as target:
            shutil.copyfileobj(source, target, 1 << 20)
        os.replace(scratch, plain)
    except (zstandard.ZstdError, EOFError) as error:
        raise OSError(str(error)) from None
    finally:
        scratch.unlink(missing_ok=True)
