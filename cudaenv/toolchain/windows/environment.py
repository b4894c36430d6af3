"""What a build needs on Windows besides CUDA_HOME. torch passes the shims by, so it cannot be done in them."""

import os
from pathlib import Path

from cudaenv.machine import msvc, windows_paths
from cudaenv.machine.cuda_home import nvcc_of
from cudaenv.machine.smoke_test import compile_failure
from cudaenv.store.entries import Store
from cudaenv.toolchain.environment import Changes
from cudaenv.toolchain.resolve import Toolchain

_CHECKS_OFF = "-allow-unsupported-compiler -D_ALLOW_COMPILER_AND_STL_VERSION_MISMATCH"
_OF_CMD = ("PATH", "PROMPT", "PATHEXT", "COMSPEC")


def with_msvc(store: Store, toolchain: Toolchain, changes: Changes) -> Changes:
    """nvcc gets no -ccbin here: with torch's --use-local-env it refuses any cl.exe but the one on PATH."""
    variables = changes.variables | repairs(store)
    homes = [windows_paths.safe_path(entry.home) for entry in (toolchain.toolkit, *toolchain.addons)]
    libraries = [home / name for home in homes for name in ("bin", "bin/x64", "bin/x86_64")]
    path = list(dict.fromkeys([*changes.path, *(str(folder) for folder in libraries if folder.is_dir())]))
    toolset = msvc.choose(toolchain.toolkit, toolchain.msvc, msvc.toolsets())
    loaded = msvc.environment_of(toolset, {**os.environ, **variables})
    inherited = os.environ.get("PATH", "").split(os.pathsep)
    of_toolset = [
        folder for folder in loaded["PATH"].split(os.pathsep) if folder not in inherited or toolset.version in folder
    ]
    variables |= {
        name: value for name, value in loaded.items() if name not in _OF_CMD and os.environ.get(name) != value
    }
    variables["DISTUTILS_USE_SDK"] = "1"  # or setuptools loads the newest Visual Studio over this one
    for name, folder in (("INCLUDE", "include"), ("LIB", "lib\\x64")) if toolchain.addons else ():
        variables[name] = os.pathsep.join([*(str(home / folder) for home in homes[1:]), loaded.get(name, "")])
    if toolchain.msvc and toolchain.msvc.endswith(msvc.UNSUPPORTED):
        variables["NVCC_APPEND_FLAGS"] = f"{os.environ.get('NVCC_APPEND_FLAGS', '')} {_CHECKS_OFF}".strip()
    return Changes(variables, [*path, *filter(None, of_toolset)])


def repairs(store: Store) -> dict[str, str]:
    """For the two variables that make nvcc exit with no message."""
    found: dict[str, str] = {}
    if windows_paths.temp_fault() and (temp := windows_paths.usable_temp(store.settings.cache)):
        found |= {"TEMP": str(temp), "TMP": str(temp)}
    if windows_paths.comspec_fault():
        found["COMSPEC"] = windows_paths.system_shell()
    return found


def compile_failure_on_windows(store: Store, toolchain: Toolchain, scratch: Path) -> str | None:
    try:
        changes = with_msvc(store, toolchain, Changes({}, []))
    except msvc.MsvcError as error:
        return f"{error}; {error.hint}"
    nvcc = nvcc_of(windows_paths.safe_path(toolchain.toolkit.home))
    return compile_failure(
        nvcc, toolchain.toolkit.version, scratch, {**os.environ, **changes.applied()}, installing=False
    )
