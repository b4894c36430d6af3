"""Each repair, with the real compilers: the code fails without it."""

import shutil

import pytest
from support.extensions import KERNEL, TORCH_SETUP, extension, imported
from support.machine import write
from support.real import (
    BUILD_TOOLS,
    SYSTEM_PYTHON,
    TORCH_2_3,
    UV,
    activated,
    cached,
    environment_over,
    python_environment,
)
from support.repairs import WITH_TORCH_2_3, WITH_TORCH_2_6, is_needed_and_enough

from cudaenv.catalog import repairs


@pytest.fixture
def torch(real):
    return python_environment(real, "torch-2.3.1", *TORCH_2_3)


@pytest.mark.parametrize("name", WITH_TORCH_2_3)
def test_a_repair_of_a_call(real, torch, name):
    is_needed_and_enough(real, torch, name, WITH_TORCH_2_3[name])


@pytest.mark.parametrize("name", WITH_TORCH_2_6)
def test_a_repair_for_a_later_torch(real, name):
    def make(folder):  # its headers are all that the compiler needs
        real.run(UV, "venv", "-q", "-p", SYSTEM_PYTHON, folder)
        packages = ["--no-deps", "--no-cache", "torch==2.6.0"]
        real.run(UV, "pip", "install", "-q", "-p", folder, *packages, env={"UV_NATIVE_TLS": "1"})
        shutil.rmtree(next(folder.glob("lib/*/site-packages/torch/lib")))

    is_needed_and_enough(real, cached("torch-2.6-headers", make), name, WITH_TORCH_2_6[name])


def test_every_header_has_its_case():
    assert {repair.id for repair in repairs.header_repairs()} <= {*WITH_TORCH_2_3, *WITH_TORCH_2_6}


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("arch-list", {"before": "os.environ['TORCH_CUDA_ARCH_LIST'] = '3.0'"}),
        ("host-compiler", {"before": "os.environ['CC'] = os.environ['CXX'] = 'gcc-3'"}),
        ("relative-includes", {"flags": ["-Iheaders"], "code": '#include "own.h"\n' + KERNEL}),
    ],
)
def test_a_repair_of_torchs_builder(own_root, torch, name, fault):
    activated(own_root, environment_over(own_root, torch))
    write(extension(own_root.pin("12.1\narch=8.0"), TORCH_SETUP, **fault) / "headers/own.h", "")
    own_root.cudaenv("build", "--no-repair", code=1)
    assert own_root.cudaenv("build", "--json").json["targets"][0]["repairs"] == [name]
    assert imported(own_root, first="import torch") == "121 1"


def test_a_relative_include_folder_that_also_holds_the_sources(own_root, torch):
    activated(own_root, environment_over(own_root, torch))
    before = "extensions[0].sources, extensions[0].include_dirs[:0] = ['csrc/gpu/k.cu'], ['csrc']"
    folder = extension(own_root.pin("12.1\narch=8.0"), TORCH_SETUP, '#include "gpu/own.h"\n' + KERNEL, before=before)
    (folder / "k.cu").rename(write(folder / "csrc/gpu/own.h", "").with_name("k.cu"))
    assert own_root.cudaenv("build", "--json").json["targets"][0]["repairs"] == ["relative-includes"]


def test_code_that_needs_none_compiles_to_the_same_bytes(real):
    write(
        real.project / "k.cu",
        "#include <cfloat>\n#define AT_CHECK(x) x\n__global__ void f(float *x) { AT_CHECK(*x = 1); }",
    )
    for name, pin in (("plain", "12.1"), ("repaired", "12.1\nrepair=on")):
        assert real.use_shims().sh(f"nvcc -std=c++11 -ptx k.cu -o {name}", cwd=real.pin(pin)).stderr == ""
    assert (real.project / "plain").read_bytes() == (real.project / "repaired").read_bytes()


def test_a_target_of_one_architecture_is_kept_where_it_fits(real):
    write(real.project / "k.cu", '__global__ void f() { asm volatile("wgmma.fence.sync.aligned;"); }\n')
    script = (
        "nvcc -c k.cu -gencode arch=compute_90a,code=sm_90a -gencode arch=compute_35,code=sm_35; cuobjdump -lelf k.o"
    )
    (listed,) = real.cudaenv("exec", "sh", "-ec", script, cwd=real.pin("12.1\narch=9.0")).lines
    assert "sm_90" in listed


