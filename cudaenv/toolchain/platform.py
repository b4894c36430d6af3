"""The seam between the platforms: all that Linux and Windows do differently once a toolchain is chosen."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

from cudaenv.store.entries import Store
from cudaenv.toolchain.resolve import Toolchain

if TYPE_CHECKING:
    from cudaenv.toolchain.environment import Changes


def home_of(store: Store, toolchain: Toolchain) -> Path:
    """The directory for CUDA_HOME, made if need be."""
    if sys.platform == "win32":
        from cudaenv.machine.windows_paths import safe_path

        return safe_path(toolchain.home(store))
    from cudaenv.toolchain.posix.toolchain_folder import materialize

    return materialize(store, toolchain)


def existing_home(store: Store, toolchain: Toolchain) -> Path:
    """The same for commands that only report, and must be quick."""
    home = toolchain.home(store)
    return home if os.path.exists(home / ".nvcc") else home_of(store, toolchain)


def complete_environment(store: Store, toolchain: Toolchain, changes: "Changes", sets_plain_gcc: bool) -> "Changes":
    """Add the host compiler."""
    if sys.platform == "win32":
        from cudaenv.toolchain.windows.environment import with_msvc

        return with_msvc(store, toolchain, changes)
    gcc = [str(toolchain.home(store) / "gcc/bin")] if sets_plain_gcc else []
    return changes._replace(path=changes.path + gcc)


def check_toolchain(store: Store, toolchain: Toolchain, scratch: Path) -> str | None:
    """Why a toolchain, which may still be staged, cannot compile; None if it can."""
    if sys.platform == "win32":
        from cudaenv.toolchain.windows.environment import compile_failure_on_windows

        return compile_failure_on_windows(store, toolchain, scratch)
    from cudaenv.machine.smoke_test import compile_failure
    from cudaenv.toolchain.posix.toolchain_folder import materialize

    home = materialize(store, toolchain, scratch / "home")
    return compile_failure(home / "bin/nvcc", toolchain.toolkit.version, scratch, dict(os.environ), installing=True)


def write_shims(store: Store) -> None:
    if sys.platform == "win32":
        from cudaenv.toolchain.windows import shims
    else:
        from cudaenv.toolchain.posix import shims
    shims.write_shims(store)


def run_to_end(command: list[str], environment: dict[str, str]) -> int:
    """Run a command as if it were this process. Gives its exit code, or minus the signal that ended it."""
    if sys.platform == "win32":
        from cudaenv.base import windows as process
    else:
        from cudaenv.base import posix as process
    return process.run_to_end(command, environment)


def exit_as(code: int) -> NoReturn:
    if sys.platform == "win32":
        sys.exit(code - 2**32 if code >= 2**31 else code)  # a crash code must be passed on as a signed number
    if code < 0:
        import signal

        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code if code >= 0 else 128 - code)
