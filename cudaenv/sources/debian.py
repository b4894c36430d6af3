"""Debian's non-free CUDA packages, and compilers from Debian's and Ubuntu's archives."""

import re

from cudaenv.base.errors import UnavailableError
from cudaenv.base.versions import numbers
from cudaenv.catalog import components, facts
from cudaenv.sources import toolkit_tree
from cudaenv.sources.apt_index import AptIndex, Stanza
from cudaenv.store.parts import Artifact, Part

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
SYSROOT_PACKAGES = ("libc6", "libc6-dev", "linux-libc-dev")
SUPPORT_LIBRARIES = r"lib(isl|mpc|mpfr|gmp|zstd)"  # what the compiler itself runs on


def releases() -> list[str]:
    return [row["version"] for row in facts.load("packages")["debian_toolkits"]]


def plan_toolkit(index: AptIndex, version: str, wanted: frozenset[str], have: frozenset[str]) -> Part:
    matching = {release.version for release in facts.matching_releases(version)}
    row = next((row for row in reversed(facts.load("packages")["debian_toolkits"]) if row["version"] in matching), None)
    if row is None:
        raise UnavailableError(f"it has only {', '.join(releases())}")
    files = []
    for pattern, optional in components.packages("debian", wanted, have):
        found = index.find(row["suite"], "main" if pattern.startswith(_IN_MAIN) else "non-free", pattern)
        if not found and not optional:
            raise UnavailableError(f"{row['suite']} has no package {pattern}")
        files += [index.artifact(stanza) for stanza in {stanza["Package"]: stanza for stanza in found}.values()]
    return Part("toolkits", row["version"], "debian", tuple(files), wanted)


def plan_compiler(index: AptIndex, source: str, suites: list[str], gcc: str, binutils: tuple[Artifact, ...]) -> Part:
    """Later suites hold the updates of earlier ones."""

    def newest(pattern: str) -> Stanza:
        found = [stanza for suite in suites for stanza in index.find(suite, "main", pattern)]
        if not found:
            raise UnavailableError(f"{suites[0]} has no package {pattern}")
        return found[-1]

    names = [f"gcc-{gcc}", f"g++-{gcc}", f"cpp-{gcc}", f"libgcc-{gcc}-dev", f"libstdc++-{gcc}-dev"]
    stanzas = [newest(re.escape(name)) for name in (*names, "libstdc++6", "libgomp1", *SYSROOT_PACKAGES)]
    stanzas.append(newest("libgcc-s1" if "libgcc-s1" in stanzas[3].get("Depends", "") else "libgcc1"))
    needed = re.finditer(rf"\b{SUPPORT_LIBRARIES}\d+\b", stanzas[2].get("Depends", ""))
    stanzas += [newest(name) for name in dict.fromkeys(found.group() for found in needed)]
    version = ".".join(map(str, numbers(stanzas[0]["Version"])))
    return Part("compilers", version, source, (*map(index.artifact, stanzas), *binutils))


def place_in_toolkit(name: str) -> str | None:
    for pattern, replacement in _TOOLKIT_PLACES:
        if found := re.match(pattern, name):
            return None if replacement is None else toolkit_tree.place(replacement + name[found.end() :])
    return None


def place_in_compiler(package: str, name: str) -> str | None:
    if re.match(r"(usr/)?share/(?!doc/[^/]+/copyright)|etc/|.*/(gconv|audit)/", name):
        return None
    return f"sysroot/{name}" if package in SYSROOT_PACKAGES else name
