""".exe shims, which ninja can start: distlib's launcher, with a script that asks Python."""

import io
import os
import zipfile
from contextlib import suppress
from importlib import resources

from cudaenv.base.errors import ToolMissingError
from cudaenv.base.files import children, scratch_name, write_atomically
from cudaenv.catalog import targets
from cudaenv.machine.programs import system_program
from cudaenv.project.selection import select
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform
from cudaenv.toolchain.launcher import launcher_text, python
from cudaenv.toolchain.resolve import resolve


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
        if path.name not in names:
            with suppress(PermissionError):
                path.unlink()


def _shim(store: Store, tool: str) -> bytes:
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as file:
        script = launcher_text(store.settings, f'["shim", {tool!a}, *sys.argv[1:]]')
        file.writestr(zipfile.ZipInfo("__main__.py"), script)
    launcher = resources.files("distlib").joinpath("t64.exe").read_bytes()
    return launcher + f'#!"{python()}" -I\n'.encode() + archive.getvalue()


def run_tool(store: Store, tool: str, arguments: list[str]) -> int:
    from cudaenv.toolchain.windows.environment import repairs

    toolchain = resolve(store, select(store.settings))
    if toolchain is None:
        program = system_program(store.settings, tool)
        if program is None:
            raise ToolMissingError(f"there is no {tool} on PATH, and none is selected here", "run `cudaenv sync`")
        return platform.run_to_end([str(program), *arguments], dict(os.environ))
    program = platform.home_of(store, toolchain) / "bin" / f"{tool}.exe"
    if not program.is_file():
        raise ToolMissingError(f"CUDA {toolchain.toolkit.name} has no {tool}", "`cudaenv install` adds the usual tools")
    if tool == "nvcc" and toolchain.arch:
        arguments = targets.retargeted(arguments, toolchain.arch)
    return platform.run_to_end([str(program), *arguments], {**os.environ, **repairs(store)})
