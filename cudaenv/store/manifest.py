"""What an entry of the store says about itself."""

from typing import Any, NamedTuple

from cudaenv.base.versions import numbers


class Artifact(NamedTuple):
    """One file. Its path is relative to its source's address, so a stored plan can name no host."""

    source: str
    path: str
    package: str
    sha256: str | None
    size: int | None
    md5: str | None = None

    @property
    def filename(self) -> str:
        return self.path.rpartition("/")[2]


class GccFolders(NamedTuple):
    """Where a compiler's parts are, relative to its entry. A compiler adopted from the machine has only programs."""

    programs: dict[str, str]  # gcc, g++ and cpp
    sysroot: str | None = None
    binutils: str | None = None
    runtime: str | None = None  # libraries that its output may need
    support: str | None = None  # libraries that it runs on
    portable: str | None = None  # see install/portable_libstdcxx.py
    libstdcxx: str | None = None  # N of its libstdc++.so.6.0.N


class Manifest(NamedTuple):
    version: str
    source: str = "unknown"
    files: tuple[Artifact, ...] = ()
    size: int = 0
    components: frozenset[str] = frozenset()  # of a toolkit,
    nvcc: str | None = None  # its nvcc's own number,
    gcc_max: int | None = None  # the limit in its headers,
    linked: str | None = None  # and its folder, if that lies outside the store
    addon: str = ""  # of an add-on: its name,
    cuda: str = ""  # and the releases that it suits
    gcc: GccFolders = GccFolders({})

    def to_json(self) -> dict[str, Any]:
        fields = self._asdict() | {
            "files": [file._asdict() for file in self.files],
            "components": sorted(self.components),
        }
        return {key: value for key, value in (fields | self.gcc._asdict()).items() if value and key != "gcc"}

    @classmethod
    def from_json(cls, document: dict[str, Any]) -> "Manifest | None":
        """None if it is damaged."""
        try:
            fields = {key: document[key] for key in cls._fields if key in document}
            fields["files"] = tuple(Artifact(*map(row.get, Artifact._fields)) for row in document.get("files", []))
            fields["components"] = frozenset(document.get("components", []))
            fields["gcc"] = GccFolders(dict(document.get("programs", {})), *map(document.get, GccFolders._fields[1:]))
            return cls(**fields) if numbers(document["version"]) else None
        except (KeyError, TypeError, ValueError, AttributeError):
            return None
