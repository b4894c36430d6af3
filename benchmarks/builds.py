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

    (project / "setup.py").write_text(SETUP.format(targets=[80]))
    shutil.copytree(project, scratch / "checkout")
    theirs = pip.once()
    remove(project / "build")
    row("cold `build`", build.once(), {"pip": (theirs, 0.5)})
    again = Command([*build.words, "--python", second], scratch / "checkout", environment)
    row("a second checkout, into a second environment", again.once(), {"pip": (theirs, 0.15)})
    with (project / "module.cpp").open("a") as file:
        file.write("int edited() { return 1; }\n")
    row("after an edit of the host file", build.once(), {"pip": (theirs, 0.3)})


def _environment(folder: Path, environment: dict[str, str]) -> Path:
    Command([UV, "venv", "--python", os.path.realpath(sys.executable), folder], folder.parent, environment).once()
    Command([UV, "pip", "install", "--compile-bytecode", "--python", folder, *PACKAGES], folder, environment).once()
    return folder
