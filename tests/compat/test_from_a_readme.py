"""From a folder with a README and an extension, with no environment and no CUDA, to a module that imports."""

import shutil

import pytest
from support.machine import REPOSITORY, write
from support.real import UV, online_machine, prune


@pytest.fixture
def stranger(tmp_path):
    """Its PATH holds only the system's Python."""
    machine = online_machine(tmp_path)
    machine.env |= {
        "PATH": f"{machine.bin}:/usr/bin:/bin",
        "UV_NATIVE_TLS": "1",
        "UV_NO_CACHE": "1",
        "PIP_NO_CACHE_DIR": "1",
    }
    shutil.copytree(REPOSITORY / "examples/torch-extension", machine.project, dirs_exist_ok=True)
    yield machine
    shutil.rmtree(tmp_path)


def in_the_environment(machine, expression, modules="twice"):
    script = f"import sys, torch, {modules}; print(sys.version_info[:2], torch.__version__.split('+')[0], {expression})"
    return machine.run(".venv/bin/python", "-c", script).lines[-1]


def test_torch_1_13_with_the_nearest_toolkit(stranger):
    write(stranger.project / "README.md", "Tested with Python 3.8 and PyTorch 1.13.1.\n")
    print(stranger.cudaenv("build", "--venv", "--nearest", timeout=1800).stderr)
    assert in_the_environment(stranger, "twice.built_with()[0]") == "(3, 8) 1.13.1 11080"
    prune(stranger)
    stranger.cudaenv("sync", "--check")
    assert in_the_environment(stranger, "1").startswith("(3, 8)")


def test_a_current_torch(stranger):
    (stranger.bin / "uv").symlink_to(UV)
    write(stranger.project / "README.md", "```sh\npip install torch==2.16.0\n```\n")
    print(stranger.cudaenv("build", "--venv", "--nearest", timeout=1800).stderr)
    assert in_the_environment(stranger, "twice.built_with()[0]").endswith(" 2.16.0 13020")


def test_torch_1_0_though_its_toolkit_cannot_be_had(stranger):
    write(stranger.project / "README.md", "Requires PyTorch 1.0.1.\n")
    assert "cannot get CUDA 9.0" in stranger.cudaenv("sync", "--venv", code=1, timeout=1800).stderr
    assert in_the_environment(stranger, "torch.ones(2).numpy().sum()", "numpy").startswith("(3, 7) 1.0.1")
