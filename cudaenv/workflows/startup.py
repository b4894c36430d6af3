"""The line in a shell's start-up file. Links are followed: each file may be a link into a repository of dotfiles."""

import codecs
import os
import re
from pathlib import Path

from cudaenv.base import quoting
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import decode, rewrite_users_file
from cudaenv.store.entries import Store
from cudaenv.store.footprint import Footprint
from cudaenv.toolchain import platform
from cudaenv.toolchain.hooks import hook_file

_LOGIN_FILES = (".bash_profile", ".bash_login", ".profile")  # a login bash reads the first that exists


def startup_line(store: Store, shell: str) -> str:
    """It reads a file, so a new shell starts no Python, and does no harm once cudaenv is gone."""
    if shell == "powershell":
        path = quoting.powershell(hook_file(store, shell))
        return f"if (Test-Path -LiteralPath {path}) {{ . {path} }} # cudaenv"
    if shell == "fish":
        path = quoting.fish(hook_file(store, shell))
        return f"if test -f {path}; source {path}; end # cudaenv"
    path = quoting.sh(hook_file(store, shell))
    return f"if [ -f {path} ]; then . {path}; fi # cudaenv"


def install_line(store: Store, shell: str) -> dict[Path, bool]:
    """Says of each file whether the line had to be added."""
    platform.current().check_startup(store.context, shell)
    path, line = platform.current().startup_file(store.context, shell), startup_line(store, shell)
    lines = {path: line}
    if shell == "bash":  # `bash -lc`, as IDEs and batch systems run it, does not read .bashrc
        login = next((file for name in _LOGIN_FILES if (file := path.with_name(name)).exists()), None)
        guarded = line.replace("if [", 'if [ -n "${BASH_VERSION-}" ] && ! shopt -qo posix && [', 1)
        lines[login or path.with_name(".profile")] = guarded
    return {file: _add(store, file, text) for file, text in lines.items()}


def files_with_line(store: Store, shells: list[str]) -> list[Path]:
    paths = [platform.current().startup_file(store.context, shell) for shell in shells]
    paths += [path.with_name(name) for path in paths if path.name == ".bashrc" for name in _LOGIN_FILES]
    paths += map(Path, Footprint(store).startup_files)
    texts = {path: decode(path.read_bytes()) for path in paths if path.is_file()}
    return [path for path, text in texts.items() if any(_line_pattern(store, shell).search(text) for shell in shells)]


def remove_line(store: Store, path: Path, shells: list[str]) -> None:
    footprint, data = Footprint(store), path.read_bytes()
    was = footprint.startup_files.pop(str(path), {})
    encoding = _encoding_of(data)
    text = data.decode(encoding, "surrogateescape")
    for shell in shells:
        is_last = any(found.end() == len(text) for found in _line_pattern(store, shell).finditer(text))
        text = _line_pattern(store, shell).sub("", text)
        text = re.sub(r"\r?\n\Z", "", text) if is_last and was.get("ended") else text
    if was.get("made") and not text.lstrip("\ufeff"):
        path.unlink()
    else:
        rewrite_users_file(path, text.encode(encoding, "surrogateescape"))
    if was:
        footprint.save()


def _line_pattern(store: Store, shell: str) -> re.Pattern[str]:
    """Our lines for this root. Another root's are not ours to remove."""
    ending = startup_line(store, shell).partition("if ")[2]
    return re.compile(rf"(?m)(?:^|(?<=\ufeff))[ \t]*if (?:.*posix && )?{re.escape(ending)}[ \t]*(?:\r?\n|\Z)")


def _add(store: Store, path: Path, line: str) -> bool:
    data = path.read_bytes() if path.exists() else b""
    text = decode(data)
    if line in text.splitlines():
        return False
    footprint, unended = Footprint(store), bool(text) and not text.endswith("\n")
    footprint.startup_files[str(path)] = {"made": not path.exists(), "ended": unended}
    footprint.save()
    mark = "\ufeff" if path.suffix == ".ps1" and not data else ""  # or PowerShell 5.1 reads the local code page
    path.parent.mkdir(parents=True, exist_ok=True)
    added = mark + (os.linesep if unended else "") + line + os.linesep
    _append(path, added.encode(_encoding_of(data), "surrogateescape"))
    return True


def _append(path: Path, data: bytes) -> None:
    """All of it or, as on a full disk, none."""
    existed = path.exists()
    with path.open("ab", buffering=0) as file:
        size = file.tell()
        try:
            while data:
                data = data[file.write(data) :]
            os.fsync(file.fileno())  # a quota on NFS shows only now
            return
        except OSError as error:
            file.truncate(size)
            failure = CudaenvError(f"cannot add to {path}: {error.strerror}; it is as it was", "free some space there")
    if not existed:
        path.resolve().unlink()
    raise failure


def _encoding_of(data: bytes) -> str:
    """To write in, so that every other byte stays as it is."""
    return {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}.get(data[:2], "utf-8")
