"""doctor and explain, on failures that real toolchains produce."""

import sys

import pytest
from support import replicas
from support.extensions import KERNEL, TORCH_SETUP, extension, imported
from support.failures import QUICK, is_mended_as_printed
from support.machine import HELLO, need, write
from support.real import PEAK_MEMORY, TORCH_2_3, activated, environment_over, python_environment

SETUP = """from setuptools import setup
from torch.utils.cpp_extension import BuildExtension, CUDAExtension
setup(name="k", ext_modules=[CUDAExtension("k", ["k.cu"])], cmdclass={"build_ext": BuildExtension})
"""
PIP = "pip install --no-build-isolation --no-deps --no-index -t site ."
# The pin, a script that fails under it, and the cause.
FAILURES = [
    ("11.8", f"TORCH_CUDA_ARCH_LIST=8.0 {PIP}", "torch-cuda-major-mismatch"),
    ("12.1", PIP, "torch-arch-list"),
    ("12.1", f"TORCH_CUDA_ARCH_LIST=12.0 {PIP}", "torch-arch-list"),
    ("12.1", f"CUDA_HOME=:/opt/cuda {PIP}", "cuda-home-invalid"),
    ("12.1", f"CUDA_HOME=$(cudaenv prefix)/bin {PIP}", "cuda-home-invalid"),
    ("12.1", f"CUDA_HOME=$VIRTUAL_ENV {PIP}", "nvcc-missing"),
    ("12.1", "pip install --use-pep517 -t site .", "not-toolchain"),
    ("11.8", "nvcc -ccbin /usr/bin/g++ k.cu", "gcc-too-new"),
    ("11.8", "nvcc -std=c++20 k.cu", "nvcc-too-old"),
    ("11.2", "nvcc -arch=sm_90 k.cu", "arch-too-new-for-nvcc"),
    ("12.1", "nvcc -gencode arch=compute_35,code=sm_35 k.cu", "arch-too-old-for-nvcc"),
    ("13.0", "nvcc -gencode arch=compute_70,code=sm_70 k.cu", "arch-too-old-for-nvcc"),
    ("12.1", "nvcc -ccbin /nowhere/g++ k.cu", "gcc-missing"),
    ("13.0", "nvcc -include cufft.h k.cu", "toolkit-file-missing"),
    ("12.1", "nvcc k.cu -lcudnn", "toolkit-file-missing"),
    ("12.1", "nvcc -ptx k.cu; CUDAENV_VERSION=11.8 ptxas k.ptx", "mixed-cuda-installs"),
    ("12.1", "echo 'int x = 1' >>k.cu; nvcc k.cu", "not-toolchain"),
    ("12.1", "nvcc -include third_party/glm.hpp k.cu", "not-toolchain"),
    ("12.1", "echo '#include <THC/THC.h>' >>k.cu; nvcc k.cu", "torch-api-removed"),
    ("11.8", "nvcc -c k.cu; /usr/bin/g++ k.o -L$(cudaenv prefix)/lib64 -lcudart; ./a.out", "cuda-runtime-lib-missing"),
]


@pytest.mark.parametrize(("pin", "script", "cause"), FAILURES, ids=[f"{row[2]}-{n}" for n, row in enumerate(FAILURES)])
def test_explain_names_failures_that_we_cause(real, pin, script, cause):
    activated(real.use_shims(), python_environment(real, "torch-2.3.1", *TORCH_2_3))
    write(real.project / "k.cu", "__global__ void kernel() {}\nint main() {}\n")
    write(real.project / "setup.py", SETUP)
    log = real.run("sh", "-c", f"({script}) 2>&1", cwd=real.pin(pin), code=None, env={"CUDA_VISIBLE_DEVICES": ""})
    assert log.returncode != 0
    assert real.cudaenv("explain", "--json", stdin=log.stdout).json["cause"] == cause, log.stdout[-1500:]


@pytest.mark.parametrize("name", QUICK)
def test_the_printed_fix_works(own_root, name):
    is_mended_as_printed(own_root, QUICK[name])


def test_a_200_mb_log_takes_little_memory(real):
    with (real.project / "log").open("w") as log:
        for number in range(200 * 2**20 // 110):
            log.write(
                f"[{number}/9] /opt/cuda/bin/nvcc -Werror -I/x/torch/include -c src/k{number}.cu -o build/"
                f"k{number}.o -std=c++17 -O3\n"
            )
        log.write("nvcc fatal   : Unsupported gpu architecture 'compute_30'\n")
    done = real.run(sys.executable, "-c", PEAK_MEMORY, need("sh"), "-c", "cudaenv explain log")
    (real.project / "log").unlink()
    assert done.stdout.startswith("cause: arch-too-old-for-nvcc")
    assert int(done.lines[-1]) < 150_000


def test_doctor_finds_three_faults_and_passes_a_sound_project(real):
    real.cudaenv("exec", "--cuda", "12.1", "nvcc", "-c", HELLO, "-o", "old.o")
    replicas.torch_environment(real.project / "venv", "__version__ = '0.4.1'\ndebug = False\ncuda = '9.0.176'\n")
    findings = real.cudaenv("doctor", "--json", env={"CUDA_HOME": ":/usr/local/cuda"}, code=1).json["findings"]
    errors = {finding["id"]: finding["message"] for finding in findings if finding["severity"] == "error"}
    assert set(errors) == {"torch-cuda-major-mismatch", "cuda-home-invalid", "stale-cuda-build"}
    assert errors["stale-cuda-build"] == "built by CUDA 12.1, not 9.0: old.o"

    activated(real.use_shims(), python_environment(real, "torch-2.3.1", *TORCH_2_3))
    assert real.cudaenv("sync", "--dry-run", "--json").json["cuda"] == "12.1"
    findings = real.cudaenv("doctor", "--json", cwd=real.pin("12.1")).json["findings"]
    assert {finding["severity"] for finding in findings} == {"info"}
    assert "test-compile" in {finding["id"] for finding in findings}


def test_doctor_reads_the_installed_extensions_and_its_fix_works(own_root):
    base = python_environment(own_root, "torch-2.3.1", *TORCH_2_3)
    activated(own_root.use_shims(), environment_over(own_root, base)).pin("12.1\narch=8.0")
    code = '#include <c10/util/Exception.h>\nvoid f(int x) { TORCH_CHECK(x, "no ", x); }\n' + KERNEL
    source = extension(own_root.folder / "elsewhere", TORCH_SETUP, code)

    def finding():
        found = own_root.cudaenv("doctor", "--json", code=None).json["findings"]
        return next(one for one in found if one["message"].startswith("k 1 "))

    other_abi = {"NVCC_APPEND_FLAGS": "-D_GLIBCXX_USE_CXX11_ABI=1"}
    own_root.cudaenv("exec", "pip", "install", "--no-build-isolation", "--no-index", source, env=other_abi)
    found = finding()
    assert "was built with _GLIBCXX_USE_CXX11_ABI=1, and torch 2.3.1+cu121 with 0" in found["message"]
    own_root.sh(found["fix"].split("`")[1])
    assert (finding()["message"], imported(own_root, first="import torch")) == (
        "k 1 fits this torch, and holds code for sm_80",
        "121 1",
    )
    replicas.give_gpu(own_root, "Tesla T4", "7.5")
    assert finding()["id"] == "no-kernel-image"
