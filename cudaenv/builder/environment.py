"""Where builds happen: a Python environment, its torch and a toolchain."""

import os
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.versions import minor
from cudaenv.builder.options import BuildOptions
from cudaenv.catalog import architectures, facts
from cudaenv.environments.installer import Installer, packages_of
from cudaenv.machine.interpreter import Interpreter
from cudaenv.machine.torch import InstalledTorch
from cudaenv.store.entries import Store
from cudaenv.toolchain.environment import chosen_environment
from cudaenv.toolchain.resolve import Toolchain
from cudaenv.toolchain.variables import target_variables


class BuildEnvironment(NamedTuple):
    store: Store
    options: BuildOptions
    installer: Installer
    torch: InstalledTorch | None
    toolchain: Toolchain
    arch: str
    jobs: int
    libraries: Path | None = None  # a prefix with system headers and libraries

    @property
    def interpreter(self) -> Interpreter:
        return self.installer.interpreter

    @property
    def cuda(self) -> str:
        return minor(self.toolchain.toolkit.version)

    def variables(self) -> dict[str, str]:
        """The toolchain's, with this Python's programs next on PATH. Only repairs replace a call's architectures."""
        repair = self.options.repair
        toolchain = self.toolchain._replace(arch=self.arch if repair else None, repair=repair)
        environ = chosen_environment(self.store, toolchain) | target_variables(self.arch)
        own = [str(self.interpreter.scripts), str(self.interpreter.program.parent)]
        folders = environ["PATH"].split(os.pathsep)
        count = next((n for n, folder in enumerate(folders) if not folder.startswith(environ["CUDA_HOME"])), 0)
        environ["PATH"] = os.pathsep.join([*folders[:count], *dict.fromkeys(own), *folders[count:]])
        return with_libraries(environ, self.libraries) if self.libraries else environ

    def toolchain_id(self) -> str:
        """Tells its compilers from all others, wherever they lie."""
        context, toolkit, compiler = self.store.context, self.toolchain.toolkit, self.toolchain.compiler
        host = f"{compiler.name} {compiler.manifest.source}" if compiler else ""
        for name, default in () if compiler else (("CC", "cc"), ("CXX", "c++")):
            host += context.output_of(*(context.environ.get(name, "").split() or [default]), "--version")
        nvcc = context.output_of(toolkit.home / "bin/nvcc", "--version") if toolkit.linked else toolkit.manifest.nvcc
        return " ".join([toolkit.version, str(nvcc), host, *(addon.name for addon in self.toolchain.addons)])

    def cmake_architectures(self) -> list[str]:
        """The second is what CMake takes `native` to mean, if it finds no GPU itself."""
        listed = architectures.cmake_list(self.arch)
        return [f"-DCMAKE_CUDA_ARCHITECTURES={listed}", f"-DCMAKE_CUDA_ARCHITECTURES_NATIVE={listed}"]

    def constraints(self) -> list[str]:
        """What keeps an installer from replacing torch, or from breaking it."""
        if not (self.torch and (installed := packages_of(self.interpreter).get("torch"))):
            return []
        bounds = facts.torch_bounds(self.torch.version)
        return [f"torch=={installed.version}", *(bound for bound in bounds if bound.startswith("numpy"))]


def with_libraries(environ: dict[str, str], prefix: Path) -> dict[str, str]:
    """After the user's own, and with a run path, so that a module finds them with no variable set."""
    include = prefix / "include"
    folders = {
        "CPATH": [include, *(include / name for name in facts.load("building")["include_subfolders"])],
        "CMAKE_PREFIX_PATH": [prefix],
        "PATH": [prefix / "bin"],
    }
    lists = {name: [environ.get(name), *(str(p) for p in paths if p.is_dir())] for name, paths in folders.items()}
    changes = {name: os.pathsep.join(filter(None, values)) for name, values in lists.items()}
    return environ | changes | {"_CUDAENV_LIBRARIES": str(prefix / "lib")}
