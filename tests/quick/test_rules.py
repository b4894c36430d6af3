"""The rules that follow from the facts. These run on every platform."""

import pytest
from support.machine import Machine

from cudaenv.base import host
from cudaenv.catalog import architectures, components, facts, gcc_rules
from cudaenv.sources import debian
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store


@pytest.mark.parametrize(
    ("cuda", "torch", "gcc"),
    [
        *[("8.0", None, "5"), ("9.1", None, "5"), ("9.2", None, "7"), ("11.3", None, "9"), ("11.6", None, "10")],
        *[("11.8", None, "11"), ("12.1", None, "11"), ("14.0", None, "11")],
        *[("11.3", "1.12.1", "9"), ("11.3", "1.10.2", "9"), ("13.0", "2.14.1", "11")],
    ],
)
def test_the_gcc_for_each_release(cuda, torch, gcc):
    assert gcc_rules.choose(cuda, torch) == gcc


@pytest.mark.parametrize("is_torch_known", [True, False], ids=["sync", "install"])
def test_every_torch_build_gets_a_gcc_that_all_accept(is_torch_known):
    for torch in facts.torch_minors():
        for cuda in set(torch.cuda) - {"7.5"}:
            gcc = gcc_rules.choose(cuda, torch.version if is_torch_known else None)
            objections = gcc_rules.nvcc_objection(cuda, gcc), gcc_rules.torch_objection(torch.version, cuda, gcc)
            assert (*objections, gcc_rules.known_bad(cuda, gcc)) == (None, None, None), (torch.version, cuda)


def test_a_bad_patch_release_does_not_condemn_its_series():
    assert "<chrono>" in gcc_rules.known_bad("11.3", "10.3.0")
    assert gcc_rules.known_bad("11.3", "10") is None


def test_blind_targets_suit_the_release_and_each_torch_built_for_it():
    for torch in facts.torch_minors()[3:]:
        for row in map(facts.cuda, torch.cuda):
            asked = [int(number) for number, _ in architectures.parse(row.blind_arch)]
            assert set(asked) <= set(row.sm)
            assert max(asked) <= torch.sm_max


@pytest.mark.parametrize(
    ("cuda", "gpus", "torch", "arch"),
    [
        ("11.8", [90], None, None),
        ("11.3", [90], None, "8.6+PTX"),
        ("11.7", [89], None, "8.6+PTX"),  # not Jetson's 8.7
        ("12.1", [120], None, "9.0+PTX"),
        ("11.8", [90], [70, 75, 80, 86], "8.6+PTX"),
        ("10.2", [70, 86], None, "7.0;7.5+PTX"),
        ("12.1", [], None, "7.0;8.0;9.0+PTX"),
    ],
)
def test_default_targets(cuda, gpus, torch, arch):
    chosen = architectures.default(cuda, gpus, torch)
    assert (chosen and chosen.arch) == arch


def test_retargeting():
    old = ["-c", "a.cu", "-gencode", "arch=compute_30,code=sm_30", "-arch=sm_35", "-O2"]
    assert architectures.retargeted(old, "8.6", "11.8") == ["-gencode=arch=compute_86,code=sm_86", "-c", "a.cu", "-O2"]
    assert architectures.cmake_list("7.0;8.6+PTX") == "70-real;86"


def test_which_files_a_toolkit_keeps():
    paths = ["lib64/libcudart_static.a", "lib64/stubs/libnppc.so", "lib64/libcublas.so.11", "lib64/libcublas_static.a"]
    paths += ["lib64/libnppc_static.a", "bin/nsight", "include/npp.h"]

    def kept(*arguments):
        return [int(components.file_filter(components.wanted(*arguments))(path)) for path in paths]

    assert kept(True) == [1, 1, 0, 0, 0, 0, 1]
    assert kept(False) == [1, 1, 1, 0, 0, 0, 1]
    assert kept(False, ["static"]) == [1, 1, 1, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("cuda", "asked", "version"), [("9.0", None, "7.6.5.32"), ("11.3", "8.2", "8.2.0.53"), ("12.1", "8", "8.9.7.29")]
)
def test_nvidias_cudnn_suits_the_toolkit(cuda, asked, version, monkeypatch, tmp_path):
    monkeypatch.setattr(host, "platform", lambda: "linux-x86_64")
    assert Sources(Store(Machine(tmp_path).context()))["nvidia"].plan_addon("cudnn", asked, cuda).version == version


@pytest.mark.parametrize(
    ("name", "text", "mirror"),
    [
        (
            "sources.list",
            "# deb http://old.example/debian sid main\ndeb [arch=amd64] http://a.example/debian bookworm main",
            "http://a.example/debian/",
        ),
        ("sources.list", "deb http://a.example/debian-security bookworm-security main", None),
        ("sources.list", "deb http://a.example/ubuntu jammy main", None),
        ("sources.list", "deb https://a.example/repo/deb bookworm main non-free", "https://a.example/repo/deb/"),
        ("sources.list.d/v.list", "deb [signed-by=/k.gpg] https://vendor.example/linux/debian bookworm stable", None),
        ("sources.list.d/v.list", "deb https://vendor.example/debian jammy main", None),
        (
            "sources.list.d/d.sources",
            "Types: deb\nURIs: http://b.example/debian\nSuites: trixie\nComponents: main",
            "http://b.example/debian/",
        ),
        (
            "sources.list.d/d.sources",
            "Enabled: no\nURIs: http://b.example/debian\nSuites: trixie\nComponents: main",
            None,
        ),
    ],
)
def test_the_mirror_in_apts_configuration(tmp_path, name, text, mirror):
    (tmp_path / "sources.list.d").mkdir()
    (tmp_path / name).write_text(text)
    assert debian.apt_mirror(tmp_path) == mirror
