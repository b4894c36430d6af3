"""The one interface to all that Linux and Windows do differently once a toolchain is chosen."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from cudaenv.base.context import Context
from cudaenv.store.entries import Store
from cudaenv.toolchain.resolve import Toolchain

if TYPE_CHECKING:
    from cudaenv.toolchain.variables import Changes


class Platform(Protocol):
    """posix/platform.py and windows/platform.py."""

    SHELLS: tuple[str, ...]  # that get a hook

    def home_of(self, store: Store, toolchain: Toolchain) -> Path:
        """The directory for CUDA_HOME, made if need be."""

    def completed(self, store: Store, toolchain: Toolchain, changes: "Changes", plain_gcc: bool) -> "Changes":
        """Add the host compiler, and what else a build needs here."""

    def smoke_test(self, store: Store, toolchain: Toolchain, scratch: Path) -> str | None:
        """Why a toolchain, which may still be staged, cannot compile; None if it can."""

    def write_shims(self, store: Store) -> None: ...

    def run_tool(self, store: Store, tool: str, arguments: list[str]) -> int:
        """Do a shim's work."""

    def startup_file(self, context: Context, shell: str) -> Path: ...

    def check_startup(self, context: Context, shell: str) -> None:
        """Fail if the shell would refuse to run its start-up file."""


def current() -> Platform:
    if sys.platform == "win32":
        from cudaenv.toolchain.windows import platform
    else:
        from cudaenv.toolchain.posix import platform
    return platform


def existing_home(store: Store, toolchain: Toolchain) -> Path:
    """`home_of` for commands that only report, and must be quick."""
    home = toolchain.home(store)
    return home if os.path.exists(home / ".nvcc") else current().home_of(store, toolchain)
