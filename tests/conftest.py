import shutil

import pytest
from hypothesis import settings
from support import replicas
from support.machine import Machine, write
from support.real import own_root, plain, real, real_root, with_torch  # noqa: F401  # fixtures
from support.server import Server

from cudaenv.store.entries import Store
from cudaenv.toolchain.rehash import rehash

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def mirror_folder(tmp_path_factory):
    return replicas.write_mirror(tmp_path_factory.mktemp("mirror"))


def _replica_machine(folder, mirror_folder):
    machine = Machine(folder)
    machine.env |= {"CUDAENV_SOURCES": "nvidia,conda-forge"}
    machine.env |= dict.fromkeys(("CUDAENV_NVIDIA_MIRROR", "CUDAENV_CONDA_MIRROR"), mirror_folder.as_uri())
    system = replicas.write_tree(machine.folder / "system", replicas.toolkit_files("13.0.88"))
    for name in ("gcc", "g++", "cc", "c++", "cpp"):
        write(system / "bin" / name, replicas.gcc_script("14.2.0", f"system-{name}"), executable=True)
    machine.env["PATH"] = f"{machine.bin}:{system / 'bin'}:/usr/bin:/bin"
    return machine


@pytest.fixture
def machine(tmp_path, mirror_folder):
    """An empty root, with stand-in sources, and a stand-in CUDA 13.0 and gcc 14 as the system's."""
    return _replica_machine(tmp_path, mirror_folder)


@pytest.fixture(scope="session")
def _stock(tmp_path_factory, mirror_folder):
    machine = _replica_machine(tmp_path_factory.mktemp("stock"), mirror_folder)
    machine.cudaenv("install", "11.8", "--gcc", "10")
    machine.cudaenv("install", "11.8", "--gcc", "11")
    machine.cudaenv("install", "12.1")
    return machine


@pytest.fixture
def stocked(machine, _stock):
    """The same with 11.8 and 12.1 installed, gcc 10 and 11, and the shims on PATH."""
    for name in ("toolkits", "compilers", "pairings"):
        shutil.copytree(_stock.store / name, machine.store / name, symlinks=True)
    rehash(Store(machine.context()))
    return machine.use_shims()


@pytest.fixture
def server(machine, mirror_folder):
    """The machine's NVIDIA mirror, over HTTP."""
    with Server(mirror_folder) as running:
        machine.env["CUDAENV_NVIDIA_MIRROR"] = running.url
        yield running
