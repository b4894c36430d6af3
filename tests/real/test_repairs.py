"""Each repair, with the real compilers: the code fails without it."""

import pytest
from support.extensions import KERNEL, TORCH_SETUP, extension, imported
from support.machine import write
from support.real import TORCH_2_3, activated, environment_over, python_environment
from support.repairs import WITH_THE_NEWEST_TORCH, WITH_TORCH_2_3, is_needed_and_enough

from cudaenv.catalog import repairs


@pytest.fixture
def torch(real):
    return python_environment(real, "torch-2.3.1", *TORCH_2_3)


@pytest.mark.parametrize("name", WITH_TORCH_2_3)
def test_a_repair_of_a_call(real, torch, name):
    is_needed_and_enough(real, torch, name, WITH_TORCH_2_3[name])


def test_every_header_has_its_case():
    assert {repair.id for repair in repairs.header_repairs()} <= {*WITH_TORCH_2_3, *WITH_THE_NEWEST_TORCH}


@pytest.mark.parametrize(
    ("name", "fault"),
    [
        ("arch-list", {"before": "os.environ['TORCH_CUDA_ARCH_LIST'] = '3.0'"}),
        ("relative-includes", {"flags": ["-Iheaders"], "code": '#include "own.h"\n' + KERNEL}),
    ],
)
def test_a_repair_of_torchs_builder(own_root, torch, name, fault):
    activated(own_root, environment_over(own_root, torch))
    write(extension(own_root.pin("12.1\narch=8.0"), TORCH_SETUP, **fault) / "headers/own.h", "")
    own_root.cudaenv("build", "--no-repair", code=1)
    assert own_root.cudaenv("build", "--json").json["targets"][0]["repairs"] == [name]
    assert imported(own_root, first="import torch") == "121 1"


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
    assert "compiles at its first use" in own_root.cudaenv("build").stdout
    own_root.cudaenv("local", "--repair")
    assert own_root.cudaenv("exec", "python", "run.py").lines == ["121"]
