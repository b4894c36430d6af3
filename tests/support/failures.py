"""Failures that real toolchains, torches and published packages produce, and the test of the fix that is printed."""

from typing import NamedTuple

from support.extensions import KERNEL, PLAIN_SETUP, TORCH_SETUP, extension
from support.machine import write
from support.real import BUILD_TOOLS, TORCH_2_3, UV, activated, environment_over, python_environment

PIP = "pip install -v --no-build-isolation --no-deps --no-index ."
IMPORT = "cd ~ && python -c 'import torch, k'"
JIT = "from torch.utils.cpp_extension import load\nload('k', ['k.cu'])\n"
PYBIND11_2_11 = "-I$(python -c 'import pybind11; print(pybind11.get_include())')"
CAST = "int f(pybind11::object x) { return x.cast<int>(); }"
SAMPLER = "spatial-correlation-sampler==0.5.0"
SAMPLER_IMPORTS = "python -c 'import torch, spatial_correlation_sampler_backend'"


class Failure(NamedTuple):
    cause: str
    pin: str = "12.1\narch=8.0"
    script: str = PIP  # that fails, with the shims on PATH
    exports: str = ""  # the user's variables, which are still there when the fix is run
    proof: str = IMPORT
    source: dict = {}  # noqa: RUF012  # for `extension`
    has_torch: bool = True


def _plain(cause, pin, **source):
    return Failure(
        cause,
        f"{pin}\narch=8.0" * ("flags" not in source) or pin,
        PIP,
        "",
        "cd ~ && python -c 'import k'",
        source,
        False,
    )


def _with_no_toolkit(command):
    hidden = "mount -t tmpfs none /usr/local"
    return f"PATH=$VIRTUAL_ENV/bin:/usr/bin:/bin unshare -Urm sh -c '{hidden} && {command}'"


def _including(header, code=""):
    return {"code": f"#include <{header}>\n{code}\n{KERNEL}"}


