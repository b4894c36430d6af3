"""What Debian's and Ubuntu's archives share: compilers in .deb files."""

import re
from typing import Any

from cudaenv.base.errors import UnavailableError
from cudaenv.base.versions import is_prefix, major, numbers
from cudaenv.catalog import facts
from cudaenv.sources.apt_index import AptIndex, Stanza
from cudaenv.sources.archives.tree import Tree
from cudaenv.sources.net.downloads import Downloads
from cudaenv.sources.source import GccLayout, Source
from cudaenv.store.manifest import Artifact
from cudaenv.store.parts import Part

_SYSROOT_PACKAGES = ("libc6", "libc6-dev", "linux-libc-dev")
_SUPPORT_LIBRARIES = r"lib(isl|mpc|mpfr|gmp|zstd)"


class AptArchive(Source):
    gcc_layout = GccLayout("usr/bin/{tool}-{major}", "sysroot", "binutils/*-linux-gnu/bin/ld", _SUPPORT_LIBRARIES, True)

    def __init__(self, downloads: Downloads) -> None:
        super().__init__(downloads)
        self.index = AptIndex(downloads, self.name)

    def addresses(self, path: str) -> list[str]:
        """A release whose support has ended moves to another archive. A mirror that the user set stands for both."""
        known = facts.load("sources")["archives"][self.name]
        hosts = [self.mirror] if self.mirror else [self.machines_mirror() or known["current"], known["retired"]]
        return [host + path for host in hosts]

    def machines_mirror(self) -> str | None:
        return None

    def has_compiler(self, gcc: str) -> bool:
        return bool(self._rows(gcc))

    def plan_compiler(self, gcc: str) -> Part:
        suites, series = self._rows(gcc)[0]["suites"], major(gcc)

        def newest(pattern: str) -> Stanza:
            """Later suites hold the updates of earlier ones."""
            found = [stanza for suite in suites for stanza in self.index.find(suite, "main", pattern)]
            if not found:
                raise UnavailableError(f"{suites[0]} has no package {pattern}")
            return found[-1]

        names = [f"gcc-{series}", f"g++-{series}", f"cpp-{series}", f"libgcc-{series}-dev", f"libstdc++-{series}-dev"]
        stanzas = [newest(re.escape(name)) for name in (*names, "libstdc++6", "libgomp1", *_SYSROOT_PACKAGES)]
        stanzas.append(newest("libgcc-s1" if "libgcc-s1" in stanzas[3].get("Depends", "") else "libgcc1"))
        needed = re.finditer(rf"\b{_SUPPORT_LIBRARIES}\d+\b", stanzas[2].get("Depends", ""))
        stanzas += [newest(name) for name in dict.fromkeys(found.group() for found in needed)]
        version = ".".join(map(str, numbers(stanzas[0]["Version"])))
        if not is_prefix(gcc, version):
            raise UnavailableError(f"it has gcc {version}, not {gcc}")
        return Part("compilers", version, self.name, tuple(map(self.index.artifact, stanzas)))

    def place_in_compiler(self, part: Part, package: str, member: str) -> str | None:
        if re.match(r"(usr/)?share/(?!doc/[^/]+/copyright)|etc/|.*/(gconv|audit)/", member):
            return None
        return f"sysroot/{member}" if package in _SYSROOT_PACKAGES else member

    def unpack(self, part: Part, file: Artifact, tree: Tree) -> None:
        tree.unpack(self.downloads.fetch(file), self.placer(part, file), rooted=True)

    def _rows(self, gcc: str) -> list[dict[str, Any]]:
        rows = facts.load("packages")["deb_compilers"]
        return [row for row in rows if (row["source"], row["gcc"]) == (self.name, major(gcc))]
