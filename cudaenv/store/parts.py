"""What is to be fetched: the form that sources produce, lock files and bundles store, and the installer consumes."""

import re
from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from cudaenv.catalog import components, facts
from cudaenv.selection.pin import NAME
from cudaenv.store.entries import KINDS, Kind
from cudaenv.store.manifest import Artifact, Manifest

GIVEN = "file"  # in place of a source, for a file that the user fetched
_VERSION = r"[0-9]+(\.[0-9]+){0,4}"


class Part(NamedTuple):
    """The files that make one entry of the store."""

    kind: Kind
    version: str
    source: str
    files: tuple[Artifact, ...]
    components: frozenset[str] = frozenset()  # of a toolkit
    addon: str = ""  # of an add-on: its name,
    cuda: str = ""  # and the releases that it suits
    # Of packages from which only a few members are read, the bytes of those. It is never stored: a lock file and a
    # bundle stand for whole files, with their hashes.
    excerpts: Mapping[str, int] = MappingProxyType({})

    @property
    def name(self) -> str:
        if self.kind == "addons":
            return f"{self.addon}-{self.version}-cuda{self.cuda}"
        return self.version if self.kind == "toolkits" else f"gcc-{self.version}"

    @property
    def title(self) -> str:
        return f"{self.addon or ('CUDA' if self.kind == 'toolkits' else 'gcc')} {self.version}"

    def manifest(self) -> Manifest:
        return Manifest(
            self.version, self.source, self.files, components=self.components, addon=self.addon, cuda=self.cuda
        )

    def to_json(self) -> dict[str, Any]:
        fields = self._asdict() | {"files": [file._asdict() for file in self.files], "excerpts": None}
        return {key: value for key, value in (fields | {"components": sorted(self.components)}).items() if value}

    @classmethod
    def from_json(cls, row: Any) -> "Part":
        """For text from a stranger. Raises ValueError, KeyError or TypeError."""
        if row["kind"] not in KINDS or row["source"] not in facts.sources() or not row["files"]:
            raise ValueError("unknown kind or source")
        part = cls(
            row["kind"],
            _checked(row["version"], _VERSION),
            row["source"],
            tuple(map(_artifact_from_json, row["files"])),
            frozenset(_checked(name, NAME) for name in row.get("components", [])),
        )
        if part.kind == "addons":
            return part._replace(
                addon=_checked(row["addon"], "|".join(components.addon_names())), cuda=_checked(row["cuda"], _VERSION)
            )
        return part


def is_relative_path(path: str) -> bool:
    """Plain names only: nothing that a URL parser or a server could read as another host or a parent."""
    return re.fullmatch(r"[\w][\w.+~-]*(/[\w][\w.+~!-]*)*", path, re.ASCII) is not None


def _artifact_from_json(row: Any) -> Artifact:
    sha256, md5, size = row.get("sha256"), row.get("md5"), row.get("size")
    if row["source"] not in facts.sources() or not (sha256 or md5) or not isinstance(size, int | None):
        raise ValueError("a file needs a known source and a hash")
    if not is_relative_path(row["path"]):
        raise ValueError(f"{row['path']!r} is not a path within a source")
    return Artifact(
        row["source"],
        row["path"],
        _checked(row["package"], r"[\w.+-]+"),
        sha256 and _checked(sha256, "[0-9a-f]{64}"),
        size,
        md5 and _checked(md5, "[0-9a-f]{32}"),
    )


def _checked(value: str, pattern: str) -> str:
    if not re.fullmatch(pattern, value):
        raise ValueError(f"{value!r} is not allowed there")
    return value
