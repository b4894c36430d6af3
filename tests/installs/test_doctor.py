import pytest
from support import replicas
from support.machine import write
from support.replicas import torch_environment, torch_version


def findings(machine, **options):
    done = machine.cudaenv("doctor", "--json", code=None, **options)
    found = done.json["findings"]
    assert done.returncode == any(finding["severity"] == "error" for finding in found)
    assert all(finding["fix"] for finding in found if finding["severity"] != "info")
    return {
        f"{finding['severity']} {finding['id']}": finding["message"]
        for finding in found
        if finding["severity"] != "info"
    }


@pytest.fixture
def sound(stocked):
    torch_environment(stocked.pin("12.1") / ".venv", "2.3.1")
    return stocked


def test_a_sound_project(sound):
    replicas.give_gpu(sound, "NVIDIA H100", "9.0")
    assert findings(sound) == {}
    assert sound.hooked("bash", "cudaenv doctor", env={"CC": "/opt/clang"}).stdout.count("info: ") == 4


def test_variables_that_defeat_the_pin(sound):
    system = sound.folder / "system"
    assert {"error cuda-home-stale", "error torch-cuda-major-mismatch"} <= set(
        findings(sound, env={"CUDA_HOME": system})
    )
    assert set(findings(sound, env={"CUDA_HOME": system / "bin", "CC": system / "bin/gcc", "CXX": "g++-99"})) == {
        "error cuda-home-invalid",
        "error compiler-overridden",
        "error gcc-missing",
    }
    assert "error shims-shadowed" in findings(sound, env={"PATH": f"{system}/bin:{sound.env['PATH']}"})


def test_a_system_toolchain_that_cannot_work(machine):
    write(machine.folder / "system/bin/nvcc", replicas.nvcc_script("11.8.89"), executable=True)
    conda = torch_environment(machine.home / "env", torch_version("1.13.1", "11.7"), conda=True)
    write(conda / "conda-meta/cudatoolkit-11.7.0-h1_0.json", "{}")
    write(conda / "lib/libstdc++.so.6", "GLIBCXX_3.4.9\0GLIBCXX_3.4.26\0")
    found = findings(machine, env={"CONDA_PREFIX": conda})
    assert set(found) == {
        "error gcc-too-new",
        "warning torch-cuda-minor-mismatch",
        "warning nvcc-missing",
        "warning glibcxx-missing",
        "warning shims-not-on-path",
    }
    assert "ends at GLIBCXX_3.4.26" in found["warning glibcxx-missing"]


@pytest.mark.parametrize("how", ["pip over conda", "user site", "PYTHONPATH"])
def test_one_torch_hiding_another(stocked, how):
    conda = torch_environment(stocked.home / "env", "2.3.1", conda=True)
    env = {"CONDA_PREFIX": conda, "CUDAENV_VERSION": "12.1"}
    if how == "pip over conda":
        write(conda / "conda-meta/pytorch-1.12.1-py3.9_cuda11.3_0.json", "{}")
    else:
        other = torch_environment(
            stocked.home / (".local" if how == "user site" else "x"), torch_version("2.2.0", "12.1")
        )
        env["PYTHONPATH"] = other / "lib/python3.11/site-packages" if how == "PYTHONPATH" else None
    assert set(findings(stocked, env=env)) == {"warning torch-shadowed"}


def test_cudnn(sound):
    header = "#define CUDNN_MAJOR 9\n#define CUDNN_MINOR 1\n#define CUDNN_PATCHLEVEL 0\n"
    folder = replicas.write_tree(
        sound.home / "cudnn", {"include/cudnn_version.h": header, "lib64/libcudnn.so.8.9.7": ""}
    )
    found = findings(sound, env={"CUDNN_HOME": folder})
    assert "cudnn.h is 9.1.0 but libcudnn is 8.9.7" in found["error cudnn-mismatch"]
    assert "torch uses 8.9.2" in found["warning cudnn-mismatch"]


@pytest.mark.parametrize(
    ("capability", "driver", "expected"),
    [
        ("8.0", "470.57.02", {"error driver-too-old"}),
        ("8.0", "525.85.12", {"warning driver-too-old"}),
        ("12.0", "580.65.06", {"error no-kernel-image", "warning arch-too-new-for-nvcc"}),
        ("3.5", "580.65.06", {"error no-kernel-image", "error arch-too-old-for-nvcc"}),
    ],
)
def test_driver_and_gpu(sound, capability, driver, expected):
    replicas.give_gpu(sound, "A GPU", capability, driver)
    assert set(findings(sound)) == expected


def test_what_old_scripts_hard_code(sound):
    replicas.give_gpu(sound, "NVIDIA A100", "8.0")
    script = "#!/bin/sh\n# /usr/local/cuda\nCUDA_PATH=/usr/local/cuda/\n$CUDA_PATH/bin/nvcc -c nms.cu \\\n"
    write(
        sound.project / "lib/make.sh",
        script + " -gencode arch=compute_30,code=sm_30 -gencode arch=compute_70,code=sm_70\n",
    )
    write(sound.project / "lib/nms.cu", "")
    cache = write(
        sound.project / "build/CMakeCache.txt", "CMAKE_CUDA_COMPILER:FILEPATH=/usr/local/cuda-11.3/bin/nvcc\n"
    )
    assert findings(sound) == {
        "error stale-cuda-build": "built by CUDA 11.3, not 12.1: build/CMakeCache.txt",
        "warning hardcoded-cuda-path": "lib/make.sh:3 names /usr/local/cuda/, whatever is selected",
        "warning arch-too-old-for-nvcc": "lib/make.sh:5 asks for sm_30, which nvcc 12.1 rejects",
        "warning no-kernel-image": "lib/make.sh:5 builds for no target that compute 8.0 can run",
    }
    assert cache.exists()
    assert len(findings(sound, cwd=sound.pin("12.1\narch=8.0"))) == 2


def test_a_compiler_behind_env_is_no_override(sound):
    assert findings(sound, env={"CC": "env gcc", "CXX": "ccache g++"}) == {}


def test_another_cuda_on_the_search_paths(sound):
    other = replicas.write_tree(
        sound.home / "cuda",
        {"include/cuda_runtime_api.h": "#define CUDART_VERSION  11080\n", "lib/libnccl.so.2.8.4": "old"}
        | {"lib/libnccl.so.2": replicas.Link("libnccl.so.2.8.4")},
    )
    own = {"nvidia/nccl/lib/libnccl.so.2": "", "nvidia_nccl_cu12-2.20.5.dist-info/METADATA": ""}
    replicas.write_tree(sound.project / ".venv/lib/python3.11/site-packages", own)
    for env, message in (
        ({"CPATH": other / "include"}, "headers of CUDA 11.8; nvcc is 12.1"),
        ({"CFLAGS": f"-O2 -I{other}/include"}, "CFLAGS holds"),
        ({"LD_LIBRARY_PATH": other / "lib"}, "NCCL 2.8.4, which can hide torch's own 2.20.5"),
    ):
        assert message in findings(sound, env=env)["warning mixed-cuda-installs"]
