"""The index that lets shims and hook find a toolchain without Python: one link for each way it was asked for."""

import os
from contextlib import suppress
from pathlib import Path

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children, link_atomically
from cudaenv.base.versions import major, minor
from cudaenv.project import pin
from cudaenv.store.entries import Store
from cudaenv.store.publish import discard
from cudaenv.toolchain.posix.toolchain_folder import materialize
from cudaenv.toolchain.resolve import find


def remember(store: Store, key: str, home: Path) -> None:
    """The caller holds the index's lock."""
    if "/" not in key and len(os.fsencode(key)) < 250:
        link_atomically(store.index / f"={key}", home)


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
