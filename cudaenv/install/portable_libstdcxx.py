"""Linking C++ so that it loads with an older libstdc++ than the compiler's own.

An extension runs on whichever libstdc++ its Python has loaded. So -lstdc++ is made to mean an old release's symbols,
taken from the shared library, and then the static library for anything newer.
"""

import re
import subprocess
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import numbers
from cudaenv.catalog import facts

_SONAME = "libstdc++.so.6"
_SYMBOL = re.compile(
    r"(?m)^ *\d+: \w+ +(\w+) (FUNC|OBJECT|TLS) +(\w+) +DEFAULT +\d+ (\w+)@@?(GLIBCXX|CXXABI)_([\d.]+)$"
)
_SECTIONS = {"FUNC": (".text", "function"), "OBJECT": (".bss", "object"), "TLS": ('.section .tbss,"awT"', "tls_object")}


def write_portable_libstdcxx(context: Context, library: Path, folder: Path, binutils: Path | None) -> None:
    """A program may link to the host's own libstdc++, which its other libraries need. A module gets the old list."""
    (folder / "shared").mkdir(parents=True)
    (folder / "program").mkdir()
    assembly, versions = _baseline(_run(context, binutils, folder, "readelf", "-W", "--dyn-syms", str(library)))
    (folder / "baseline.s").write_text(assembly)
    (folder / "baseline.map").write_text(versions)
    _run(context, binutils, folder, "as", "--noexecstack", "baseline.s", "-o", "baseline.o")
    options = ("-shared", "-s", "-soname", _SONAME, "--version-script", "baseline.map")
    _run(context, binutils, folder, "ld", *options, "baseline.o", "-o", "shared/libstdc++-baseline.so")
    for name in ("baseline.s", "baseline.map", "baseline.o"):
        (folder / name).unlink()
    (folder / "shared/libstdc++.so").write_text("INPUT(-l:libstdc++-baseline.so -l:libstdc++.a)\n")
    (folder / "program/libstdc++.so").write_text(f"INPUT(-l:{_SONAME} -l:libstdc++.a)\n")


def _baseline(listing: str) -> tuple[str, str]:
    """Assembly and a version script for a library of empty symbols, which is linked against and never loaded."""
    limits = facts.load("packages")["portable_libstdcxx"]
    rows = [row for row in _SYMBOL.findall(listing) if numbers(row[5]) <= numbers(limits[row[4]])]
    newest = {row[3]: row for row in sorted(rows, key=lambda row: numbers(row[5]))}
    lines = []
    by_version: dict[str, list[str]] = {}
    for size, kind, binding, name, family, version in newest.values():
        section, label = _SECTIONS[kind]
        length = 4 if kind == "FUNC" else int(size, 0) or 1  # a program copies an object, so its size must be true
        scope = "weak" if binding == "WEAK" else "globl"
        lines.append(f"{section}\n.balign {4 if kind == 'FUNC' else 32}\n.{scope} {name}\n.type {name}, %{label}")
        lines.append(f".size {name}, {length}\n{name}: .zero {length}")
        by_version.setdefault(f"{family}_{version}", []).append(name)
    versions = "".join(f"{version} {{ global: {'; '.join(names)}; }};\n" for version, names in by_version.items())
    return "\n".join(lines) + "\n", versions


def _run(context: Context, binutils: Path | None, folder: Path, tool: str, *arguments: str) -> str:
    try:
        command = [binutils / tool if binutils else tool, *arguments]
        return subprocess.run(
            command, cwd=folder, env=context.environ, capture_output=True, text=True, check=True
        ).stdout
    except (OSError, subprocess.CalledProcessError) as error:
        reason = error.stderr.strip() if isinstance(error, subprocess.CalledProcessError) else error.strerror
        raise CudaenvError(
            f"gcc's `{tool}` does not run here: {reason}",
            "allow conda-forge in CUDAENV_SOURCES, and keep CUDAENV_ROOT on a disk that may hold programs",
        ) from None
