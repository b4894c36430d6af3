""".exe shims, which ninja can start: distlib's launcher, with a script that asks Python."""

import io
import os
import zipfile
from contextlib import suppress
from importlib import resources

from cudaenv.base.files import children, scratch_name, write_atomically
from cudaenv.store.entries import Store
from cudaenv.store.ownership import is_own_shim_file
from cudaenv.toolchain.launcher import launcher_text, python


def write_shims(store: Store) -> None:
    shims = store.settings.shims
    programs = (path for entry in store.entries("toolkits") for path in children(entry.home / "bin"))
    names = {"nvcc.exe", *(path.name for path in programs if path.suffix == ".exe")}
    for name in names:
        content = _shim(store, name.removesuffix(".exe"))
        try:
            write_atomically(shims / name, content)
        except PermissionError:  # a running .exe cannot be replaced, but it can be renamed
            os.replace(shims / name, scratch_name(shims / name))
            write_atomically(shims / name, content)
    for path in children(shims):
        if path.name not in names and is_own_shim_file(store.settings.shim_home, path):
            with suppress(PermissionError):
                path.unlink()


def _shim(store: Store, tool: str) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        script = launcher_text(store.settings, f'["shim", {tool!a}, *sys.argv[1:]]')
        file.writestr(zipfile.ZipInfo("__main__.py"), script)
    launcher = resources.files("distlib").joinpath("t64.exe").read_bytes()
    return launcher + f'#!"{python()}" -I\n'.encode() + archive.getvalue()
