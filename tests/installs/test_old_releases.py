"""CUDA 9.0 and its gcc 5, on replicas, when a host has moved its files or is down."""

import json

import pytest
from support import debs, replicas
from support.machine import write
from support.server import Server, answer

from cudaenv.catalog import facts

INSTALLED = "CUDA 9.0.176 is installed with gcc 5.4.0\n"


@pytest.fixture
def hosts(machine):
    """The catalog names loopback servers for every archive. Only the one for old releases has the files."""
    packed = replicas.runfile(machine.folder, "nested", replicas.toolkit_files("9.0.176", gcc_limit=6))
    replicas.serve_as_release(machine.folder / "nvidia", machine.folder / "catalog", "9.0.176", packed)
    with Server(machine.folder / "gone") as current, Server(debs.write_archive(machine.folder / "old")) as retired:
        both = {"current": f"{current.url}/", "retired": f"{retired.url}/"}
        archives = {"ubuntu": both, "debian": both}
        write(machine.folder / "catalog/sources.json", json.dumps(facts.load("sources") | {"archives": archives}))
        machine.env["CUDAENV_NVIDIA_MIRROR"] = (machine.folder / "nvidia").as_uri()
        machine.env["CUDAENV_CATALOG"] = str(machine.folder / "catalog")
        del machine.env["CUDAENV_UBUNTU_MIRROR"]
        yield current, retired


@pytest.mark.parametrize("is_down", [False, True], ids=["moved", "down"])
def test_the_archive_of_old_releases_is_tried_next(machine, hosts, is_down):
    hosts[0].faults[""] = [answer(503)] * 50 * is_down
    assert machine.cudaenv("install", "9.0").stdout == INSTALLED
    assert len(hosts[0].requests) == 1 or not is_down
    assert machine.use_shims().run("gcc", cwd=machine.pin("9.0")).lines[0] == "gcc 5.4.0"


def test_a_mirror_of_the_users_stands_for_both(machine, hosts):
    assert (
        "using gcc 7 instead" in machine.cudaenv("install", "9.0", env={"CUDAENV_UBUNTU_MIRROR": hosts[0].url}).stderr
    )
    assert hosts[1].requests == []


def test_with_conda_forge_down_the_machines_binutils_serve(machine, hosts):
    hosts[0].faults["repodata.json"] = hosts[0].faults[".zst"] = [answer(503)] * 50
    assert machine.cudaenv("install", "9.0", env={"CUDAENV_CONDA_MIRROR": hosts[0].url}).stdout == INSTALLED
    assert not (machine.store / "compilers/gcc-5.4.0/binutils").exists()


def test_an_old_gcc_passes_over_the_flags_that_it_predates(machine, hosts, mirror_folder):
    machine.cudaenv("install", "9.0")
    flags = ["-fno-plt", "-O2", "-fcf-protection=full", "-ffile-prefix-map=/a b=.", "-DX=-fno-plt", "-fstack-protector"]
    shown = machine.use_shims().run("gcc", "-c", *flags, cwd=machine.pin("9.0")).lines
    assert [flag for flag in flags if flag in shown] == ["-O2", "-DX=-fno-plt", "-fstack-protector"]
    machine.cudaenv("install", "12.1", env={"CUDAENV_NVIDIA_MIRROR": mirror_folder.as_uri()})
    assert set(flags) <= set(machine.run("gcc", "-c", *flags, cwd=machine.pin("12.1")).lines)


@pytest.mark.parametrize("has_payload", [True, False])
def test_a_header_that_we_do_not_know_does_not_cost_the_download(machine, hosts, has_payload):
    payload = replicas.tar_bytes(
        {f"builds/cuda-toolkit/{k}": v for k, v in replicas.toolkit_files("9.0.176").items()}, "gz"
    )
    packed = write(machine.folder / "new.run", b"#!/bin/sh\n# Makeself 9\nexit 0\n" + payload * has_payload)
    replicas.serve_as_release(machine.folder / "nvidia", machine.folder / "catalog", "9.0.176", packed)
    done = machine.cudaenv("install", "9.0", code=0 if has_payload else 1)
    assert done.stdout == INSTALLED if has_payload else "report" in done.stderr
    assert [path.read_bytes() for path in machine.root.glob("downloads/*/cuda_9*")] == [packed.read_bytes()]
