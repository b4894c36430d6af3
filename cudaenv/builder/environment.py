"""Where builds happen: a Python environment, its torch and a toolchain."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from cudaenv.builder.plan import Options
from cudaenv.catalog import architectures, facts
from cudaenv.compiler.repair import JOURNAL
from cudaenv.environments.installer import Pip, installed_versions
from cudaenv.machine.torch import InstalledTorch
from cudaenv.project.obstacles import TargetSources
from cudaenv.store.entries import Store
from cudaenv.toolchain.environment import chosen_environment
from cudaenv.toolchain.launcher import PAYLOAD
from cudaenv.toolchain.resolve import Toolchain


class Site(NamedTuple):
    store: Store
    options: Options
    pip: Pip
    torch: InstalledTorch | None
    toolchain: Toolchain  # with the targets, and the repairs if they are wanted
    jobs: int

    def environment(self) -> dict[str, str]:
        """For the installer, and for the proof."""
        environ = chosen_environment(self.store, self.toolchain)
        own = [str(self.pip.interpreter.scripts), str(self.pip.interpreter.program.parent)]
        folders = environ["PATH"].split(os.pathsep)
        count = next((n for n, folder in enumerate(folders) if not folder.startswith(environ["CUDA_HOME"])), 0)
        environ["PATH"] = os.pathsep.join([*folders[:count], *dict.fromkeys(own), *folders[count:]])
        return environ

    def build_environment(self, code: TargetSources, journal: Path) -> dict[str, str]:
        """For the project's own code."""
        environ, data = self.environment(), facts.load("building")
        switches = dict(data["switches"])
        for name in re.findall(
            rf"""["']({data["switch_pattern"]})["']([^\n]{{0,40}})""", "\n".join(code.scripts.values())
        ):
            switches[name[0]] = "TRUE" if "TRUE" in name[1] else "1"
        environ = switches | environ | {JOURNAL: str(journal), "PYTHONUNBUFFERED": "1"}
        environ |= dict.fromkeys(("MAX_JOBS", "CMAKE_BUILD_PARALLEL_LEVEL"), str(self.jobs))
        environ["CMAKE_ARGS"] = " ".join([environ.get("CMAKE_ARGS", ""), *self.cmake_targets()]).strip()
        environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(PAYLOAD / "site"), environ.get("PYTHONPATH")]))
        environ["_CUDAENV_HELPERS"] = os.pathsep.join(str(path.parent) for path in code.target.helpers)
        return environ | ({} if self.options.repair else {"_CUDAENV_NO_REPAIR": "1"})

    def cmake_targets(self) -> list[str]:
        """The second is what CMake takes `native` to mean, if it finds no GPU itself."""
        listed = architectures.cmake_list(str(self.toolchain.arch))
        return [f"-DCMAKE_CUDA_ARCHITECTURES={listed}", f"-DCMAKE_CUDA_ARCHITECTURES_NATIVE={listed}"]

    def constraints(self, folder: Path) -> list[str]:
        """The installer's options that keep it from replacing torch, or from breaking it."""
        have = installed_versions(self.pip.interpreter)
        lines = [f"torch=={have['torch']}"] if "torch" in have else []
        lines += (
            [bound for bound in facts.torch_bounds(self.torch.version) if bound.startswith("numpy")]
            if self.torch
            else []
        )
        path = folder / "constraints.txt"
        path.write_text("".join(f"{line}\n" for line in lines))
        return ["--constraint", str(path)]
