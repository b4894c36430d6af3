"""These run on every platform."""

import io
import json
import re
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from cudaenv.diagnose.explain import explain, fixes, rules
from cudaenv.diagnose.explain.job import Job
from cudaenv.diagnose.summary import EnvironmentSummary

FAILURES = Path(__file__).resolve().parents[1] / "fixtures/failures"
CASES = json.loads((FAILURES / "cases.json").read_text(encoding="utf-8"))
MISMATCH = (
    "RuntimeError: The detected CUDA version (12.1) mismatches the version that was used to "
    "compile\nPyTorch (11.8). Please"
)
NOISE = "[1/2] c++ -MMD -Werror=format-security -I/usr/include -c a.cpp -o a.o\nwarning: unused variable 'error'\n"


def verdict(log):
    return explain(io.BytesIO(log.encode() if isinstance(log, str) else log))


@pytest.mark.parametrize("case", CASES, ids=[case["file"] for case in CASES])
def test_the_labelled_logs(case):
    found = verdict((FAILURES / case["file"]).read_bytes())
    assert found.cause in (case["cause"], *case["also_ok"])
    assert bool(found.evidence) == (found.cause != "unknown")
    assert "{" not in found.fix and "sudo" not in found.fix
    assert found.reason == case.get("reason", found.reason)


@pytest.mark.parametrize(
    ("error", "reason", "fix"),
    [
        ("AttributeError: module 'numpy' has no attribute 'float'.", "dependency-drift", "pip install 'numpy<1.24'"),
        ("ModuleNotFoundError: No module named 'cv2'", "dependency-missing", "pip install opencv-python"),
        ("ModuleNotFoundError: No module named 'torch_scatter'", "dependency-missing", "cudaenv build torch-scatter"),
        (
            "AssertionError: MMCV==1.7.0 is used but incompatible. Please install mmcv>=1.3.8, <=1.4.0.",
            "dependency-drift",
            "cudaenv build 'mmcv-full>=1.3.8,<=1.4.0'",
        ),
        (
            "ModuleNotFoundError: No module named 'clip'",
            "dependency-missing",
            "pip install git+https://github.com/openai/CLIP",
        ),
        ("OSError: ./ops/render.so: cannot open shared object file", "extension-not-built", "cudaenv build"),
        ("AttributeError: module 'landmarks' has no attribute 'Model'", "dependency-drift", "cudaenv setup --nearest"),
        (
            "ImportError: /opt/lib/libvideo.so.3: undefined symbol: _ZN5video4openEv",
            "dependency-drift",
            "unset LD_LIBRARY_PATH LD_PRELOAD; python train.py",
        ),
        (
            "ContextualVersionConflict: (scipy 1.6.3, Requirement.parse('scipy>=1.8'))\n\n"
            "During handling of the above exception",
            "dependency-drift",
            "pip install 'scipy>=1.8'",
        ),
        ("AttributeError: 'Trainer' object has no attribute 'steps'", None, "cudaenv setup --nearest"),
        (
            "TypeError: load() missing 1 required positional argument: 'Loader'",
            "dependency-drift",
            "change that call to yaml.safe_load",
        ),
    ],
)
def test_a_fault_around_the_compiler(error, reason, fix):
    found = verdict(f'Traceback (most recent call last):\n  File "train.py", line 3, in <module>\n{error}\n')
    assert (found.cause, found.reason, found.fix.splitlines()[0]) == ("not-toolchain", reason, fix)


@pytest.mark.parametrize(
    "dress",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-16-le"),
        lambda text: "错误\n".encode("gbk") + text.encode(),
        lambda text: "".join(f"#12 45.6 \x1b[31m{line}\x1b[0m\n" for line in text.splitlines()),
        lambda text: "\n".join(
            line[start : start + 50] for line in text.splitlines() for start in range(0, len(line), 50)
        ),
        lambda text: NOISE * 30_000 + text + "\n" + NOISE * 30_000,
    ],
)
def test_the_same_answer_however_the_log_was_captured(dress):
    found = verdict(dress(MISMATCH))
    assert found.cause == "torch-cuda-major-mismatch"
    assert found.fix.startswith("cudaenv install 11.8 && cudaenv local 11.8 && cudaenv build\n")


def test_the_first_real_error_wins_over_warnings_and_later_errors():
    log = "UserWarning: The detected CUDA version (11.7) has a minor version mismatch with the version that was used\n"
    log += (
        "/usr/local/cuda-11.7/include/crt/host_config.h:132:2: error: #error -- unsupported GNU "
        "version! gcc versions later\n"
    )
    found = verdict(log + "/usr/bin/ld: cannot find -lcudart\nninja: build stopped\n")
    assert found.cause == "gcc-too-new"
    assert found.fix.startswith("cudaenv install 11.7 --gcc 11 && cudaenv local 11.7 --gcc 11 && cudaenv build\n")
    assert [other.cause for other in found.further] == ["toolkit-file-missing"]


