"""Making an unpacked gcc work from wherever it lies, and saying where its parts are."""

import re
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import write_atomically
from cudaenv.base.versions import major, numbers
from cudaenv.catalog import facts
from cudaenv.install.portable_libstdcxx import write_portable_libstdcxx
from cudaenv.sources.source import GccLayout
from cudaenv.store.manifest import GccFolders

_RUNTIME_LIBRARIES = r"lib(stdc\+\+|gcc_s|gomp|atomic|quadmath|itm|\w+san)"


def relocate(context: Context, version: str, layout: GccLayout, folder: Path) -> GccFolders:
    tools = ("gcc", "g++", "cpp")
    programs = {tool: _one(folder, layout.program.format(tool=tool, major=major(version))) for tool in tools}
    places = {"sysroot": _one(folder, layout.sysroot), "runtime": _gather_links(folder, "runtime", _RUNTIME_LIBRARIES)}
    if linker := next(folder.glob(layout.linker), None):
        places["binutils"] = linker.parent
    if layout.support:
        places["support"] = _gather_links(folder, "support", layout.support)
    _link_into_search_path(folder)
    _drop_run_path(folder)
    _relocate_sysroot(places["sysroot"])

    libraries = [path for path in folder.rglob("libstdc++.so.6.0.*") if re.search(r"\.\d+$", path.name)]
    own = min(libraries, key=lambda path: int(path.suffix[1:]), default=None)
    if own and numbers(version)[0] <= facts.load("packages")["portable_libstdcxx"]["gcc_max"]:
        places["portable"] = folder / "portable"
        write_portable_libstdcxx(context, own, places["portable"], places.get("binutils"))
    relative = {name: str(path.relative_to(folder)) for name, path in places.items()}
    named = {name: str(path.relative_to(folder)) for name, path in programs.items()}
    return GccFolders(named, libstdcxx=own.suffix[1:] if own else None, **relative)


def _one(folder: Path, pattern: str) -> Path:
    found = sorted(folder.glob(pattern))
    if not found:
        raise CudaenvError(f"the packages of this gcc hold no {pattern}", "choose another with --gcc N")
    return found[0]


def _gather_links(folder: Path, name: str, libraries: str) -> Path:
    """A folder of just these libraries. On a search path, the ones beside them would hide the host's."""
    (folder / name).mkdir()
    for pattern in ("lib/lib*.so.*", "lib/*-linux-gnu/lib*.so.*", "usr/lib/*-linux-gnu/lib*.so.*"):
        for path in folder.glob(pattern):
            if re.match(rf"{libraries}\.", path.name) and not (folder / name / path.name).exists():
                (folder / name / path.name).symlink_to(".." / path.relative_to(folder))
    return folder / name


def _link_into_search_path(folder: Path) -> None:
    """Older builds of conda-forge's gcc find these only through their sysroot, which a link for the host leaves out."""
    for own in folder.glob("lib/gcc/*/*"):
        for name in ("libgcc_s.so", "libgcc_s.so.1", "libgomp.so"):
            if (folder / "lib" / name).exists() and not (own / name).exists():
                (own / name).symlink_to(f"../../../{name}")


def _drop_run_path(folder: Path) -> None:
    """conda-forge's gcc records its own folder in everything that it links."""
    for specs in folder.glob("lib/gcc/*/*/specs"):
        text = re.sub(r"%\{!static:-rpath [^}]*\}|-(rpath(-link)?|isystem|L) ?/\S*placehold\S*", "", specs.read_text())
        write_atomically(specs, text)


def _relocate_sysroot(sysroot: Path) -> None:
    # libc.so is a script of absolute paths, which conda's Python breaks with -Wl,--sysroot=/. Bare names are searched.
    for path in sysroot.rglob("lib*.*"):
        if path.suffix in (".so", ".a") and not path.is_symlink() and path.stat().st_size < 4096:
            text = path.read_bytes()
            if text.startswith(b"/* GNU ld script"):
                write_atomically(path, re.sub(rb"(?<=\s)/(?:[\w.-]+/)+", b"", text))
    # Under -ffast-math this header calls for symbols, such as __exp_finite, that glibc 2.31 no longer links.
    for path in sysroot.rglob("bits/math-finite.h"):
        write_atomically(path, "")
