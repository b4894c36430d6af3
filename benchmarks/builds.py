"""`cudaenv build` beside pip, with torch 2.3.1 and CUDA 12.1."""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.calls import CUDAENV
from benchmarks.installs import online_environment
from benchmarks.measure import Command, row
from cudaenv.base.files import remove

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/torch-extension"
UV = str(Path(sys.executable).with_name("uv"))
PACKAGES = ("torch==2.3.1", "numpy<2", "setuptools<80", "wheel", "ninja", "pip")
SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
flags = {{"cxx": [], "nvcc": [f"-gencode=arch=compute_{{sm}},code=sm_{{sm}}" for sm in {targets}]}}
extension = CUDAExtension("twice", ["module.cpp", "kernel.cu"], extra_compile_args=flags)
setup(name="twice", ext_modules=[extension], cmdclass={{"build_ext": BuildExtension}})
"""


def run(scratch: Path) -> None:
    project, environment = scratch / "project", online_environment(scratch) | {"UV_NATIVE_TLS": "1"}
    shutil.copytree(EXAMPLE, project)
    # As paper repositories have it: the kernel's own file includes all of torch.
    (project / "kernel.cu").write_text("#include <torch/extension.h>\n" + (EXAMPLE / "kernel.cu").read_text())
    first, second = (_environment(scratch / name, environment) for name in ("first", "second"))
    environment |= {"VIRTUAL_ENV": str(first), "PATH": f"{first}/bin:{environment['PATH']}"}
    Command([CUDAENV, "sync", "--minimal"], project, environment).once()
    options = ["--no-build-isolation", "--no-cache-dir", "--no-deps", "--force-reinstall"]
    pip = Command([CUDAENV, "exec", "pip", "install", *options, "."], project, environment)
    build = Command([CUDAENV, "build", "--arch", "8.0"], project, environment)

    def from_nothing(command: Command) -> float:
        for folder in (project / "build", *scratch.glob("root/*/builds")):
            remove(folder)
        return command.once()

    def cold(targets: list[int]) -> tuple[float, float]:
        (project / "setup.py").write_text(SETUP.format(targets=targets))
        theirs = from_nothing(pip)
        return from_nothing(build), theirs

    ours, theirs = cold([60, 61, 70, 75, 80])
    row("cold `build`, five hard-coded targets", ours, {"pip": (theirs, 0.6)})
    again = build._replace(words=[*build.words, "--python", second])
    row("the same, into a second environment", again.once(), {"pip": (theirs, 0.15)})
    ours, theirs = cold([80])
    row("cold `build`, with nothing to save", ours, {"pip": (theirs, 1.1)})


def _environment(folder: Path, environment: dict[str, str]) -> Path:
    Command([UV, "venv", "--python", os.path.realpath(sys.executable), folder], folder.parent, environment).once()
    Command([UV, "pip", "install", "--compile-bytecode", "--python", folder, *PACKAGES], folder, environment).once()
    return folder
