"""Existing builds work unchanged, with the shims alone and with the hook."""

import re
import shutil

import pytest
from support.extensions import extension, imported
from support.machine import HELLO, REPOSITORY, need, write
from support.real import BUILD_TOOLS, TORCH_2_3, UV, activated, cached, environment_over, python_environment

CMAKE = "cmake -S . -B build {} && cmake --build build && build/hello"
START = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX)\n"
PROJECTS = {
    "make": ("Makefile", "hello: hello.cu\n\tnvcc -I/usr/local/cuda/include $< -o $@\n", "make -s && ./hello"),
    "meson": (
        "meson.build",
        "project('p', 'cpp', 'cuda')\nexecutable('hello', 'hello.cu')",
        "meson setup build && ninja -C build && build/hello",
    ),
    "cmake language": (
        "CMakeLists.txt",
        START + "enable_language(CUDA)\nadd_executable(hello hello.cu)",
        CMAKE.format("-G Ninja"),
    ),
    "FindCUDAToolkit": (
        "CMakeLists.txt",
        START
        + (
            "find_package(CUDAToolkit REQUIRED)\nadd_executable(hello host.cpp)\n"
            "target_link_libraries(hello CUDA::cublas CUDA::cudart)"
        ),
        CMAKE.format(""),
    ),
    "FindCUDA": (
        "CMakeLists.txt",
        START + "find_package(CUDA REQUIRED)\ncuda_add_executable(hello hello.cu)",
        CMAKE.format(""),
    ),
    # CMake hands these paths over in response files.
    "FindCUDA's paths with cmake language": (
        "CMakeLists.txt",
        START
        + (
            "find_package(CUDA REQUIRED)\nenable_language(CUDA)\nadd_executable(hello hello.cu)\n"
            "target_include_directories(hello PRIVATE ${CUDA_TOOLKIT_ROOT_DIR}/include)\n"
            "target_link_libraries(hello ${CUDA_CUDART_LIBRARY})"
        ),
        CMAKE.format("") + " && ldd build/hello | grep '/12.1.*/libcudart.so.12'",
    ),
}
HOST = """#include <cublas_v2.h>
#include <cstdio>
int main() {
    int major, minor;
    cublasGetProperty(MAJOR_VERSION, &major), cublasGetProperty(MINOR_VERSION, &minor);
    printf("nvcc %d.%d, runtime %d.%d, gcc %d\\n", major, minor, CUBLAS_VER_MAJOR, CUBLAS_VER_MINOR, __GNUC__);
}"""
EXPECTED = "nvcc 12.1, runtime 12.1, gcc 11"
SMALL_MODULE = """#include <Python.h>
__global__ void kernel() {}
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "small", nullptr, -1};
PyMODINIT_FUNC PyInit_small() {
    printf("nvcc %d.%d, runtime %d.%d, gcc %d\\n", __CUDACC_VER_MAJOR__, __CUDACC_VER_MINOR__, CUDART_VERSION / 1000,
           CUDART_VERSION % 1000 / 10, __GNUC__);
    return PyModule_Create(&definition);
}"""
SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="small", ext_modules=[CUDAExtension("small", ["small.cu"])],
      cmdclass={"build_ext": BuildExtension.with_options(use_ninja=False)})