@pytest.mark.parametrize(
    "log",
    [
        "Getting requirements to build wheel ... error\nModuleNotFoundError: No module named 'torch'",
        f'File "/tmp/pip-build-env-ab_1/overlay/lib/python3.10/site-packages/torch/utils/cpp_extension.py"\n{MISMATCH}',
        (
            'File "/home/a/.cache/uv/builds-v0/.tmpX/lib/python3.12/site-packages/torch/utils/'
            f'cpp_extension.py"\n{MISMATCH}'
        ),
    ],
)
def test_build_isolation(log):
    assert "--no-build-isolation" in verdict(log).fix


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (
            "/usr/local/cuda-9.0/bin/nvcc\nnvcc fatal   : Unsupported gpu architecture 'compute_75'",
            "arch-too-new-for-nvcc",
        ),
        (
            "/usr/local/cuda-8.0/bin/nvcc\nnvcc fatal   : Unsupported gpu architecture 'compute_70'",
            "arch-too-new-for-nvcc",
        ),
        (
            "/usr/local/cuda-13.0/bin/nvcc\nnvcc fatal   : Unsupported gpu architecture 'compute_70'",
            "arch-too-old-for-nvcc",
        ),
        ("ninja: build stopped: subcommand failed.\nRuntimeError: Error compiling objects for extension", "unknown"),
        ("", "unknown"),
        ("AttributeError: module 'torch' has no attribute 'rfft'", "torch-api-removed"),
        ("AttributeError: module 'torch.nn' has no attribute 'RMSNorm'", "torch-too-old"),
        ("TypeError: meshgrid() got an unexpected keyword argument 'indexing'", "torch-too-old"),
        ("TypeError: Settings() got an unexpected keyword argument 'indexing_mode'", "not-toolchain"),
        ("k.cu:2:10: fatal error: ATen/native/cuda/Loops.cuh: No such file or directory", "torch-too-old"),
        ('k.cu(9): error: identifier "atomicAdd_block" is undefined', "arch-unsupported-by-source"),
        ("RuntimeError: CUDA error: an illegal memory access was encountered", "unknown"),
    ],
)
def test_verdicts_that_depend_on_context(log, cause):
    assert verdict(log).cause == cause


@given(st.binary(max_size=300))
def test_noise_is_never_given_a_cause(data):
    assert verdict(data).cause == "unknown"


def test_every_rule_names_a_cause_that_has_a_fix_without_versions():
    book = rules.load()
    assert {rule.cause for rule in book.rules if not rule.decide} <= set(book.causes)
    for name, cause in book.causes.items():
        assert "no repair covers" not in fixes.word(cause["fix"] or ["its rule's"], {}, Job(), EnvironmentSummary()), (
            name
        )


def fix(log, **setup):
    return explain(io.BytesIO(log.encode()), EnvironmentSummary(**setup)).fix.splitlines()[0]


def test_the_first_error_of_an_old_standard_outweighs_what_follows():
    log = "ATen/ATen.h:4:2: error: #error C++17 or later compatible compiler is required to use ATen.\n"
    found = verdict(log + "pybind11/cast.h:45:120: error: expected template-name before '<' token\n" * 20_000)
    assert (found.cause, found.further) == ("cxx-standard-too-low", ())


def test_an_exception_that_was_handled_is_passed_over():
    handled = "ImportError: libcudart.so.11.0: cannot open shared object file\n\nDuring handling of the above exception"
    assert verdict(f"{handled}, another exception occurred:\n\n{MISMATCH}").cause == "torch-cuda-major-mismatch"


def test_a_fix_names_the_package_and_the_users_own_tool():
    found = verdict(f"{MISMATCH}\n  × Failed to build `causal-conv1d==1.4.0`")
    assert "&& cudaenv build causal-conv1d" in found.fix
    assert "uv pip install --no-build-isolation causal-conv1d" in found.fix
    missing = verdict("ModuleNotFoundError: No module named 'mmcv._ext'")
    assert (missing.cause, "cudaenv build mmcv" in missing.fix) == ("built-without-cuda", True)


def test_a_fix_suits_what_is_here():
    family = "nvcc fatal   : Unsupported gpu architecture 'compute_120f'"
    assert fix(family, cuda="12.8").startswith("cudaenv install 12.9 ")
    assert "install 12" not in fix(family, cuda="11.8", torch="2.3.1", torch_cuda="11.8")
    no_list = "_get_cuda_arch_flags\n    arch_list[-1] += '+PTX'\nIndexError: list index out of range"
    assert "7.0" not in fix(no_list, cuda="13.0")
    assert fix(no_list, cuda="13.0", gpus=(89,)) == "cudaenv local --arch 8.9 && cudaenv build"
    assert fix("CUDA_cufft_LIBRARY (ADVANCED)", cuda="12.1") == "cudaenv install --with cufft && cudaenv build"
    no_image = "RuntimeError: CUDA error: no kernel image is available for execution on the device"
    here = {"cuda": "12.1", "torch": "2.3.1", "torch_cuda": "12.1"}
    assert fix(no_image, **here, gpus=(86,)) == "cudaenv build"
    assert fix(no_image, **here, gpus=(120,)).startswith("pip install torch==2.7.1 ")
    assert "--gcc 11" not in fix("cast.h:45: error: expected template-name before '<' token", cuda="12.1", gcc="11")


@pytest.mark.parametrize("unit", ["\r 42%|████▏     | 42/100", "error: ", " ", "/a", "'", "nvcc\n", 'File "a', "x:"])
def test_a_log_that_repeats_itself_is_scanned_in_bounded_steps(unit):
    """A pattern with no bound would take minutes here. The benchmark shows the growth."""
    assert verdict(unit * (100_000 // len(unit)) + f"\n{MISMATCH}").cause == "torch-cuda-major-mismatch"


def test_no_pattern_repeats_without_a_bound():
    for pattern in rules.load().patterns():
        outside_classes = re.sub(rb"\[(?:\\.|[^]])*\]|\\.", b"x", pattern.expression.pattern)
        assert not re.search(rb"[*+]|,\}", outside_classes), pattern.expression.pattern
