"""Making an unpacked gcc work from wherever it lies, and saying where its parts are."""

import re
from pathlib import Path
from typing import Any

from cudaenv import facts
from cudaenv.errors import CudaenvError
from cudaenv.files import write_atomically
from cudaenv.install.portable_libstdcxx import write_portable_libstdcxx
from cudaenv.plan import Part
from cudaenv.sources.debian import SUPPORT_LIBRARIES
from cudaenv.versions import major, numbers


def relocate(part: Part, folder: Path) -> dict[str, Any]:
    """The manifest's fields, with paths relative to the folder."""
    from_conda = part.source == "conda-forge"
    program = "bin/*-linux-gnu-{}" if from_conda else f"usr/bin/{{}}-{major(part.version)}"
    programs = {name: _one(folder, program.format(name)) for name in ("gcc", "g++", "cpp")}
    places = {"sysroot": _one(folder, "*-linux-gnu/sysroot" if from_conda else "sysroot")}
    places["runtime"] = _one(folder, "lib/libgomp.so.1" if from_conda else "usr/lib/*/libgomp.so.1").parent
    if linker := next(folder.glob("*-linux-gnu/bin/ld" if from_conda else "binutils/*-linux-gnu/bin/ld"), None):
        places["binutils"] = linker.parent
    if not from_conda:
        places["support"] = _link_support_libraries(folder)
    _drop_run_path(folder)
    _relocate_sysroot(places["sysroot"])

    libraries = [path for path in folder.rglob("libstdc++.so.6.0.*") if re.search(r"\.\d+$", path.name)]
    own = min(libraries, key=lambda path: int(path.suffix[1:]), default=None)
    if own and numbers(part.version)[0] <= facts.load("packages")["portable_libstdcxx"]["gcc_max"]:
        places["portable"] = folder / "portable"
        write_portable_libstdcxx(own, places["portable"], places.get("binutils"))
    relative = {name: str(path.relative_to(folder)) for name, path in places.items()}
    return {
        **relative,
        "programs": {name: str(path.relative_to(folder)) for name, path in programs.items()},
        "libstdcxx": own and own.suffix[1:],
    }


def _one(folder: Path, pattern: str) -> Path:
    found = sorted(folder.glob(pattern))
    if not found:
        raise CudaenvError(f"the packages of this gcc hold no {pattern}", "choose another with --gcc N")
    return found[0]


def _link_support_libraries(folder: Path) -> Path:
    """A folder for LD_LIBRARY_PATH with what the compiler needs, and without the old libstdc++."""
    support = folder / "support"
    support.mkdir()
    for path in (*folder.glob("usr/lib/*/lib*.so.*"), *folder.glob("lib/*/lib*.so.*")):
        if re.match(rf"{SUPPORT_LIBRARIES}\.", path.name):
            (support / path.name).symlink_to(".." / path.relative_to(folder))
    return support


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
