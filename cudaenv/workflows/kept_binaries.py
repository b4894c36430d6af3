"""uv leaves an installed package as it is while its version is the same, and has no setting against that."""

import os
import zlib
from contextlib import suppress
from pathlib import Path

from cudaenv.base.files import write_atomically
from cudaenv.base.reporter import Reporter
from cudaenv.store.entries import Store
from cudaenv.toolchain.resolve import Toolchain

_ADVICE = "`uv sync` keeps the extensions that it has built; run `uv sync --reinstall-package NAME` for each"


def warn_after_change(reporter: Reporter, project: Path) -> None:
    if os.path.exists(project / "uv.lock") and os.path.isdir(project / ".venv"):
        reporter.warn(_ADVICE)


def mention_kept_binaries(store: Store, toolchain: Toolchain, command: tuple[str, ...]) -> None:
    """When uv is about to sync a project that it last synced with another toolchain."""
    if Path(command[0]).stem != "uv" or not {"sync", "run"} & set(command[1:3]) or store.context.start is None:
        return
    last = store.path / "notices" / f"uv-{zlib.crc32(os.fsencode(store.context.start)):08x}"
    with suppress(OSError):  # a read-only store remembers nothing
        reinstalls = any(word.startswith("--reinstall") for word in command)
        if last.exists() and last.read_text() != toolchain.name and not reinstalls:
            store.reporter.warn(f"the toolchain has changed, but {_ADVICE}")
        write_atomically(last, toolchain.name)
