"""The code that each shell evaluates at start-up."""

from pathlib import Path

from cudaenv.base import host, quoting
from cudaenv.base.files import shipped
from cudaenv.store.entries import Store
from cudaenv.toolchain.launcher import launcher_path, python

EXTENSIONS = {"bash": "bash", "zsh": "zsh", "fish": "fish", "powershell": "ps1"}


def hook_file(store: Store, shell: str) -> Path:
    """Start-up files name these, so their places never change."""
    return store.settings.shim_home / f"hook.{EXTENSIONS[shell]}"


def completion_text(shell: str) -> str:
    return shipped("completions", f"cudaenv.{EXTENSIONS[shell]}")


def hook_text(store: Store, shell: str) -> str:
    settings = store.settings
    if shell == "powershell":
        named = {
            "shims": settings.shims,
            "global": settings.global_file,
            "generation": store.index / ".generation",
            "python": python(),
            "launcher": launcher_path(settings),
        }
        text = "".join(f"$global:_ce_{name} = {quoting.powershell(value)}\n" for name, value in named.items())
        text += shipped("shims", "hook.ps1")
    elif shell == "fish":
        named = {"shims": settings.shim_home, "cache": settings.cache, "global": settings.global_file}
        named["platform"] = host.platform()
        text = "".join(f"set -g _ce_{name} {quoting.fish(value)}\n" for name, value in named.items())
        text += shipped("shims", "hook.fish")
    else:
        from cudaenv.toolchain.posix.scripts import piece, selection_values

        text = selection_values(settings) + piece("select.sh") + piece("hook.sh") + piece(f"hook.{shell}")
    return text + completion_text(shell)
