import os
from functools import partial
from pathlib import Path

import click

from cudaenv.base import quoting
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import decode
from cudaenv.base.host import OS
from cudaenv.cli.common import SHELLS, open_store
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform
from cudaenv.toolchain.hooks import hook_file, hook_text
from cudaenv.toolchain.rehash import refresh_if_stale


@click.command("init")
@click.argument("words", metavar="[-] [SHELL]", nargs=-1)
@click.option("--path", "path_only", is_flag=True, help="Print only the line that puts the shims on PATH (POSIX sh).")
@click.option("--install", is_flag=True, help="Add the hook to the shell's start-up file.")
def init_command(words: tuple[str, ...], path_only: bool, install: bool) -> None:
    """Set up a shell. `init SHELL` and `init -` print the hook, for eval."""
    names = [{"pwsh": "powershell"}.get(word, word) for word in words if word != "-"]
    if len(names) > 1 or (names and names[0] not in SHELLS and not path_only):
        raise click.UsageError(f"SHELL is one of {', '.join(SHELLS)}")
    store = open_store()
    shell = names[0] if names else OS.calling_shell(store.context.environ)
    refresh_if_stale(store)
    if path_only or (shell == "sh" and words and not install):
        from cudaenv.toolchain.posix.shims import path_line

        print(path_line(store))
        return
    shell = os.path.basename(store.context.environ.get("SHELL", "bash")) if shell == "sh" else shell
    if shell not in SHELLS:
        raise CudaenvError(f"there is no hook for {shell}", 'put `eval "$(cudaenv init --path)"` in its start-up file')
    startup = partial(platform.current().startup_file, store.context, shell)
    if install:
        _add_line(startup(), _startup_line(store, shell))
    elif words:
        print(hook_text(store, shell))
    else:
        store.reporter.note(f"Run `cudaenv init --install`, or add this line to {startup()} yourself:\n")
        print(_startup_line(store, shell))


def _startup_line(store: Store, shell: str) -> str:
    """It reads a file, so a new shell starts no Python, and does no harm once cudaenv is gone."""
    if shell == "powershell":
        path = quoting.powershell(hook_file(store, shell))
        return f"if (Test-Path -LiteralPath {path}) {{ . {path} }} # cudaenv"
    if shell == "fish":
        path = quoting.fish(hook_file(store, shell))
        return f"if test -f {path}; source {path}; end # cudaenv"
    path = quoting.sh(hook_file(store, shell))
    return f"if [ -f {path} ]; then . {path}; fi # cudaenv"


def _add_line(path: Path, line: str) -> None:
    """Appends in place, in the file's own encoding: it may be a link into a repository of dotfiles."""
    data = path.read_bytes() if path.exists() else b""
    text = decode(data)
    if line in text.splitlines():
        print(f"{path} loads cudaenv already")
        return
    encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(data[:2], "utf-8")
    mark = "\ufeff" if path.suffix == ".ps1" and not data else ""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding=encoding, errors="surrogateescape") as file:
        file.write(mark + ("\n" if text and not text.endswith("\n") else "") + line + "\n")
    print(f"added a line to {path}; it takes effect in new shells")
