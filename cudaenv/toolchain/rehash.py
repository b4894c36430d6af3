"""Writing everything that follows from the store: shims, hooks, toolchains and the index."""

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cudaenv
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children, remove, write_atomically
from cudaenv.base.host import OS
from cudaenv.store.entries import KINDS, Store
from cudaenv.store.publish import discard
from cudaenv.toolchain import platform
from cudaenv.toolchain.hooks import hook_file, hook_text
from cudaenv.toolchain.launcher import attachment_files, launcher_path, launcher_text, python


def rehash(store: Store) -> None:
    with changing(store):
        pass


@contextmanager
def changing(store: Store) -> Iterator[None]:
    """Surrounds each change to the store. The index goes first, so a kill can leave it missing but never wrong."""
    from cudaenv.store.locks import locked

    check_folders(store)
    for kind in KINDS:
        store.entries(kind)  # a store of a newer format is refused here, before its index is touched
    with locked(store, "index", "writing the shims"):
        for path in children(store.index):
            if path.is_dir() and not path.is_symlink():
                discard(store, path)  # shims take no lock, and may be writing there
            else:
                remove(path)
        try:
            yield
        finally:
            _write_everything(store)


def refresh_if_stale(store: Store) -> None:
    """After an upgrade of cudaenv or of its Python, a purge, or a change in a shared store."""
    try:
        fresh = (store.index / ".stamp").read_text() == _stamp(store) and launcher_path(store.settings).exists()
    except (OSError, ValueError):
        fresh = False
    if not (fresh and (store.settings.shims / f"nvcc{OS.EXE}").exists()):
        rehash(store)


def check_folders(store: Store) -> None:
    """nvcc hands its own paths to a shell inside double quotes, and PATH has no way to quote."""
    for folder in (store.settings.data, store.settings.cache):
        if found := next((character for character in str(folder) if character in OS.UNUSABLE_IN_ROOT), None):
            raise CudaenvError(
                f"nvcc cannot work from a path that holds {found!r}: {folder}",
                "set CUDAENV_ROOT to a folder without that character",
            )


def _write_everything(store: Store) -> None:
    write_atomically(launcher_path(store.settings), launcher_text(store.settings))
    for shell in platform.current().SHELLS:
        # Without the mark, PowerShell 5.1 reads a file in the local code page.
        mark = "\ufeff" if shell == "powershell" else ""
        write_atomically(hook_file(store, shell), mark + hook_text(store, shell))
    for path, text in attachment_files(store).items():
        write_atomically(path, text)
    platform.current().write_shims(store)
    write_atomically(store.index / ".generation", os.urandom(8).hex() + "\n")
    write_atomically(store.index / ".stamp", _stamp(store))


def _stamp(store: Store) -> str:
    """Changes whenever what `rehash` would write may have."""
    watched = [
        Path(cudaenv.__file__),
        Path(__file__),
        *(root / name for root in store.roots() for name in (*KINDS, "pairings")),
    ]
    times = [(str(path), path.stat().st_mtime_ns) for path in watched if os.path.exists(path)]
    return f"{zlib.crc32(ascii((cudaenv.__version__, python(), times)).encode()):08x}"
