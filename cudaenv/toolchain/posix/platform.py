"""Linux, as toolchain/platform.py describes it."""

from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.machine.smoke_test import compile_failure
from cudaenv.machine.torch import active_torch
from cudaenv.store.entries import Store
from cudaenv.toolchain.posix.shims import write_shims as write_shims
from cudaenv.toolchain.posix.toolchain_folder import materialize
from cudaenv.toolchain.resolve import Toolchain
from cudaenv.toolchain.variables import Changes

SHELLS: tuple[str, ...] = ("bash", "zsh", "fish", "powershell")


def home_of(store: Store, toolchain: Toolchain) -> Path:
    return materialize(store, toolchain)


def completed(store: Store, toolchain: Toolchain, changes: Changes, plain_gcc: bool) -> Changes:
    home, torch = toolchain.home(store), active_torch(store.context, store.context.start)
    context = store.context._replace(environ={**store.context.environ, **changes.variables})
    lines = context.output_of(home / "libexec/caches", home.name, f"{torch.version}@{torch.cuda}" if torch else "")
    caches = dict(line.split("=", 1) for line in lines.splitlines())
    return Changes(changes.variables | caches, [*changes.path, str(home / "gcc/bin")] if plain_gcc else changes.path)


def smoke_test(store: Store, toolchain: Toolchain, scratch: Path) -> str | None:
    nvcc = materialize(store, toolchain, scratch / "home") / "bin/nvcc"
    return compile_failure(nvcc, toolchain.toolkit.version, scratch, store.context.environ, installing=True)


def run_tool(store: Store, tool: str, arguments: list[str]) -> int:
    return OS.run_to_end([str(store.settings.shims / tool), *arguments], store.context.environ)


def startup_file(context: Context, shell: str) -> Path:
    if context.home is None:
        raise CudaenvError("HOME is not set, so there is no start-up file", "set HOME")
    config = Path(context.environ.get("XDG_CONFIG_HOME") or context.home / ".config")
    return {
        "bash": context.home / ".bashrc",
        "zsh": Path(context.environ.get("ZDOTDIR") or context.home) / ".zshrc",
        "fish": config / "fish/config.fish",
        "powershell": config / "powershell/profile.ps1",
    }[shell]


def check_startup(context: Context, shell: str) -> None:
    """Only Windows has execution policies."""
