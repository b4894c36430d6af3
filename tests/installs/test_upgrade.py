"""Each release's shims, hooks and files, with this checkout installed in its place and no `rehash`."""

import pytest
from support import released, replicas
from support.machine import need

BOTH = "nvcc | head -1; sh -c '$CUDA_HOME/bin/nvcc' | head -1; gcc | head -1"
STARTUP = {"bash": "~/.bashrc", "zsh": "~/.zshrc", "fish": "~/.config/fish/config.fish"}


@pytest.fixture(params=released.RELEASES)
def upgraded(machine, request):
    return released.restore(machine, released.RELEASES[request.param])


@pytest.mark.parametrize(
    ("pin", "gcc"), [("11.8", "11.4.0"), ("'v11.8'\nGCC = 10\narch=8.6", "10.4.0"), ("torch", "11.4.0")]
)
def test_the_old_shims_ask_the_new_python(upgraded, pin, gcc):
    shims = {path: path.read_bytes() for path in upgraded.shims.iterdir()}
    folder = upgraded.pin(pin, upgraded.folder / "other")
    replicas.torch_environment(folder / ".venv", "2.3.1-conda-forge")
    for _ in ("by Python", "by the index"):
        done = upgraded.use_shims().sh("nvcc | head -1; gcc | head -1; ptxas", cwd=folder)
        assert (done.lines, done.stderr) == (["nvcc 11.8.89", f"gcc {gcc}", "ptxas 11.8.89"], "")
    assert upgraded.run("gcc", cwd=upgraded.home).lines == ["system-gcc 14.2.0"]
    assert "cudaenv install 12.4" in upgraded.run("nvcc", cwd=upgraded.pin("12.4", folder), code=127).stderr
    assert shims == {path: path.read_bytes() for path in upgraded.shims.iterdir()}


@pytest.mark.parametrize("then", ["true", "cudaenv rehash"])
@pytest.mark.parametrize("shell", STARTUP)
def test_a_shell_that_is_already_open(upgraded, shell, then):
    """It keeps the old hook's functions, whether or not the files beneath them are written again."""
    other = upgraded.pin("v11.8\ngcc=10", upgraded.folder / "other")
    follower = upgraded.pin("torch", upgraded.folder / "follower")
    replicas.torch_environment(follower / ".venv", "2.3.1")
    leave = "cd ~; printenv CUDA_HOME CUDNN_HOME; cudaenv complete local '=11'"
    script = f"source {STARTUP[shell]}; {BOTH}; {then}; cd {other}; {BOTH}; cd {follower}; {BOTH}; {leave}"
    done = upgraded.run(need(shell), "-c", script, env={"CUDA_HOME": "/mine"})
    new, old = ["nvcc 12.1.105"] * 2 + ["gcc 11.4.0"], ["nvcc 11.8.89"] * 2 + ["gcc 10.4.0"]
    assert done.lines == [*new, *old, *new, "/mine", "11.8", "11.8.0"]
    assert shell != "bash" or done.stderr == ""  # the release's other hooks were never silent


@pytest.mark.parametrize("then", ["true", "cudaenv rehash"])
def test_the_old_modulefile(upgraded, then):
    load = f'eval "$({need("/usr/share/lmod/lmod/libexec/lmod")} bash load modulefile)"'
    done = upgraded.run("bash", "-ec", f"{then}; {load}; {BOTH}", env={"MODULEPATH": upgraded.folder})
    assert (done.lines, done.stderr) == (["nvcc 11.8.89", "nvcc 11.8.89", "gcc 11.4.0"], "")


def test_the_old_lock_and_start_up_line(upgraded):
    done = upgraded.cudaenv("install", env={"CUDAENV_OFFLINE": "1"})
    assert (done.stdout, done.stderr) == ("CUDA 12.1.1 is installed with gcc 11.4.0, cudnn 8.9.7\n", "")
    before = (upgraded.home / ".bashrc").read_text()
    upgraded.cudaenv("init", "--install", "bash")
    assert (upgraded.home / ".bashrc").read_text() == before


@pytest.mark.parametrize("then", ["version", "rehash"])
def test_an_old_attachment(machine, then):
    released.restore(machine, released.SECOND).cudaenv(then)
    done = machine.run("../attached/bin/python", "-c", "import os; os.system('nvcc')")
    assert (done.lines[0], done.stderr) == ("nvcc 12.1.105", "")


def test_old_pythons_cached_wheels_and_footprint(machine):
    released.restore(machine, released.SECOND).cudaenv("prune")
    assert (machine.store / "pythons/3.8/cudaenv-python.json").exists()
    assert not list(machine.store.glob("builds/*/*.whl"))
    assert "made/.venv and any copy of it will stop working" in machine.cudaenv("implode", "--yes").stderr
    assert not list(machine.folder.glob("attached/lib/*/*/cudaenv-attach.pth"))
    assert (machine.root.exists(), (machine.home / ".bashrc").exists()) == (False, False)
