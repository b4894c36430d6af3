"""Real toolkits and real torch, downloaded once into a cache that outlives a run."""

import os
import shutil
import sys
from pathlib import Path

import pytest
from filelock import FileLock

from support.machine import REPOSITORY, Machine, need, write
from support.replicas import write_tree

CACHE = Path(os.environ.get("CUDAENV_TEST_CACHE") or REPOSITORY / ".cache/tests")
SYSTEM_PYTHON = "/usr/bin/python3"
UV = str(Path(sys.executable).with_name("uv"))
# Runs a command, then prints the largest resident set of any of its processes, in kB.
PEAK_MEMORY = "import resource as r, subprocess as s, sys; s.check_call(sys.argv[1:]); print(r.getrusage(-1).ru_maxrss)"
TORCH_2_3 = ("torch==2.3.1", "numpy<2", "setuptools<80", "wheel", "ninja", "pybind11==2.11.1", "pip")
NEWEST_TORCH = ("torch", "numpy", "setuptools", "wheel", "ninja", "pip")
BUILD_TOOLS = ("setuptools", "wheel", "ninja", "pip")


def online_machine(folder, root=None):
    machine = Machine(folder, root).go_online()
    (CACHE / "downloads").mkdir(parents=True, exist_ok=True)
    machine.root.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / "setup.lock"):
        for name in ("downloads", "locks"):
            (CACHE / name).mkdir(exist_ok=True)
            if not (machine.root / name).exists():
                (machine.root / name).symlink_to(CACHE / name)
    return machine


def prune(machine):
    """Without the downloads, which the other tests share."""
    for name in ("downloads", "locks"):
        (machine.root / name).unlink()
    machine.cudaenv("prune")


def cached(name, make):
    """A folder that `make` fills the first time."""
    folder = CACHE / name
    CACHE.mkdir(parents=True, exist_ok=True)
    with FileLock(CACHE / f"{name}.lock"):
        if not (folder / ".complete").exists():
            shutil.rmtree(folder, ignore_errors=True)
            make(folder)
            (folder / ".complete").touch()
    return folder


def python_environment(machine, name, *packages):
    def make(folder):
        uv = {"UV_NO_CACHE": "1", "UV_NATIVE_TLS": "1"}
        machine.run(UV, "venv", "-q", "-p", need(SYSTEM_PYTHON), folder, env=uv)
        machine.run(UV, "pip", "install", "-q", "-p", folder, *packages, env=uv)
        machine.run(folder / "bin/python", "-m", "compileall", "-q", *folder.glob("lib/*/*/pip"), code=None)

    return cached(name, make)


def conda_environment(machine, name, *specs, platform="linux-64", cuda=None):
    """Made by py-rattler in a process of its own, from conda-forge."""
    script = Path(__file__).with_name("make_conda_environment.py")
    return cached(name, lambda folder: machine.run(sys.executable, script, folder, platform, cuda or "", *specs))


def environment_over(machine, base, folder=None):
    """An environment that a test may change, with links to the packages of a cached one."""
    folder = folder or machine.folder / "environment"
    machine.run(base / "bin/python", "-m", "venv", "--without-pip", folder)
    site = next(folder.glob("lib/*/site-packages"))
    for path in next(base.glob("lib/*/site-packages")).iterdir():
        if path.name != "__pycache__":
            (site / path.name).symlink_to(path)
    (folder / "bin/ninja").symlink_to(base / "bin/ninja")
    write(folder / "bin/pip", f'#!/bin/sh\nexec {folder}/bin/python -m pip "$@"\n', executable=True)
    return folder


def activated(machine, root, variable="VIRTUAL_ENV"):
    machine.env |= {
        variable: str(root),
        "PATH": f"{machine.env['PATH'].split(':')[0]}:{root}/bin:{machine.env['PATH']}",
    }
    return machine


def dated(machine, files, day):
    """Its project becomes a repository of that day."""
    write_tree(machine.project, files)
    machine.sh("git init -q . && git add . && git commit -qm a", env={"GIT_COMMITTER_DATE": f"{day}T12:00:00Z"})
    machine.env |= {"UV_CACHE_DIR": str(CACHE / "uv"), "UV_NATIVE_TLS": "1"}
    return machine


@pytest.fixture(scope="session")
def real_root(tmp_path_factory):
    """One root for every worker, installed afresh in each run: 11.8 and 12.1 whole, 11.2 and 13.0 minimal."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if os.environ.get("PYTEST_XDIST_WORKER") else base) / "real-root"
    root = Path(os.environ.get("CUDAENV_TEST_ROOT") or root)  # to keep it between runs, while working on a test
    machine = online_machine(tmp_path_factory.mktemp("installer"), root)
    order = [["12.1"], ["13.0", "--minimal"], ["11.2", "--minimal"], ["11.8"]]
    for arguments in order if os.environ.get("PYTEST_XDIST_WORKER") != "gw1" else reversed(order):
        if not list(root.glob(f"*/toolkits/{arguments[0]}.*")):
            machine.cudaenv("install", *arguments)
    machine.cudaenv("rehash")
    return root


@pytest.fixture
def real(tmp_path, real_root):
    """A machine whose own CUDA is a real 13.0, with the distribution's gcc. The shims are not yet on PATH."""
    for needed in ("g++", "readelf", "/usr/include/zlib.h", "/usr/include/openssl/ssl.h", "/usr/bin/python3-config"):
        need(needed)
    machine = online_machine(tmp_path, real_root)
    system = next(real_root.glob("*/toolkits/13.0*"))
    machine.env["PATH"] = f"{machine.bin}:{system}/bin:/usr/bin:/bin"
    for tool in ("cmake", "meson", "ninja"):
        if not os.path.exists(f"/usr/bin/{tool}"):
            (machine.bin / tool).symlink_to(need(tool))
    return machine


@pytest.fixture
def own_root(tmp_path, real_root):
    """For tests that change the store: an empty root on top of the real one."""
    machine = online_machine(tmp_path)
    machine.env["CUDAENV_SHARED"] = str(real_root)
    return machine


@pytest.fixture
def plain(own_root):
    """An environment with no torch, in a project that pins 12.1."""
    own_root.pin("12.1\narch=8.0\n")
    return activated(own_root, environment_over(own_root, python_environment(own_root, "build-tools", *BUILD_TOOLS)))


@pytest.fixture
def with_torch(own_root):
    return activated(own_root, environment_over(own_root, python_environment(own_root, "torch-2.3.1", *TORCH_2_3)))
