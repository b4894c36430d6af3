"""The environment of a build on this machine."""

import os
from collections.abc import Mapping

from cudaenv.base.host import OS
from cudaenv.catalog import architectures
from cudaenv.machine.gpu import read_hardware
from cudaenv.machine.programs import reaches_a_shim
from cudaenv.machine.torch import active_torch
from cudaenv.selection.pin import SYSTEM
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform, record
from cudaenv.toolchain.resolve import Toolchain
from cudaenv.toolchain.variables import (
    ARCH_LIST,
    Changes,
    compiler_variables,
    fixed_variables,
    search_paths,
    target_variables,
)


def environment_for(store: Store, toolchain: Toolchain | None, more: Mapping[str, str] | None = None) -> dict[str, str]:
    """The whole environment for a build, in place of whatever was chosen further out."""
    clean = record.undone(store.settings, store.context.environ)
    changes = build_changes(Store(store.context._replace(environ=clean)), toolchain) if toolchain else Changes({}, [])
    return record.applied(clean, changes._replace(variables={**changes.variables, **(more or {})}))


def build_changes(store: Store, toolchain: Toolchain, *, sets_plain_gcc: bool = True) -> Changes:
    """What a build on this machine needs, given what this process has inherited."""
    environ, home = store.context.environ, platform.current().home_of(store, toolchain)
    variables = fixed_variables(toolchain, home)
    for name, value in compiler_variables(toolchain, home).items():
        if sets_plain_gcc and environ.get(name) and not reaches_a_shim(store.settings, environ[name]):
            variables[name] = value
    if sets_plain_gcc and toolchain.repair and not toolchain.compiler and OS.USES_GCC:
        # The user's own compiler stays, behind the wrapper that makes the repairs.
        for name, tool in (("CC", "gcc"), ("CXX", "g++")):
            if environ.get(name) and not reaches_a_shim(store.settings, environ[name]):
                variables |= {name: str(home / "gcc/bin" / tool), f"_CUDAENV_OWN_{name}": environ[name]}
    for name, folder in search_paths(toolchain, home).items():
        variables[name] = os.pathsep.join(filter(None, [str(folder), environ.get(name)]))
    if not toolchain.arch and (arch := default_targets(store, toolchain)):
        variables |= {name: value for name, value in target_variables(arch).items() if not environ.get(name)}
    changes = Changes(variables, [str(home / "bin")])
    return platform.current().completed(store, toolchain, changes, sets_plain_gcc)


def default_targets(store: Store, toolchain: Toolchain) -> str | None:
    """None where torch's and CMake's own choice is right."""
    gpus = sorted({gpu.sm for gpu in read_hardware(store.context).gpus})
    torch = active_torch(store.context, store.context.start) if gpus else None
    chosen = architectures.default(toolchain.toolkit.version, gpus, torch.known_targets() if torch else None)
    if chosen and chosen.notice and not store.context.environ.get(ARCH_LIST):
        _say_once(store, f"{toolchain.toolkit.name}-{max(gpus)}-{chosen.arch}", chosen.notice)
    return chosen.arch if chosen else None


def _say_once(store: Store, name: str, notice: str) -> None:
    mark = store.path / "notices" / name
    if not mark.exists():
        store.reporter.note(f"cudaenv: {notice}")
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        except OSError:
            pass  # a read-only store repeats the notice


def towards_the_shims(store: Store) -> Changes:
    """An inherited CUDA_HOME would quietly stand in for a missing toolkit. The shims' nvcc says what to install."""
    return Changes(dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), str(store.settings.shim_home)), [])


def chosen_environment(store: Store, toolchain: Toolchain | None) -> dict[str, str]:
    """The choice holds for every child, wherever it runs."""
    environment = environment_for(store, toolchain)
    environment["CUDAENV_VERSION"] = toolchain.request().word() if toolchain else SYSTEM
    return environment | ({"_CUDAENV_HOME": environment["CUDA_HOME"]} if toolchain else {})