"""


@pytest.fixture(params=["shims", "hook"])
def build(real, request):
    """Runs a script in a project that is pinned to 12.1."""
    real.pin("12.1")
    shutil.copy(HELLO, real.project)
    if request.param == "hook":
        return lambda script: real.hooked(
            "bash", f"exec 2>&1; {script}", env={"CUDA_HOME": "/opt/other", "CXX": "/usr/bin/g++"}
        )
    return lambda script: real.use_shims().sh(script, env={"TORCH_CUDA_ARCH_LIST": "8.0"})


@pytest.mark.parametrize("system", PROJECTS)
def test_build_systems(real, build, system):
    name, text, script = PROJECTS[system]
    need(script.split()[0])
    write(real.project / name, text)
    write(real.project / "host.cpp", HOST)
    assert EXPECTED in build(script).lines


@pytest.fixture
def torch(real):
    write(real.project / "small.cu", SMALL_MODULE)
    write(real.project / "setup.py", SETUP)
    return activated(real, python_environment(real, "torch-2.3.1", *TORCH_2_3))


def test_torchs_jit(torch, build):
    assert (
        EXPECTED in build("python -c \"from torch.utils.cpp_extension import load; load('small', ['small.cu'])\"").lines
    )


def test_uv_builds_an_sdist_without_ninja(torch, build):
    torch.run("python", "setup.py", "-q", "sdist")
    script = f"{UV} pip install -q --offline --no-deps --no-build-isolation --target site dist/small-*.tar.gz"
    assert EXPECTED in build(f"{script} && cd site && python -c 'import torch, small'").lines


def test_cmake_finds_torch(torch, build):
    lines = (
        "find_package(Torch REQUIRED)\nadd_executable(hello hello.cu)\ntarget_link_libraries(hello ${TORCH_LIBRARIES})"
    )
    write(torch.project / "CMakeLists.txt", START + lines)
    prefix = torch.sh("echo $VIRTUAL_ENV/lib/*/site-packages/torch").lines[0]
    # torch links the driver, for which the stub stands in here.
    driver = "ln -s $(cudaenv prefix)/lib64/stubs/libcuda.so libcuda.so.1 && export LD_LIBRARY_PATH=$PWD"
    assert EXPECTED in build(f"{driver} && {CMAKE.format(f'-DCMAKE_PREFIX_PATH={prefix}')}").lines
    assert "libcudart.so.13" not in torch.run("ldd", "build/hello").stdout


def test_spaces_and_chinese_in_root_and_project(own_root):
    machine = own_root
    root = machine.folder / "我的 缓存"
    machine.root.rename(root)
    machine.root = root
    machine.env |= {"CUDAENV_ROOT": str(root), "CUDAENV_SHARED": ""}
    machine.cudaenv("install", "12.1", "--minimal")
    project = machine.pin("12.1", machine.folder / "我的 项目")
    shutil.copy(HELLO, project)
    write(project / "CMakeLists.txt", PROJECTS["cmake language"][1])
    assert EXPECTED in machine.hooked("bash", CMAKE.format(""), cwd=project, quiet=False).lines
    assert EXPECTED in machine.use_shims().sh("nvcc hello.cu -cudart shared && ./a.out", cwd=project).lines


@pytest.mark.parametrize("command", ["/usr/share/lmod/lmod/libexec/lmod", "modulecmd.tcl"])
def test_modulefile(real, command):
    if command == "modulecmd.tcl":  # Debian's two packages exclude each other, so this one is unpacked, not installed
        unpack = 'mkdir "$0" && cd "$0" && apt-get download -qq environment-modules && dpkg-deb -x ./*.deb .'
        command = next(cached("modules", lambda folder: real.run("sh", "-c", unpack, folder)).rglob("modulecmd.tcl"))
    write(real.folder / "modules/cudaenv/12.1", real.cudaenv("modulefile", "12.1").stdout)
    shutil.copy(HELLO, real.project)
    module = f'module() {{ eval "$({need(str(command))} bash "$@")"; }}'
    state = "echo ${CUDA_HOME-none} ${TORCH_CUDA_ARCH_LIST-none}; gcc -dumpversion"
    script = (
        f"{module}; {state}; module load cudaenv/12.1; nvcc hello.cu && ./a.out; {state}; "
        f"module unload cudaenv; {state}"
    )
    lines = real.run("bash", "-ec", script, env={"MODULEPATH": real.folder / "modules"}).lines
    assert (lines[2], lines[-3], lines[-2:]) == (EXPECTED, "11.4.0", lines[:2])
    assert lines[-4].startswith(real.cudaenv("prefix", "12.1").lines[0])


def recipe(title):
    text = (REPOSITORY / "docs/recipes.md").read_text()
    return re.search(rf"## {title}\n.*?```\w*\n(.*?)```", text, re.S).group(1)


@pytest.mark.parametrize("title", ["Dockerfile", "GitHub Actions", "Slurm", "direnv", "An old paper's repository"])
def test_the_recipes(own_root, title):
    """Each recipe's own cudaenv commands run here, with real toolkits, in an environment of the test's."""
    machine, text = own_root, recipe(title)
    activated(machine, environment_over(machine, python_environment(machine, "build-tools", *BUILD_TOOLS)))
    write(extension(machine.project) / "requirements.txt", "torch==2.3.1")
    if title == "direnv":
        write(machine.pin("12.1") / ".envrc", text)
        script = f"{need('direnv')} allow . && direnv exec . pip install --no-build-isolation --no-index ."
    else:
        script = "\n".join(re.findall(r"(?m)^(?:RUN | *- run: )?(cudaenv .*)$", text)).replace(" --venv", "")
    machine.sh(script)
    assert imported(machine) == "121 1"
