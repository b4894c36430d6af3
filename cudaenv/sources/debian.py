"""Debian's non-free CUDA packages, and its compilers."""

import os
import re
from pathlib import Path

from cudaenv.base.errors import UnavailableError
from cudaenv.base.files import children, read_text
from cudaenv.base.versions import is_prefix
from cudaenv.catalog import components, facts
from cudaenv.sources import toolkit_tree
from cudaenv.sources.apt_archive import AptArchive
from cudaenv.store.parts import Part

_IN_MAIN = ("libthrust", "libcub-", "libcu\\+")
_PRIVATE = "usr/lib/nvidia-cuda-toolkit"
_TOOLKIT_PLACES = (
    (r"usr/bin/(nvcc|cuda-memcheck|compute-sanitizer)$", None),  # wrapper scripts
    (rf"{_PRIVATE}/bin/(gcc|g\+\+|nvcc\.profile)$", None),
    (rf"{_PRIVATE}/bin/cicc$", "nvvm/bin/cicc"),
    (rf"{_PRIVATE}/libdevice", "nvvm/libdevice"),
    (rf"{_PRIVATE}/", ""),
    (r"usr/lib/[\w-]+-linux-gnu/(?=libnvvm)", "nvvm/lib64/"),
    (r"usr/lib/[\w-]+-linux-gnu/", "lib64/"),
    (r"usr/share/doc/nvidia-cuda-toolkit/copyright$", toolkit_tree.LICENCE),
    (r"usr/(?=bin/|include/)", ""),
)
APT_FOLDER = Path("/etc/apt")
_SUITES = {"bullseye", "bookworm", "trixie", "forky", "sid", "stable", "testing", "unstable"}


class Debian(AptArchive):
    name = "debian"

    def machines_mirror(self) -> str | None:
        return apt_mirror()

    def releases(self) -> list[str]:
        return [row["version"] for row in facts.load("packages")["debian_toolkits"]]

    def may_have(self, release: str) -> bool:
        return any(is_prefix(release, version) for version in self.releases())

    def plan_toolkit(self, version: str, wanted: frozenset[str], have: frozenset[str]) -> Part:
        matching = {release.version for release in facts.matching_releases(version)}
        row = next(
            (row for row in reversed(facts.load("packages")["debian_toolkits"]) if row["version"] in matching), None
        )
        if row is None:
            raise UnavailableError(f"it has only {', '.join(self.releases())}")
        files = []
        for pattern, optional in components.packages(self.name, wanted, have):
            found = self.index.find(row["suite"], "main" if pattern.startswith(_IN_MAIN) else "non-free", pattern)
            if not found and not optional:
                raise UnavailableError(f"{row['suite']} has no package {pattern}")
            files += [
                self.index.artifact(stanza) for stanza in {stanza["Package"]: stanza for stanza in found}.values()
            ]
        return Part("toolkits", row["version"], self.name, tuple(files), wanted)

    def place_in_toolkit(self, package: str, member: str) -> str | None:
        for pattern, replacement in _TOOLKIT_PLACES:
            if found := re.match(pattern, member):
                return None if replacement is None else toolkit_tree.place(replacement + member[found.end() :])
        return None

    def complete_toolkit(self, home: Path) -> None:
        toolkit_tree.write_profile(home)


def apt_mirror(folder: Path = APT_FOLDER) -> str | None:
    """The Debian archive that this machine's apt uses, as opposed to its security archive or a vendor's."""
    for path in [folder / "sources.list", *children(folder / "sources.list.d")]:
        if path.suffix not in (".list", ".sources") or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            continue
        text = re.sub(r"#.*", "", read_text(path))
        for entry in text.split("\n\n" if path.suffix == ".sources" else "\n"):
            words = entry.split()
            url = next((word for word in words if word.startswith(("http://", "https://"))), None)
            is_debian = "main" in words and _SUITES.intersection(words)
            excluded = re.search(r"(?i)enabled:\s*no|signed-by[:=]\s*(?!\S*debian-archive)\S", entry)
            if url and is_debian and not excluded:
                return url.rstrip("/") + "/"
    return None
