"""What a build needs on Windows besides CUDA_HOME. torch passes the shims by, so it cannot be done in them."""

import os

from cudaenv.machine import msvc, windows_paths
from cudaenv.store.entries import Store
from cudaenv.toolchain.resolve import Toolchain
from cudaenv.toolchain.variables import Changes

_CHECKS_OFF = "-allow-unsupported-compiler -D_ALLOW_COMPILER_AND_STL_VERSION_MISMATCH"
_OF_CMD = ("PATH", "PROMPT", "PATHEXT", "COMSPEC")


def with_msvc(store: Store, toolchain: Toolchain, changes: Changes) -> Changes:
    """nvcc gets no -ccbin here: with torch's --use-local-env it refuses any cl.exe but the one on PATH."""
    environ = store.context.environ
    variables = changes.variables | usable_temp_and_shell(store)
    homes = [windows_paths.safe_path(entry.home) for entry in (toolchain.toolkit, *toolchain.addons)]
    libraries = [home / name for home in homes for name in ("bin", "bin/x64", "bin/x86_64")]
    path = list(dict.fromkeys([*changes.path, *(str(folder) for folder in libraries if folder.is_dir())]))
    toolset = msvc.choose(
        msvc.Toolkit(toolchain.toolkit.version, toolchain.toolkit.home), toolchain.msvc, msvc.toolsets(store.context)
    )
    loaded = msvc.environment_of(toolset, {**environ, **variables})
    inherited = environ.get("PATH", "").split(os.pathsep)
    of_toolset = [
        folder for folder in loaded["PATH"].split(os.pathsep) if folder not in inherited or toolset.version in folder
    ]
    variables |= {name: value for name, value in loaded.items() if name not in _OF_CMD and environ.get(name) != value}
    variables["DISTUTILS_USE_SDK"] = "1"  # or setuptools loads the newest Visual Studio over this one
    for name, folder in (("INCLUDE", "include"), ("LIB", "lib\\x64")) if toolchain.addons else ():
        variables[name] = os.pathsep.join([*(str(home / folder) for home in homes[1:]), loaded.get(name, "")])
    if toolchain.msvc and toolchain.msvc.endswith(msvc.UNSUPPORTED):
        variables["NVCC_APPEND_FLAGS"] = f"{environ.get('NVCC_APPEND_FLAGS', '')} {_CHECKS_OFF}".strip()
    return Changes(variables, [*path, *filter(None, of_toolset)])


def usable_temp_and_shell(store: Store) -> dict[str, str]:
    """For the two variables that make nvcc exit with no message."""
    environ = store.context.environ
    found: dict[str, str] = {}
    if windows_paths.temp_fault(environ) and (temp := windows_paths.usable_temp(environ, store.settings.cache)):
        found |= {"TEMP": str(temp), "TMP": str(temp)}
    if windows_paths.comspec_fault(environ):
        found["COMSPEC"] = windows_paths.system_shell(environ)
    return found
