"""Paths that nvcc can use. It hands TEMP to cmd.exe unquoted, and reads paths in the local code page."""

import os
import sys
from collections.abc import Mapping
from pathlib import Path


def is_safe(path: str, *, spaces: bool) -> bool:
    return path.isascii() and (spaces or not set(path) & set(" &^()%!,;="))


def safe_path(path: Path, *, spaces: bool = True) -> Path:
    """The path itself if it will do, else its 8.3 form, where the disk keeps one."""
    if sys.platform != "win32" or is_safe(str(path), spaces=spaces):
        return path
    import ctypes

    buffer = ctypes.create_unicode_buffer(1024)
    return Path(buffer.value) if ctypes.windll.kernel32.GetShortPathNameW(str(path), buffer, len(buffer)) else path


def temp_fault(environ: Mapping[str, str]) -> str | None:
    """What is wrong with TEMP, for nvcc."""
    temp = environ.get("TEMP", "")
    if not os.path.isdir(temp):
        return "is not a folder"
    if not is_safe(temp, spaces=False):
        return "holds a space" if " " in temp else "holds a character outside plain ASCII letters"
    return None


def usable_temp(environ: Mapping[str, str], root: Path) -> Path | None:
    """The user's own folder by its short name, one in our root, or one that every user may write to."""
    drive = environ.get("SYSTEMDRIVE", "C:")
    public = Path(environ.get("PUBLIC") or f"{drive}/Users/Public")
    own = f"cudaenv-{environ.get('USERNAME', '').encode().hex()[:16]}"
    for folder in (Path(environ.get("TEMP") or root / "tmp"), root / "tmp", public / own):
        try:
            folder.mkdir(parents=folder != Path(environ.get("TEMP", "")), exist_ok=True)
        except OSError:
            continue
        if is_safe(str(short := safe_path(folder, spaces=False)), spaces=False):
            return short
    return None


def system_shell(environ: Mapping[str, str]) -> str:
    return os.path.join(environ.get("SYSTEMROOT", "C:\\Windows"), "System32", "cmd.exe")


def comspec_fault(environ: Mapping[str, str]) -> str | None:
    value = environ.get("COMSPEC", "")
    if not os.path.isfile(value):
        return "names no program"
    return None if os.path.basename(value).lower() == "cmd.exe" else "is not cmd.exe"