TARGETS = "export TORCH_CUDA_ARCH_LIST=8.0"
QUICK = {
    "another major": Failure("torch-cuda-major-mismatch", "11.8"),
    "a dropped target": _plain("arch-too-old-for-nvcc", "13.0", flags=["-gencode=arch=compute_70,code=sm_70"]),
    "an option of a later nvcc": _plain("nvcc-too-old", "11.8", flags=["--split-compile=2"]),
    "a dropped call": _plain(
        "source-needs-older-cuda", "13.0", code="void f() { cudaThreadSynchronize(); }\n" + KERNEL
    ),
}
SLOW = {
    "the system's newer major": Failure(
        "torch-cuda-major-mismatch", "", exports="PATH=$(cudaenv prefix 13.0)/bin:$PATH"
    ),
    "no toolkit": Failure("cuda-home-unset", "", _with_no_toolkit(PIP)),
    "a list in CUDA_HOME": Failure("cuda-home-invalid", exports="export CUDA_HOME=:/opt/cuda"),
    "bin in CUDA_HOME": Failure("cuda-home-invalid", exports="export CUDA_HOME=$(cudaenv prefix)/bin"),
    "the environment as CUDA_HOME": Failure("nvcc-missing", exports="export CUDA_HOME=$VIRTUAL_ENV"),
    "no GPU to choose a target from": Failure("torch-arch-list", "12.1"),
    "a target that torch does not know": Failure("torch-arch-list", "12.1", exports="export TORCH_CUDA_ARCH_LIST=12.0"),
    "pip's isolation": Failure("not-toolchain", script="pip install --use-pep517 ."),
    "uv's isolation": Failure("not-toolchain", script=f"{UV} pip install --native-tls ."),
    "the system's gcc": _plain("gcc-too-new", "11.8\ngcc=system"),
    "a compiler that is not there": Failure("gcc-missing", exports=f"{TARGETS} CXX=g++-99 CC=gcc-99"),
    "gcc 7": Failure(
        "gcc-too-old", "12.1\ngcc=7", f"cudaenv install; {PIP}", TARGETS, source=_including("c10/util/C++17.h")
    ),
    "gcc 12 and pybind11": Failure(
        "gcc-known-bad",
        "12.1\ngcc=system",
        exports=f"{TARGETS} NVCC_PREPEND_FLAGS={PYBIND11_2_11}",
        source=_including("pybind11/pybind11.h", CAST),
    ),
    "C++14": Failure(
        "cxx-standard-too-low", exports=TARGETS, source=_including("ATen/ATen.h") | {"flags": ["-std=c++14"]}
    ),
    "Kepler": Failure("arch-too-old-for-nvcc", "12.1", exports="export TORCH_CUDA_ARCH_LIST=3.5"),
    "Hopper on 11.2": _plain("arch-too-new-for-nvcc", "11.2", flags=["-arch=sm_90"]),
    "a family target": _plain("arch-too-new-for-nvcc", "12.1", flags=["-gencode=arch=compute_120f,code=sm_120f"]),
    "a later option": Failure("nvcc-too-old", exports=TARGETS, source={"flags": ["--compress-mode=size"]}),
    "atomicAdd of doubles": Failure(
        "arch-unsupported-by-source",
        "12.1",
        exports="export TORCH_CUDA_ARCH_LIST=5.2",
        source={"code": "__global__ void f(double *x) { atomicAdd(x, 1.0); }\n"},
    ),
    "a check for a GPU": Failure(
        "gpu-needed-at-build",
        source={"before": "if not torch.cuda.is_available():\n    raise NotImplementedError('Cuda is not available')"},
    ),
    "NPP": _plain("toolkit-file-missing", "12.1", **_including("npp.h")),
    "cuDNN": Failure("toolkit-file-missing", exports=TARGETS, source=_including("cudnn.h")),
    "THC": Failure("torch-api-removed", exports=TARGETS, source=_including("THC/THC.h")),
    "AT_CHECK": Failure(
        "torch-api-removed", exports=TARGETS, source=_including("c10/util/Exception.h", 'void f() { AT_CHECK(1, ""); }')
    ),
    "Thrust's includes": _plain(
        "source-needs-older-cuda", "12.1", **_including("thrust/pair.h", "void f(int *x) { thrust::sort(x, x + 2); }")
    ),
    "the other C++ ABI": Failure(
        "torch-abi-mismatch",
        script=f"NVCC_APPEND_FLAGS=-D_GLIBCXX_USE_CXX11_ABI=1 {PIP} >/dev/null 2>&1 && {IMPORT}",
        exports=TARGETS,
        source=_including("c10/util/Exception.h", 'void f(int x) { TORCH_CHECK(x, "no ", x); }'),
    ),
    "the JIT with another major": Failure(
        "arch-too-old-for-nvcc",
        "13.0",
        "python run.py",
        "export TORCH_CUDA_ARCH_LIST=7.0",
        "cudaenv exec python run.py",
    ),
    "the JIT with no toolkit": Failure(
        "cuda-home-unset", "", _with_no_toolkit("python run.py"), proof="cudaenv exec python run.py"
    ),
    "a published package in isolation": Failure(
        "torch-cuda-major-mismatch", script=f"pip install --use-pep517 --no-deps {SAMPLER}", proof=SAMPLER_IMPORTS
    ),
    "a published package with another major": Failure(
        "torch-cuda-major-mismatch",
        "11.8\narch=8.0",
        f"pip install -v --no-build-isolation --no-deps {SAMPLER}",
        proof=SAMPLER_IMPORTS,
    ),
    "a published wheel for another torch": Failure(
        "torch-abi-mismatch",
        script="pip install -q --no-deps torchvision==0.20.1 pillow && python -c 'import torchvision'",
        proof="python -c 'import torchvision'",
    ),
}


def is_mended_as_printed(machine, failure):
    base = ("torch-2.3.1", *TORCH_2_3) if failure.has_torch else ("build-tools", *BUILD_TOOLS)
    activated(machine.use_shims(), environment_over(machine, python_environment(machine, *base)))
    extension(machine.project, TORCH_SETUP if failure.has_torch else PLAIN_SETUP, **failure.source)
    if "run.py" in failure.script:
        write(machine.project / "run.py", JIT)
    if failure.pin:
        machine.pin(failure.pin + "\n")
    machine.cudaenv("rehash")

    def shell(script, **options):
        return machine.run("bash", "-c", f"{failure.exports}\n({script}) 2>&1", **options)

    log = shell(failure.script, code=None)
    assert log.returncode != 0, log.stdout[-1500:]
    write(machine.folder / "log", log.stdout)
    verdict = shell("cudaenv explain --json ../log").json
    print(verdict["fix"])
    assert verdict["cause"] == failure.cause, log.stdout[-2500:]
    shell(f"{verdict['fix'].splitlines()[0]} && {failure.proof}", timeout=1800)