def test_torchs_jit_is_repaired_under_exec(own_root, torch):
    activated(own_root, environment_over(own_root, torch))
    extension(own_root.pin("12.1\narch=8.0"), code="__global__ void f(float *x) { *x = FLT_MAX; }\n")
    (own_root.project / "setup.py").unlink()
    load = "from torch.utils.cpp_extension import load\nprint(load('k', ['k.cu']).nvcc)\n"
    write(own_root.project / "run.py", load)
    own_root.cudaenv("local", "--repair")
    assert own_root.cudaenv("exec", "python", "run.py").lines == ["121"]


def test_cubs_max_keeps_its_first_argument_beside_a_nan(real):
    code = """#include <cmath>
#include <cstdio>
#include <cub/thread/thread_operators.cuh>
cub::Max most;
cub::Min least;
int main() { printf("%g %g %g %g", most(1.f, NAN), most(NAN, 1.f), least(1.f, NAN), least(NAN, 1.f)); }
"""
    write(real.project / "k.cu", code)
    for cuda in ("11.8", "13.0"):  # the original, and its stand-in
        done = real.cudaenv("exec", "sh", "-c", "nvcc k.cu && ./a.out", cwd=real.pin(f"{cuda}\nrepair=on"))
        assert done.stdout == "1 nan 1 nan"


def test_cython_writes_its_c_anew_and_outside_the_project(own_root):
    activated(own_root, environment_over(own_root, python_environment(own_root, "numpy-2", "numpy>=2", "setuptools")))
    script = """import numpy, os
os.system("nvcc -c -Xcompiler -fPIC k.cu")
from setuptools import Extension, setup
setup(name="halves", ext_modules=[Extension("halves", ["halves.c"], include_dirs=[numpy.get_include()],
                                             extra_objects=["k.o"], library_dirs=[os.environ["CUDA_HOME"] + "/lib64"],
                                             libraries=["cudart"])])
"""
    old = "/* Generated by Cython 0.25.2 */\n#include <longintrepr.h>\n"
    files = {
        "setup.py": script,
        "halves.c": old,
        "k.cu": "__global__ void f() {}\n",
        "halves.pyx": "cimport numpy as np\ndef half(np.int_t x): return x / 2\n",
    }
    for name, text in files.items():
        write(own_root.pin("12.1\narch=8.0") / name, text)
    own_root.cudaenv("build", ".", "--no-repair", code=1)
    assert own_root.cudaenv("build", ".", "--json").json["targets"][0]["repairs"] == ["cython-sources", "numpy-types"]
    assert own_root.sh("python -c 'import halves; print(halves.half(3))'").lines == ["1"]
    assert (own_root.project / "halves.c").read_text() == old


def test_thcs_leading_dimensions_are_mended_as_thc_did(real, torch):
    code = """#include <THC/THC.h>
#include <cstdio>
int main() {
    using cudaenv_th::leading;
    printf("%d %d %d %d", leading('n', 5, 1, 1), leading('n', 5, 2, 9), leading('t', 1, 7, 1), leading('t', 2, 7, 9));
}
"""
    write(real.project / "a.cpp", code)
    folder = next(torch.glob("lib/*/site-packages/torch"))
    script = f"g++ -std=c++17 -I{folder}/include -I$CUDA_HOME/include a.cpp -Wl,-rpath,{folder}/lib -L{folder}/lib"
    script += " -D_GLIBCXX_USE_CXX11_ABI=0 -lc10 -ltorch_cpu -Wl,--allow-shlib-undefined && ./a.out"
    assert real.cudaenv("exec", "sh", "-c", script, cwd=real.pin("12.1\nrepair=on")).stdout == "5 9 7 9"


def test_cmake_4_takes_a_project_that_asks_for_an_older_one(own_root):
    activated(own_root, environment_over(own_root, python_environment(own_root, "build-tools", *BUILD_TOOLS)))
    (own_root.bin / "cmake").symlink_to(python_environment(own_root, "cmake-4", "cmake>=4") / "bin/cmake")
    lists = "cmake_minimum_required(VERSION 2.8)\nproject(k CUDA)\nadd_library(k SHARED k.cu)\n"
    write(own_root.pin("12.1\narch=8.0") / "CMakeLists.txt", lists)
    write(own_root.project / "k.cu", KERNEL)
    assert "this CMake does not suit" in own_root.cudaenv("build", "--no-repair", code=1).stderr
    assert own_root.cudaenv("build", "--json").json["targets"][0]["sm"] == [80]


