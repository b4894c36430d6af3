"""Running a command with the whole build environment."""

import os
import re
import shutil

from cudaenv.base.errors import CudaenvError, NotInstalledError, ToolMissingError
from cudaenv.base.host import OS
from cudaenv.install.request import Contents, Size
from cudaenv.machine.programs import is_ours
from cudaenv.machine.torch import active_torch
from cudaenv.project.detect import NoTorchError
from cudaenv.project.pin import SYSTEM
from cudaenv.project.selection import Selection, select
from cudaenv.store.entries import Store
from cudaenv.toolchain.environment import build_environment
from cudaenv.toolchain.rehash import refresh_if_stale
from cudaenv.toolchain.resolve import Toolchain, find
from cudaenv.workflows.implied import implied_request


def run(store: Store, cuda: str | None, command: tuple[str, ...]) -> int:
    """The command's exit code, or minus the signal that ended it."""
    selection = select(store.context, cuda)
    toolchain = ensure_toolchain(store, selection)
    environment = environment_for(store, toolchain)
    if toolchain:
        _mention_build_isolation(store, command, selection)
    program = shutil.which(command[0], path=environment.get("PATH"))
    if program is None:
        raise ToolMissingError(f"{command[0]}: command not found", "check its name, and that its environment is active")
    code = OS.run_to_end([program, *command[1:]], environment)
    if code > 0:
        store.reporter.note("cudaenv: if a build failed, `cudaenv explain LOG` names the cause in its output")
    return code


def environment_for(store: Store, toolchain: Toolchain | None) -> dict[str, str]:
    environment = _without_outer_choice(store)
    environment["CUDAENV_VERSION"] = toolchain.request().word() if toolchain else SYSTEM
    if toolchain:
        inner = Store(store.context._replace(environ=environment))
        environment |= build_environment(inner, toolchain).applied(environment)
        environment["_CUDAENV_HOME"] = environment["CUDA_HOME"]
    return environment


def ensure_toolchain(store: Store, selection: Selection) -> Toolchain | None:
    try:
        request = implied_request(store, selection)._replace(contents=Contents(Size.AS_INSTALLED))
    except NoTorchError as error:
        if selection.scope != "default":
            raise
        store.reporter.note(f"cudaenv: {error}; nothing is selected, so the system's compilers are used")
        return None
    if request.choice.version == SYSTEM:
        return None
    if not request.origin.lock:
        try:
            toolchain = find(store, request.choice, request.where)
        except NotInstalledError:
            pass
        else:
            _refresh_if_writable(store)
            return toolchain
    from cudaenv.install.installer import install

    return install(store, request)


def _refresh_if_writable(store: Store) -> None:
    """A compute node may see the home directory read-only."""
    if os.access(store.settings.cache, os.W_OK) or not store.settings.cache.exists():
        try:
            refresh_if_stale(store)
        except CudaenvError as error:
            store.reporter.warn(str(error))


def _without_outer_choice(store: Store) -> dict[str, str]:
    """The environment without what the hook or an outer `exec` set for a toolchain, which may be another one."""
    environment = dict(store.context.environ)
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


def _mention_build_isolation(store: Store, command: tuple[str, ...], selection: Selection) -> None:
    line = " ".join(command)
    builds_a_source = re.search(r"\bpip3? (install|wheel)\b.* (-e|\.\S*|git\+\S+|\S+\.tar\.gz)( |$)", line)
    if builds_a_source and "--no-build-isolation" not in line and active_torch(store.context, selection.directory):
        store.reporter.note(
            "cudaenv: without --no-build-isolation, pip may hide this environment's torch from the build"
        )
