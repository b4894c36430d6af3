"""The tiny projects of fixtures/projects, each a kind of repository that is easy to misread."""

import json
import shutil

import pytest
from support import replicas
from support.machine import REPOSITORY, write

PROJECTS = REPOSITORY / "tests/fixtures/projects"
EXPECTED = {path.parent.name: json.loads(path.read_text()) for path in sorted(PROJECTS.glob("*/expected.json"))}


def enter(machine, name):
    shutil.copytree(
        PROJECTS / name, machine.project, dirs_exist_ok=True, ignore=shutil.ignore_patterns("expected.json")
    )
    return machine


@pytest.mark.parametrize("name", [name for name in EXPECTED if name.startswith("sync-") and EXPECTED[name]["cuda"]])
def test_sync_reads_what_it_needs_and_shows_where(machine, name):
    answer = enter(machine, name).cudaenv("sync", "--dry-run", "--json").json
    assert (answer["cuda"], answer["torch"].partition("+")[0]) == (EXPECTED[name]["cuda"], EXPECTED[name]["torch"])
    assert answer["evidence"]
    for place in answer["evidence"]:
        assert place["text"][:20] in (machine.project / place["file"]).read_text().splitlines()[place["line"] - 1]


def test_a_readme_that_disagrees_is_named_beside_what_decides(machine):
    (warning,) = enter(machine, "sync-leftover-environment").cudaenv("sync", "--dry-run", "--json").json["warnings"]
    assert all(name in warning for name in ("environment.yml:", "README.md:"))


def test_bounds_are_reported_as_bounds(machine):
    said = enter(machine, "sync-lower-bounds-only").cudaenv("sync", "--dry-run", code=1).stderr
    assert all(text in said for text in ("torch>=2.4", "12.8", "--venv"))


@pytest.mark.parametrize(
    ("name", "targets", "arch"),
    [
        ("command-extension-in-subdir", [("model/ops", "python")], "7.0;8.0;9.0+PTX"),
        ("command-root-skips-extension", [("kernels", "python")], "7.0;8.0;9.0+PTX"),
        ("command-jit-only", [(".", "jit")], "7.0;8.0;9.0+PTX"),
        ("targets-no-gpu-list-too-low", [(".", "python")], "8.0;9.0+PTX"),
    ],
)
def test_build_finds_what_to_build(machine, name, targets, arch):
    plan = enter(machine, name).cudaenv("build", "--dry-run", "--json", env={"CUDA_VISIBLE_DEVICES": ""}).json
    assert [(target["path"], target["kind"]) for target in plan["targets"]] == targets
    assert (plan["cuda"], plan["torch"], plan["arch"]) == ("12.1", "2.3.1", arch)
    assert not machine.root.exists()


@pytest.mark.parametrize(
    ("name", "finding", "text"),
    [
        ("doctor-false-guarded-arch", None, None),
        ("doctor-ignores-project-torch", "torch-cuda-major-mismatch", "torch 1.1.0 with CUDA 9.0, but nvcc is 13.0"),
        ("doctor-misses-arch-in-helper", "arch-too-new-for-nvcc", "sm_75"),
        ("doctor-misses-arch-list-assignment", "arch-too-old-for-nvcc", "setup.py:"),
        ("doctor-misses-gpu-check", "gpu-needed-at-build", "setup.py:5"),
        ("doctor-misses-removed-api", "torch-api-removed", "torch before 1.11"),
        ("doctor-misses-system-header", "system-header-missing", "dense_hash_map"),
    ],
)
def test_doctor_predicts_the_build(machine, name, finding, text):
    release = EXPECTED[name]["doctor_with_nvcc"]
    write(machine.folder / "system/bin/nvcc", replicas.nvcc_script(f"{release}.1"), executable=True)
    found = (
        enter(machine, name).cudaenv("doctor", "--json", code=None, env={"CUDA_VISIBLE_DEVICES": ""}).json["findings"]
    )
    of_the_machine = ("gcc-", "glibc", "shims-")
    found = {
        one["id"]: one["message"]
        for one in found
        if one["severity"] != "info" and not one["id"].startswith(of_the_machine)
    }
    assert list(found) == [finding] * bool(finding)
    assert not finding or text in found[finding]
