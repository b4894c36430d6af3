"""Plans from copies of NVIDIA's real manifests, in the folder that CUDAENV_MANIFESTS names."""

import json
import os
from pathlib import Path

import pytest

from cudaenv.base import host
from cudaenv.catalog import components
from cudaenv.sources import nvidia

MANIFESTS = Path(os.environ.get("CUDAENV_MANIFESTS", "absent"))


@pytest.mark.parametrize("platform", ["linux-x86_64", "linux-sbsa", "windows-x86_64"])
@pytest.mark.skipif(not MANIFESTS.is_dir(), reason="NVIDIA's manifests are not part of the project")
def test_every_real_manifest_plans_a_compiler(platform, monkeypatch):
    monkeypatch.setattr(host, "platform", lambda: platform)
    manifests = [path for path in MANIFESTS.glob("cuda/*.json") if "11.0.3" not in path.name]
    assert len(manifests) >= 37
    for path in manifests:
        label = path.stem.partition("_")[2]
        part = nvidia.plan_components(json.loads(path.read_text()), label, components.wanted(False), frozenset())
        needed = {"cuda_nvcc", "cuda_cudart", "cuda_cccl", "libcublas"} | (
            {"cuda_crt", "libnvvm"} if label > "13" else set()
        )
        assert needed <= {file.package for file in part.files}
        assert not any("nsight" in file.path or "driver" in file.path for file in part.files)
    if platform == "linux-x86_64":
        newest = json.loads((MANIFESTS / "excerpt_cuda_13.5.0.json").read_text())
        part = nvidia.plan_components(newest, "13.5.0", components.wanted(True), frozenset())
        assert {"cuda_nvcc", "cccl", "libnvvm"} <= {file.package for file in part.files}
