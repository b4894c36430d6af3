"""Shim, hook and CLI choose alike."""

import os
import random

import pytest
from support import replicas
from support.machine import write

from cudaenv.base.errors import CudaenvError
from cudaenv.selection import pin


def test_every_form_selects_the_same_toolkit_everywhere(stocked):
    folders = [stocked.pin(form, stocked.project / str(number)) for number, form in enumerate(replicas.PIN_FORMS)]
    visits = "".join(
        f"cd {folder}; nvcc | head -1; $CUDA_HOME/bin/nvcc | head -1; cudaenv version --bare\n" for folder in folders
    )
    assert stocked.hooked("bash", visits).lines == ["nvcc 11.8.89", "nvcc 11.8.89", "11.8.0"] * len(replicas.PIN_FORMS)


def test_the_shims_own_answers_agree_with_python(stocked):
    """With Python out of reach, a shim must either give the right toolchain or give none."""
    chooser = random.Random(7)
    pieces = [
        b"11.8",
        b"12.1",
        b"12",
        b"gcc=10",
        b"\n",
        b"\n",
        b"\r\n",
        b"\r",
        b"#",
        b" ",
        b":",
        b"\0",
        b"/",
        b"system",
        b"'",
    ]
    texts = {b"".join(chooser.choices(pieces, k=chooser.randint(1, 4))) for _ in range(250)} | {b"11.8\ngcc=10"}
    stocked.run("nvcc", cwd=stocked.pin("11.8\ngcc=10"))
    write(stocked.root / "shims/libexec/python-linux-x86_64", "#!/bin/sh\nexit 1\n")
    answered = 0
    for text in sorted(texts):
        done = stocked.run("nvcc", cwd=stocked.pin(text), code=None)
        if done.returncode == 0:
            answered += 1
            try:
                request = pin.read(stocked.project / ".cuda-version")[0]
            except CudaenvError as error:
                pytest.fail(f"the shim accepted {text!r}: {error}")
            assert done.lines[0].startswith(f"nvcc {request.version.replace('system', '13.0')}"), text
            assert ("gcc-10" in done.stdout) == (request.gcc == "10"), text
    assert answered > 20


@pytest.mark.parametrize(
    "text", ["../../bin", "/usr/local/cuda", "$(touch ran)", "11.8; touch ran", "`touch ran`", "banana", "11.8:gcc=10"]
)
def test_nonsense_is_refused_with_its_line(stocked, text):
    stocked.pin(f"# a comment\n{text}\n")
    where = f"{stocked.project}/.cuda-version:2"
    assert where in stocked.run("nvcc", code=127).stderr
    assert where in stocked.cudaenv("version", code=1).stderr
    assert where in stocked.hooked("bash", "true", quiet=False).stderr
    assert os.listdir(stocked.project) == [".cuda-version"]


def test_an_unknown_version_suggests_the_nearest(stocked):
    assert "the nearest are 12.6, 12.8" in stocked.cudaenv("local", "12.7", code=1).stderr
    assert not (stocked.project / ".cuda-version").exists()
    assert "the nearest are 11.8, 12.0" in stocked.run("nvcc", cwd=stocked.pin("11.9"), code=127).stderr


def test_the_order_of_choices(stocked):
    def chosen(**options):
        return [stocked.run(tool, **options).lines[0] for tool in ("nvcc", "gcc")]

    assert chosen() == ["nvcc 13.0.88", "system-gcc 14.2.0"]
    stocked.cudaenv("global", "12.1")
    assert chosen() == ["nvcc 12.1.105", "system-gcc 14.2.0"]
    assert stocked.run("nvcc", "--run", stocked.shims / "gcc").lines[0] == "gcc 11.4.0"
    stocked.cudaenv("global", "12.1", "--gcc", "10")
    assert chosen() == ["nvcc 12.1.105", "gcc 10.4.0"]
    stocked.pin("11.8")
    (stocked.project / "a/b").mkdir(parents=True)
    assert chosen(cwd=stocked.project / "a/b") == ["nvcc 11.8.89", "gcc 11.4.0"]
    assert chosen(env={"CUDAENV_VERSION": "12:gcc=system"}) == ["nvcc 12.1.105", "system-gcc 14.2.0"]
    assert chosen(cwd=stocked.pin("system", stocked.project / "a")) == ["nvcc 13.0.88", "system-gcc 14.2.0"]


def test_a_link_to_a_subfolder_belongs_to_the_real_project(stocked):
    (stocked.pin("11.8") / "src").mkdir()
    (stocked.pin("12.1", stocked.home) / "link").symlink_to(stocked.project / "src")
    assert stocked.sh("cd ~/link; nvcc; cudaenv version --bare").stdout.startswith("nvcc 11.8.89")


