"""`sync --venv` with real Pythons and uv, and replicas of PyPI and of PyTorch's index."""

import os
import signal
import subprocess
import sys
import threading
import time

import pytest
from support import wheels
from support.machine import need, write
from support.real import SYSTEM_PYTHON, UV
from support.replicas import torch_version
from support.server import Server, hold_until

from cudaenv.install.prefixes import record_use
from cudaenv.store.entries import write_document


@pytest.fixture
def index(machine):
    python = machine.run(need(SYSTEM_PYTHON), "-c", "import sys; print('cp%d%d' % sys.version_info[:2])").lines[0]
    folder, tags = machine.folder / "index", f"{python}-{python}-manylinux1_x86_64"
    for place, local, cuda in (("pypi", "", "12.1"), ("torch/cu118", "+cu118", "11.8")):
        version = "from typing import Optional\n" + torch_version(f"2.2.2{local}", cuda)
        wheels.publish(folder / place, "torch", f"2.2.2{local}", {"torch/version.py": version}, tags=tags)
        wheels.publish(folder / place, "torchvision", f"0.17.2{local}", {"torchvision.py": ""}, ["torch==2.2.2"], tags)
        wheels.publish(folder / place, "torchvision", f"0.17.3{local}", {}, ["torch==2.2.3"], tags)
    wheels.publish(folder / "pypi", "torch", "2.99.0", {}, ["cuda-toolkit[cudart]==13.4.1"], tags=tags)
    for name, version in (("numpy", "1.26.4"), ("numpy", "2.2.0"), ("setuptools", "69.0.0"), ("pip", "24.0")):
        wheels.publish(folder / "pypi", name, version, {f"{name}.py": f"version = {version!r}"})
    (machine.bin / "uv").symlink_to(UV)
    with Server(folder) as server:
        machine.env |= {"CUDAENV_PYPI_MIRROR": f"{server.url}/pypi", "CUDAENV_TORCH_MIRROR": f"{server.url}/torch"}
        yield server


@pytest.mark.parametrize(("local", "cuda", "nvcc"), [("", "12.1", "12.1.105"), ("+cu118", "11.8", "11.8.89")])
def test_an_environment_is_made_attached_and_never_changed(machine, index, local, cuda, nvcc):
    write(machine.project / "requirements.txt", f"torch==2.2.2{local}\nscipy\n")
    said = machine.cudaenv("sync", "--venv").stderr
    assert said.startswith("  requirements.txt:1: ")
    assert said.index("making .venv with Python 3.") < said.index("download: about") < said.index("installing CUDA")
    assert ".venv/bin/python -m pip install -r requirements.txt" in said
    assert any("/torch/cu118/" in path for path, _ in index.requests) == bool(local)
    probe = (
        "import os, numpy, torchvision, torch.version as v; print(v.cuda, numpy.version, flush=True); os.system('nvcc')"
    )
    assert machine.run(".venv/bin/python", "-c", probe).lines[:2] == [f"{cuda} 1.26.4", f"nvcc {nvcc}"]
    assert ".vnew" not in (machine.project / ".venv/bin/activate").read_text()
    machine.cudaenv("sync", "--venv")
    assert "an environment is never changed" in machine.cudaenv("sync", "--venv", "--torch", "2.4.0", code=1).stderr


def test_a_killed_run_leaves_no_environment_and_the_next_one_works(machine, index):
    write(machine.project / "requirements.txt", "torch==2.2.2")
    released = threading.Event()
    index.faults["/numpy/"] = [hold_until(released)]
    options = {"cwd": machine.project, "env": machine.env, "stderr": subprocess.DEVNULL, "start_new_session": True}
    with subprocess.Popen([sys.executable, "-m", "cudaenv", "sync", "--venv"], **options) as process:
        while not index.asked_for("/numpy/") and process.poll() is None:
            time.sleep(0.02)
        os.killpg(process.pid, signal.SIGKILL)
    released.set()
    assert (process.returncode, (machine.project / ".venv").exists()) == (-signal.SIGKILL, False)
    machine.cudaenv("sync", "--venv")
    assert sorted(os.listdir(machine.project)) == [".cuda-version", ".venv", "requirements.txt"]


def test_a_torch_beyond_the_table_is_read_from_its_wheel(machine, index):
    write(machine.project / "requirements.txt", "torch==2.99.0")
    assert machine.cudaenv("sync", "--dry-run", "--json").json["cuda"] == "13.4"


def test_prune_keeps_a_python_that_a_copied_environment_may_use(stocked):
    python, unfinished = stocked.store / "pythons/3.8", write(stocked.store / "pythons/3.9/bin/python", "").parents[1]
    write_document(python / "cudaenv-python.json", {"version": "3.8", "environments": []})
    environment = write(stocked.project / ".venv/pyvenv.cfg", f"home = {python}/bin").parent
    record_use(python, environment)
    assert f"{environment} and any copy of it will stop working" in stocked.cudaenv("implode", code=1).stderr
    stocked.sh("cp -r .venv ../copy; rm -r .venv")
    assert f"kept {python}: a moved or copied .venv may use it" in stocked.cudaenv("prune").stderr
    assert (python.exists(), unfinished.exists()) == (True, False)


def test_two_runs_take_turns_and_leave_the_users_files(machine, index):
    write(machine.project / "requirements.txt", "torch==2.2.2")
    mine = write(machine.project / ".vnew", "mine")
    options = {"cwd": machine.project, "env": machine.env, "stderr": subprocess.DEVNULL}
    runs = [subprocess.Popen([sys.executable, "-m", "cudaenv", "sync", "--venv"], **options) for _ in range(2)]
    assert [run.wait() for run in runs] == [0, 0]
    assert sorted(os.listdir(machine.project)) == [".cuda-version", ".venv", ".vnew", "requirements.txt"]
    assert mine.read_text() == "mine"


def test_a_moved_project_stays_attached_and_keeps_its_arch(machine, index):
    write(machine.project / "requirements.txt", "torch==2.2.2")
    machine.cudaenv("sync", "--venv", "--arch", "8.6")
    moved = machine.project.rename(machine.folder / "moved")
    probe = "import os; print(os.environ['TORCH_CUDA_ARCH_LIST'], flush=True); os.system('nvcc')"
    assert machine.run(moved / ".venv/bin/python", "-c", probe, cwd=machine.home).lines[:2] == ["8.6", "nvcc 12.1.105"]
