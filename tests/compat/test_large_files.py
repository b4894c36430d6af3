"""Inputs of full size, which take too long for every change."""

import os
import shutil
import sys

import pytest
from support import replicas
from support.machine import Machine, need, write
from support.real import PEAK_MEMORY


def test_a_4_gb_runfile_installs_in_little_memory_and_space(tmp_path):
    machine, size = Machine(tmp_path), 4 * 10**9
    inner = replicas.write_tree(tmp_path / "inner", replicas.toolkit_files("10.0.130"))
    for name, length in (("lib/libcublas_static.a", size - 4 * 10**8), ("lib/libcublas.so.10", 4 * 10**8)):
        os.truncate(write(inner / name, ""), length)
    (tmp_path / "outer/run_files").mkdir(parents=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TMPDIR", str(tmp_path))
        replicas.makeself(inner, tmp_path / "outer/run_files/cuda-linux.10.0.130.run", "--nocomp")
        packed = replicas.makeself(tmp_path / "outer", tmp_path / "cuda.run", "--nocomp")
    shutil.rmtree(tmp_path / "outer")
    assert packed.stat().st_size > size
    # Neither the root nor TMPDIR has room for a copy of the payload.
    machine.root.mkdir()
    install = (
        f"mount -t tmpfs -o size=450m none {machine.root} && "
        f"cudaenv install --minimal --with cublas --gcc system --from {packed}"
    )
    env = {"TMPDIR": machine.root}
    done = machine.run(sys.executable, "-c", PEAK_MEMORY, need("unshare"), "-Urm", "sh", "-c", install, env=env)
    packed.unlink()
    assert done.lines[0] == "CUDA 10.0.130 is installed with gcc system"
    assert int(done.lines[1]) < 300_000