@pytest.mark.parametrize("build", ["pip-install-x1/pkg", "uv/sdists-v9/pypi/a/1/x/src", "tmpab12cd34.build-temp"])
def test_a_build_directory_follows_the_project_that_started_it(stocked, build):
    folder = stocked.pin("12.1", stocked.folder / build)
    script = f"sh -c 'cd {folder}; nvcc | head -1; cudaenv version --bare; true'; true"
    assert stocked.sh(script).lines == ["nvcc 12.1.105", "12.1.1"]
    assert stocked.sh(script, cwd=stocked.pin("11.8")).lines == ["nvcc 11.8.89", "11.8.0"]


def test_a_missing_toolkit_stops_nvcc_but_not_gcc(stocked):
    stocked.cudaenv("local", "12.4")
    done = stocked.run("nvcc", code=127)
    assert (done.stdout, done.stderr.splitlines()[-1]) == ("", "hint: run `cudaenv install 12.4`")
    assert (stocked.run("cc").stdout, stocked.run("cc").stderr) == ("system-cc 14.2.0\n", "")
    assert stocked.cudaenv("which", "nvcc", code=127).stdout == ""
    inherited = {"CUDA_HOME": stocked.folder / "system"}
    assert stocked.hooked("bash", "$CUDA_HOME/bin/nvcc", env=inherited, code=127, quiet=False).stdout == ""


def test_a_missing_gcc_is_never_replaced_in_silence(stocked):
    stocked.pin("11.8\ngcc=7")
    assert "cudaenv install 11.8 --gcc 7" in stocked.run("nvcc", code=127).stderr
    assert "gcc 7 for CUDA 11.8 is not installed" in stocked.run("gcc").stderr


def test_reports(stocked):
    pin_file = stocked.pin("cu118") / ".cuda-version"
    report = stocked.cudaenv("version", "--json").json
    assert report == {"cuda": "11.8.0", "gcc": "11", "origin": str(pin_file), "home": report["home"]}
    assert stocked.cudaenv("version").stdout == f"11.8.0 (set by {pin_file})\n"
    assert stocked.cudaenv("prefix").lines == [report["home"]]
    assert stocked.cudaenv("which", "nvcc").lines == [f"{report['home']}/bin/nvcc"]
    assert stocked.run(*stocked.cudaenv("which", "c++").lines).lines[0] == "g++ 11.4.0"
    listing = stocked.cudaenv("versions").lines
    assert [line[:8] for line in listing] == ["  system", "* 11.8.0", "  12.1.1"]
    assert " kB, nvidia" in listing[2]
    assert stocked.cudaenv("versions", "--bare").lines == ["11.8.0", "12.1.1"]
    assert stocked.cudaenv("local", "--json").json["cuda"] == "11.8"
    stocked.cudaenv("frobnicate", code=2)


def test_local_keeps_comments_and_options_and_warns(stocked):
    path = stocked.pin("# for the paper\n11.8\narch=8.6\n") / ".cuda-version"
    write(stocked.project / "build/kernel.o", "")
    write(stocked.project / "head.obj", "v 0 0 1\n")
    done = stocked.cudaenv("local", "cu121", "--gcc", "12")
    assert path.read_text() == "12.1\ngcc=12\narch=8.6\n# for the paper\n"
    assert all(
        text in done.stderr for text in ("cast.h", "cudaenv install 12.1 --gcc 12", "build/kernel.o is from an earlier")
    )
    assert "earlier build" not in stocked.cudaenv("local", "--compat", "--libs").stderr
    assert "dropped gcc=12" in stocked.cudaenv("local", "11.8").stderr
    stocked.cudaenv("local", "--unset")
    assert not path.exists()


def test_torch_follows_the_environment(stocked):
    stocked.pin("torch")
    assert "no torch is installed" in stocked.run("nvcc", code=127).stderr
    replicas.torch_environment(stocked.project / ".venv", "2.3.1")
    conda = {"CONDA_PREFIX": replicas.torch_environment(stocked.home / "env", "2.3.1-conda-forge", conda=True)}
    cpu = {"VIRTUAL_ENV": replicas.torch_environment(stocked.home / "cpu", replicas.torch_version("2.3.1+cpu", None))}
    assert "CPU build" in stocked.run("nvcc", env=cpu, code=127).stderr
    for _ in ("by Python", "by the index alone"):
        assert stocked.run("nvcc").lines[0] == "nvcc 12.1.105"
        assert stocked.run("nvcc", env=conda).lines[0] == "nvcc 11.8.89"
        write(stocked.root / "shims/libexec/python-linux-x86_64", "#!/bin/sh\nexit 1\n")
    stocked.cudaenv("rehash")
    replicas.torch_environment(stocked.home / ".local", "2.3.1")  # the user site hides conda's
    assert stocked.run("nvcc", env=conda).lines[0] == "nvcc 12.1.105"
    stocked.cudaenv("global", "torch")
    assert stocked.run("nvcc", env=cpu, cwd=stocked.home).lines[0] == "nvcc 13.0.88"
