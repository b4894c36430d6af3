import os
import re
import shutil

import click

from cudaenv.base import output
from cudaenv.base.errors import CudaenvError, NotInstalledError, ToolMissingError
from cudaenv.cli.common import open_store
from cudaenv.install.implied import wish_for
from cudaenv.machine.programs import is_ours
from cudaenv.project.detect import NoTorchError
from cudaenv.project.pin import SYSTEM
from cudaenv.project.selection import Selection, select
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform
from cudaenv.toolchain.environment import build_environment
from cudaenv.toolchain.follow_torch import active_torch
from cudaenv.toolchain.rehash import refresh_if_stale
from cudaenv.toolchain.resolve import Toolchain, find


@click.command("exec", context_settings={"allow_interspersed_args": False})
@click.option("--cuda", metavar="VERSION", help="Use this version, whatever is selected.")
@click.argument("command", nargs=-1, required=True, type=click.UNPROCESSED)
def exec_command(cuda: str | None, command: tuple[str, ...]) -> None:
    """Run COMMAND with the whole build environment, installing what is missing first."""
    store = open_store()
    selection = select(store.settings, cuda)
    toolchain = _toolchain(store, selection)
    environment = _without_outer_choice(store)
    environment["CUDAENV_VERSION"] = toolchain.request().word() if toolchain else SYSTEM
    if toolchain:
        os.environ.clear()
        os.environ.update(environment)
        environment |= build_environment(store, toolchain).applied()
        environment["_CUDAENV_HOME"] = environment["CUDA_HOME"]
        _mention_build_isolation(command, selection)
    program = shutil.which(command[0], path=environment.get("PATH"))
    if program is None:
        raise ToolMissingError(f"{command[0]}: command not found", "check its name, and that its environment is active")
    code = platform.run_to_end([program, *command[1:]], environment)
    if code > 0:
        output.note("cudaenv: if a build failed, `cudaenv explain LOG` names the cause in its output")
    platform.exit_as(code)


def _toolchain(store: Store, selection: Selection) -> Toolchain | None:
    try:
        wish = wish_for(store, selection)._replace(keeps_contents=True)
    except NoTorchError as error:
        if selection.scope != "default":
            raise
        output.note(f"cudaenv: {error}; nothing is selected, so the system's compilers are used")
        return None
    if wish.request.version == SYSTEM:
        return None
    if not wish.lock:
        try:
            toolchain = find(store, wish.request, wish.where)
        except NotInstalledError:
            pass
        else:
            _refresh_if_writable(store)
            return toolchain
    from cudaenv.install.installer import install

    return install(store, wish)


def _refresh_if_writable(store: Store) -> None:
    """A compute node may see the home directory read-only."""
    if os.access(store.settings.cache, os.W_OK) or not store.settings.cache.exists():
        try:
            refresh_if_stale(store)
        except CudaenvError as error:
            output.warn(str(error))


def _without_outer_choice(store: Store) -> dict[str, str]:
    """The environment without what the hook or an outer `exec` set for a toolchain, which may be another one."""
    environment = dict(os.environ)
    for name in environment.pop("_CUDAENV_NAMES", "").split():
        was = environment.pop(f"_CUDAENV_WAS_{name}", "u")
        if environment.pop(f"_CUDAENV_SET_{name}", None) == environment.get(name):
            environment.pop(name, None)
            environment |= {name: was[1:]} if was.startswith("x") else {}
    outer = environment.pop("_CUDAENV_HOME", None)
    folders = environment.get("PATH", os.defpath).split(os.pathsep)
    own = (folder for folder in folders if folder == str(store.settings.shims) or not is_ours(store.settings, folder))
    environment["PATH"] = os.pathsep.join(own)
    if outer:
        compilers = {"CC": "gcc", "CXX": "g++"}
        for name in [name for name, value in environment.items() if value.startswith(outer) and name != "PATH"]:
            del environment[name]
            environment |= {name: compilers[name]} if name in compilers else {}
    return environment


def _mention_build_isolation(command: tuple[str, ...], selection: Selection) -> None:
    line = " ".join(command)
    builds_a_source = re.search(r"\bpip3? (install|wheel)\b.* (-e|\.\S*|git\+\S+|\S+\.tar\.gz)( |$)", line)
    if builds_a_source and "--no-build-isolation" not in line and active_torch(selection.directory):
        output.note("cudaenv: without --no-build-isolation, pip may hide this environment's torch from the build")
