"""NVIDIA's and Ubuntu's real downloads. Runs only with CUDAENV_LIVE=1, and is no part of the default tests."""

import os
import shutil

import pytest
from support.machine import HELLO, Machine

pytestmark = pytest.mark.skipif(os.environ.get("CUDAENV_LIVE") != "1", reason="set CUDAENV_LIVE=1 to contact NVIDIA")
RELEASES = [("9.0", 5), ("8.0", 5), ("9.2", 7), ("10.0", 7), ("10.1", 7), ("10.2", 7), ("11.0", 9), ("11.3", 9)]
RELEASES += [("11.4", 9), ("11.7", 11), ("12.8", 11), ("13.0", 11)]


@pytest.fixture
def live(tmp_path):
    machine = Machine(tmp_path).go_online()
    del machine.env["CUDAENV_NVIDIA_MIRROR"], machine.env["CUDAENV_UBUNTU_MIRROR"]
    machine.env["CUDAENV_SOURCES"] = "nvidia,conda-forge"
    yield machine
    shutil.rmtree(machine.root, ignore_errors=True)


@pytest.mark.parametrize(("release", "gcc"), RELEASES, ids=[release for release, _ in RELEASES])
def test_a_release_installs_and_compiles(live, release, gcc):
    live.cudaenv("install", release, "--source", "nvidia", "--with", "cudnn", timeout=3600)
    script = f"nvcc -std=c++11 -include cudnn.h {HELLO} -lcublas -lcudnn && ./a.out"
    shown = live.cudaenv("exec", "--cuda", release, "sh", "-c", script).lines[0]
    assert shown == f"nvcc {release}, runtime {release}, gcc {gcc}"
