"""Both ends of the range: NVIDIA's wheels with a torch that needs C++20, and gcc 7 with torch 1.4."""

import shutil

import pytest
from support.machine import HELLO, REPOSITORY, write
from support.old_extension import builds_by_build, builds_by_plain_pip
from support.real import NEWEST_TORCH, activated, conda_environment, environment_over, python_environment
from support.repairs import WITH_TORCH_2_6, is_needed_and_enough

HARDENING = "-fstack-clash-protection -fcf-protection -ffile-prefix-map=/a=. -fno-plt"
CPP_SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CppExtension
setup(name="m", ext_modules=[CppExtension("m", ["m.cpp"])], cmdclass={"build_ext": BuildExtension})
"""
CPP_MODULE = """#include <torch/extension.h>
PYBIND11_MODULE(m, m) { m.def("f", [](at::Tensor x) { return x * __GNUC__; }); }
"""


@pytest.fixture
def newest(own_root):
    return activated(own_root, environment_over(own_root, python_environment(own_root, "torch-newest", *NEWEST_TORCH)))


def test_an_old_extension_by_build(newest):
    assert {"cxx-standard", "dispatch-type", "renamed-macros", "targets", "thc-headers"} <= set(builds_by_build(newest))


def test_an_old_extension_by_plain_pip_with_repair_on(newest):
    builds_by_plain_pip(newest, newest.cudaenv("sync", "--dry-run", "--json").json["cuda"])


@pytest.mark.parametrize("name", WITH_TORCH_2_6)
def test_a_repair_of_a_call(newest, name):
    is_needed_and_enough(newest, newest.folder / "environment", name, WITH_TORCH_2_6[name])


@pytest.mark.parametrize("release", ["13.4", "13.5"])
def test_a_release_from_pypi(newest, release):
    newest.env["CUDAENV_SOURCES"] = "conda-forge,pypi"
    newest.cudaenv("install", release, "--minimal", "--source", "pypi", "--with", "nvfatbin,nvptxcompiler")
    script = f"nvcc -include nvFatbin.h -include nvPTXCompiler.h {HELLO} -lnvfatbin -lnvptxcompiler_static && ./a.out"
    shown = newest.cudaenv("exec", "sh", "-c", script, cwd=newest.pin(release)).lines[0]
    assert shown == f"nvcc {release}, runtime {release}, gcc 11"
    shutil.copytree(REPOSITORY / "examples/torch-extension", newest.project, dirs_exist_ok=True)
    newest.cudaenv("build", "--arch", "9.0")
    assert newest.run("python", "-c", "import torch, twice; print(twice.built_with()[0])").lines == [
        f"130{release[-1]}0"
    ]


def test_gcc_7_builds_for_torch_1_4_under_a_new_pythons_flags(own_root):
    python = conda_environment(own_root, "python-3.8", "python=3.8", "pip", "setuptools<60") / "bin/python"
    own_root.run(
        python, "-m", "pip", "install", "-q", "--no-cache-dir", "-t", own_root.folder / "site", "torch==1.4.0", "numpy"
    )
    write(own_root.project / "setup.py", CPP_SETUP)
    write(own_root.project / "m.cpp", CPP_MODULE)
    own_root.cudaenv("install", cwd=own_root.pin("11.2\ngcc=7"))
    gcc = next(own_root.store.glob("compilers/gcc-7*/bin/*-gcc"))
    assert "unrecognized" in own_root.run(gcc, "-E", "-xc", "-", *HARDENING.split(), code=1).stderr
    own_root.env |= {"PYTHONPATH": str(own_root.folder / "site"), "CFLAGS": HARDENING}
    own_root.cudaenv("exec", python, "setup.py", "build_ext", "--inplace")
    assert own_root.run(python, "-c", "import torch, m; print(m.f(torch.ones(1)).item())").lines == ["7.0"]
