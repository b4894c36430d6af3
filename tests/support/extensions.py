"""Small CUDA extensions that include none of torch's headers, and so compile in seconds."""

from support.replicas import write_tree

KERNEL = "__global__ void kernel(float *value) { *value += 1; }\n"
MODULE = """#include <Python.h>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "k"};
PyMODINIT_FUNC PyInit_k() {
    PyObject *module = PyModule_Create(&definition);
    PyModule_AddIntConstant(module, "nvcc", __CUDACC_VER_MAJOR__ * 10 + __CUDACC_VER_MINOR__);
    PyModule_AddIntConstant(module, "answer", ANSWER);
    return module;
}
"""
PLAIN_SETUP = """import os, subprocess, sysconfig
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

class WithNvcc(build_ext):
    def build_extension(self, extension):
        path = self.get_ext_fullpath(extension.name)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        flags = ["-Xcompiler", "-fPIC", "-I" + sysconfig.get_path("include"), *{flags!r}]
        subprocess.check_call(["nvcc", *flags, "-c", "k.cu", "-o", path + ".o"])
        subprocess.check_call(["nvcc", *flags, "-shared", path + ".o", "-o", path])
        os.remove(path + ".o")

module, more = "k", {{"version": "1"}}
{before}
setup(name="k", ext_modules=[Extension(module, ["k.cu"])], cmdclass={{"build_ext": WithNvcc}}, **more)
"""
TORCH_SETUP = """import os, torch
from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension

extensions = [CUDAExtension("k", ["k.cu"], extra_compile_args={{"cxx": [], "nvcc": {flags!r}}})]
{before}
setup(name="k", version="1", ext_modules=extensions, cmdclass={{"build_ext": BuildExtension}})
"""


def extension(folder, setup=PLAIN_SETUP, code=KERNEL, flags=(), before="", answer=1):
    """The module `k`, whose `nvcc` is the release that compiled it, as 121."""
    files = {"setup.py": setup.format(flags=list(flags), before=before)}
    return write_tree(folder, files | {"k.cu": code + MODULE.replace("ANSWER", str(answer))})


def imported(machine, expression="k.nvcc, k.answer", python="python", first=""):
    return machine.run(python, "-c", f"{first}\nimport k; print({expression})", cwd=machine.home).stdout.strip()


def build(machine, *arguments, **options):
    """The one target's row."""
    (target,) = machine.cudaenv("build", "--json", *arguments, **options).json["targets"]
    return target


def commit(machine, folder, then="true"):
    machine.sh(f"git init -q; git add .; git commit -qm a; {then}", cwd=folder)
    return folder


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}
