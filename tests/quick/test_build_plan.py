"""What `build` would do, and what stops it before any compiler runs."""

import pytest
from support import replicas
from support.extensions import KERNEL, TORCH_SETUP, extension
from support.machine import write

from cudaenv.machine import resources
from cudaenv.project.extensions import find_targets
from cudaenv.project.obstacles import TargetSources, obstacles


def plan(machine, *arguments, **env):
    return machine.cudaenv("build", "--dry-run", "--json", *arguments, env=env).json


def test_tests_examples_and_copies_are_left_out_and_nothing_is_run(machine):
    for folder in ("a/b/c/ops", "tests/ops", "examples/ops", "backup/old/copy/of/ops"):
        extension(machine.project / folder, TORCH_SETUP, before="open('/nowhere/ran', 'w')")
    other = extension(machine.project / "other", TORCH_SETUP, code="")
    write(other / "setup_more.py", (other / "setup.py").read_text().replace('"k"', '"more"'))
    (other / "setup.py").unlink()
    assert [(one["path"], one["command"]) for one in plan(machine)["targets"]] == [
        ("a/b/c/ops", "pip install --no-build-isolation ./a/b/c/ops"),
        ("other", "cd ./other && python setup_more.py install"),
    ]


def test_the_order_of_targets(machine):
    extension(machine.pin("12.1"))
    replicas.give_gpu(machine, "NVIDIA A10", "8.6")
    found = [plan(machine)["arch"]]
    machine.pin("12.1\narch=7.5")
    assert [*found, plan(machine)["arch"], plan(machine, "--arch", "9.0")["arch"]] == ["8.6", "7.5", "9.0"]
    assert "CUDA 12.1 cannot build for 12.0" in machine.cudaenv("build", "--dry-run", "--arch", "12.0", code=1).stderr


def test_jobs_fit_slurms_memory_and_count_nvccs_threads(machine, monkeypatch):
    extension(machine.pin("12.1\narch=7.0;8.0"))
    assert plan(machine, SLURM_CPUS_PER_TASK=1)["jobs"] == 1
    assert plan(machine, SLURM_MEM_PER_NODE=3000)["jobs"] == 1
    assert plan(machine, SLURM_MEM_PER_NODE=5000)["jobs"] == min(2, resources.cores(machine.context()))
    extension(machine.project, flags=["--threads", "4"])
    assert plan(machine, SLURM_MEM_PER_NODE=5000)["jobs"] == 1
    replicas.write_tree(machine.folder / "cgroup", {"memory.max": "1000\n", "cpu.max": "100000 100000\n"})
    monkeypatch.setattr(resources, "_control_groups", lambda _: [machine.folder / "cgroup"])
    assert (resources.cores(machine.context()), resources.memory(machine.context())) == (1, 1000)


@pytest.mark.parametrize(
    ("files", "message", "fix"),
    [
        (
            {".gitmodules": '[submodule "glm"]\npath = third_party/glm\n', "k.cu": "#include <glm/glm.hpp>\n" + KERNEL},
            "the submodule third_party/glm is empty",
            "git submodule update --init --recursive",
        ),
        ({"k.cu": "#include <google/dense_hash_map>\n" + KERNEL}, "k.cu:1 includes google", "libsparsehash-dev"),
        (
            {"setup.py": "from torch.utils.ffi import create_extension  # k.cu\n" + TORCH_SETUP},
            "up to 0.4",
            "--torch 0.4.1",
        ),
    ],
)
def test_what_would_stop_the_compiler_is_named_first(machine, files, message, fix):
    replicas.write_tree(extension(machine.project, TORCH_SETUP), files)
    (machine.project / "third_party/glm").mkdir(parents=True)
    (target,) = find_targets(machine.project)
    (found,) = obstacles(machine.context(), TargetSources(machine.project, target), "2.3.1")
    assert (message in found.message, fix in found.fix) == (True, True), found


@pytest.mark.parametrize(
    ("words", "message"), [([], "found no CUDA extension"), (["./lost"], "there is no folder ./lost")]
)
def test_nothing_to_build(machine, words, message):
    assert message in machine.cudaenv("build", *words, code=1).stderr