def test_findcuda_calls_the_nvcc_that_repairs(plain):
    lists = "cmake_minimum_required(VERSION 3.5)\nproject(k)\nfind_package(CUDA)\n"
    lists += "cuda_add_library(k SHARED k.cu OPTIONS -arch=sm_30)"
    write(plain.project / "CMakeLists.txt", lists)
    write(plain.project / "k.cu", KERNEL)
    assert plain.cudaenv("build", "--json").json["targets"][0]["sm"] == [80]


@pytest.mark.parametrize(
    ("script", "source", "packages"),
    [
        ("from setuptools import Extension, setup", "m.pyx", ()),
        ("from setuptools import Extension, setup", "m.pyx", ("Cython==0.29.37",)),
        ("from numpy.distutils.core import Extension, setup", "m.c", ("numpy==1.26.4",)),
    ],
)
def test_a_script_that_leaves_cython_to_others(own_root, script, source, packages):
    tools = python_environment(own_root, f"with-{'-'.join(packages)}", "setuptools==65.6.3", "wheel", *packages)
    activated(own_root, environment_over(own_root, tools))
    folder = own_root.pin("12.1\narch=8.0")
    write(folder / "setup.py", f"{script}\nsetup(name='m', ext_modules=[Extension('m', ['{source}'])])\n")
    write(folder / "m.pyx", "def seven(): return 7\n")
    if source == "m.c":
        write(folder / source, "/* Generated by Cython 0.25.2 */\n#include <longintrepr.h>\n")
    own_root.cudaenv("build")
    assert own_root.sh("python -c 'import m; print(m.seven())'").lines == ["7"]


def test_cython_that_does_not_name_numpys_headers(own_root):
    packages = ("numpy==1.26.4",)
    tools = python_environment(own_root, f"with-{'-'.join(packages)}", "setuptools==65.6.3", "wheel", *packages)
    activated(own_root, environment_over(own_root, tools))
    folder = own_root.pin("12.1\narch=8.0")
    script = "from Cython.Build import cythonize\nfrom setuptools import setup\n"
    with_data = "packages=['data'], include_package_data=True"  # setuptools then insists on relative sources
    write(folder / "setup.py", script + f"setup(name='m', ext_modules=cythonize('m.pyx'), {with_data})\n")
    write(folder / "data/__init__.py", "")
    write(folder / "m.pyx", "cimport numpy\ndef size(): return sizeof(numpy.int16_t)\n")
    assert "numpy/arrayobject.h" in own_root.cudaenv("build", "--no-repair", code=1).stderr
    own_root.cudaenv("build")
    assert own_root.sh("python -c 'import m; print(m.size())'").lines == ["2"]


def test_two_sources_of_one_name_get_an_object_each(own_root, torch):
    activated(own_root, environment_over(own_root, torch))
    folder = own_root.pin("12.1\narch=8.0")
    code = 'extern "C" int host();\n' + KERNEL
    extension(folder, TORCH_SETUP, code, before='extensions[0].sources.append("k.cpp")', answer="host()")
    write(folder / "k.cpp", 'extern "C" int host() { return 5; }')
    own_root.cudaenv("build", "--no-repair", code=1)
    assert own_root.cudaenv("build", "--json").json["targets"][0]["repairs"] == ["object-names"]
    assert imported(own_root, first="import torch") == "121 5"


def test_an_extension_in_c_beside_torchs_is_compiled_as_c(own_root, torch):
    activated(own_root, environment_over(own_root, torch))
    folder = own_root.pin("12.1\narch=8.0")
    extension(folder, TORCH_SETUP, before="import setuptools\nextensions.append(setuptools.Extension('m', ['m.c']))")
    code = '#include <Python.h>\nstatic PyModuleDef new = {PyModuleDef_HEAD_INIT, "m"};\n'
    write(folder / "m.c", code + "PyMODINIT_FUNC PyInit_m(void) { return PyModule_Create(&new); }")
    own_root.cudaenv("build", "--no-repair", code=1)
    assert own_root.cudaenv("build", "--json").json["targets"][0]["repairs"] == ["c-sources"]
    assert imported(own_root, first="import torch, m") == "121 1"
