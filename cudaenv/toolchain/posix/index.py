"""The index that lets shims and hook find a toolchain without Python: one link for each way it was asked for."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children, link_atomically, same_file, write_atomically
from cudaenv.base.versions import major, minor
from cudaenv.selection import pin
from cudaenv.store.entries import Store
from cudaenv.store.publish import discard
from cudaenv.toolchain.posix.toolchain_folder import materialize
from cudaenv.toolchain.resolve import find


def remember(store: Store, key: str, home: Path) -> None:
    """The caller holds the index's lock."""
    if "/" not in key and len(os.fsencode(key)) < 250:
        link_atomically(store.index / f"={key}", home)


def remember_lock(store: Store, lock: Path) -> str:
    """Lets the shims know this lock file while it is unchanged. Gives the name by which their keys then call it."""
    status = lock.stat()
    name = f"{zlib.crc32(repr((str(lock), status.st_mtime_ns)).encode('utf-8', 'surrogateescape')):08x}.lock"
    link = store.index / "locks" / name
    for other in children(link.parent):
        if other != link and other.suffix == ".lock" and same_file(other, lock):
            other.unlink()
    write_atomically(link.with_name(f"{name}.stamp"), "")
    os.utime(link.with_name(f"{name}.stamp"), ns=(status.st_atime_ns, status.st_mtime_ns))
    link_atomically(link, lock.absolute())
    return name


def rebuild(store: Store) -> None:
    """The caller holds the index's lock."""
    for folder in children(store.toolchains):
        _refresh(store, folder)
    homes: dict[str, Path] = {}
    for toolkit in store.entries("toolkits"):
        short = minor(toolkit.version)
        with suppress(CudaenvError):
            toolchain = find(store, pin.Request(toolkit.name), "the index")
            homes[toolkit.name] = materialize(store, toolchain)
        for word in (toolkit.name, toolkit.version, short, major(short), f"cu{short.replace('.', '')}"):
            best = store.toolkit(pin.parse_word(word, "the index").version)
            if best and best.name == toolkit.name and toolkit.name in homes:
                remember(store, word, homes[toolkit.name])


def _refresh(store: Store, folder: Path) -> None:
    """CUDA_HOME in an open shell or a build directory may name any toolchain, so each is kept while it can be."""
    try:
        request = pin.parse_word((folder / "request").read_text(encoding="utf-8").strip(), str(folder))
        toolchain = find(store, request, str(folder))
    except (OSError, ValueError, CudaenvError):
        if not (os.path.exists(folder / ".nvcc") and os.path.exists(folder / ".gcc")):
            discard(store, folder)
        return
    if toolchain.name == folder.name:
        materialize(store, toolchain)
