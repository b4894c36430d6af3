"""The packages of a Python environment: their compiled files, and where each came from. None is imported."""

import csv
import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

from packaging.utils import canonicalize_name

from cudaenv.base.files import children, read_text
from cudaenv.base.text import redact

_COMPILED = re.compile(r"\.(so(\.\d+)*|pyd)$")
_MOST_FOLDERS = 2000  # of an editable install, which may hold a data set


class Package(NamedTuple):
    name: str
    version: str
    site: Path
    record: Path  # its .dist-info or .egg-info

    @property
    def origin(self) -> str | None:
        """The folder or the git URL that it was installed from. None for an index, or for what does not say."""
        if self.record.suffix == ".egg-info" and (self.site / "setup.py").exists():
            return str(self.site)
        direct = self._direct_url()
        if vcs := direct.get("vcs_info"):
            inner = f"#subdirectory={direct['subdirectory']}" if "subdirectory" in direct else ""
            return f"git+{redact(str(direct['url']))}@{dict(vcs).get('commit_id')}{inner}"
        folder = url2pathname(urlsplit(str(direct["url"])).path) if "dir_info" in direct else ""
        return folder if os.path.isdir(folder) else None

    @property
    def is_editable(self) -> bool:
        in_place = self.record.suffix == ".egg-info" and (self.site / "setup.py").exists()
        return in_place or bool(dict(self._direct_url().get("dir_info", {})).get("editable"))

    def torch_built_for(self) -> str | None:
        """As its version (2.1+pt23cu121, 2.5+cu122torch2.3) or an exact requirement says."""
        if tagged := re.search(r"\+.*(?:pt|torch)(\d)\.?(\d+)", self.version):
            return f"{tagged[1]}.{tagged[2]}"
        metadata = read_text(self.record / "METADATA") if (self.record / "METADATA").is_file() else ""
        found = re.search(r"(?m)^Requires-Dist: torch ?\(?==(\d[\d.]*\d)[^;\n]*$", metadata)
        return found and found[1]

    def compiled_files(self) -> list[Path]:
        if self.record.name == "EGG-INFO" or (self.is_editable and self.origin):
            return list(_compiled_below(Path(self.origin or self.site)))
        listed = self.record / "RECORD"
        rows = (
            [line for line in read_text(listed).splitlines() if ".so" in line or ".pyd" in line]
            if listed.is_file()
            else []
        )
        return [self.site / row[0] for row in csv.reader(rows) if _COMPILED.search(row[0])]

    def _direct_url(self) -> dict[str, Any]:
        try:
            return dict(json.loads((self.record / "direct_url.json").read_bytes()))
        except (OSError, ValueError, TypeError):
            return {}


def installed_packages(import_folders: list[Path]) -> dict[str, Package]:
    """By canonical name. Of two with one name, the one that Python finds."""
    found: dict[str, Package] = {}
    for folder in import_folders:
        for record in children(folder):
            if record.suffix in (".dist-info", ".egg-info") or record.name == "EGG-INFO":
                name, version, *_ = *(folder if record.name == "EGG-INFO" else record).stem.split("-"), ""
                found.setdefault(canonicalize_name(name), Package(canonicalize_name(name), version, folder, record))
    return found


def _compiled_below(top: Path) -> Iterator[Path]:
    for count, (folder, inner, names) in enumerate(os.walk(top)):
        is_environment = "pyvenv.cfg" in names or "conda-meta" in inner
        inner[:] = [] if is_environment else [name for name in inner if name != "build" and not name.startswith(".")]
        if count > _MOST_FOLDERS:
            return
        yield from (Path(folder, name) for name in names if _COMPILED.search(name))
