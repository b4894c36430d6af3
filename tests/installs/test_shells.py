"""The hook beside what else lives in a shell, and the choices that must not outlive their place."""

import os
import re
import sys

import pytest
from support import replicas
from support.machine import Machine, need, write
from support.terminal import typed

SHELLS = ["bash", "zsh", "fish"]
FIRST = "| head -1"


@pytest.mark.parametrize("shell", SHELLS)
def test_a_real_terminal_shows_no_error(stocked, shell):
    write(stocked.home / ".zshrc", "")
    stocked.cudaenv("init", "--install", shell)
    stocked.pin("11.8")
    lines = ["cd ../project", "printenv CUDA_HOME >~/seen", "echo 12.1 >.cuda-version", "printenv CUDA_HOME >>~/seen"]
    shown = typed(stocked, shell, *lines, "cd", "printenv CUDA_HOME >>~/seen")
    assert re.findall(r"toolchains/(\d+\.\d)", (stocked.home / "seen").read_text()) == ["11.8", "12.1"]
    assert not re.search(r"(?i)_ce_|error|not found|test:|line \d|cudaenv:|bad ", shown), shown


def test_a_login_bash_gets_the_hook(stocked):
    write(stocked.home / ".profile", "# mine\n")
    stocked.cudaenv("init", "--install", "bash")
    done = stocked.run("bash", "-lc", "printenv CUDA_HOME", cwd=stocked.pin("11.8"))
    assert (done.lines, done.stderr) == (stocked.cudaenv("prefix").lines, "")
    assert stocked.sh(". ~/.profile").stderr == ""


def test_what_bash_exports_works_in_a_child_with_no_hook(stocked):
    script = """readonly rest=1 name=2 line=3 code=4 state=5; cd() { builtin cd "$@" && echo mine; }; export -f cd
    export PROMPT_COMMAND=true; eval "$(cudaenv init - bash)"; export -f pushd
    bash -c 'cd /; pushd /usr >/dev/null; pwd; eval "$PROMPT_COMMAND"'; cd ../project; echo "${CUDA_HOME:+set}" """
    stocked.pin("11.8")
    done = stocked.run("bash", "-c", script, cwd=stocked.home)
    assert (done.lines, done.stderr) == (["mine", "/usr", "mine", "set"], "")


@pytest.mark.parametrize("shell", SHELLS)
def test_beside_direnv(stocked, shell):
    write(stocked.pin("11.8") / ".envrc", "export CUDA_HOME=/direnv CUDA_PATH=/direnv")
    stocked.run(need("direnv"), "allow")
    stocked.pin("12.1", stocked.folder / "other")
    name = {"bash": ".bashrc", "zsh": ".zshrc", "fish": ".config/fish/config.fish"}[shell]
    write(stocked.home / name, "direnv hook fish | source\n" if shell == "fish" else f'eval "$(direnv hook {shell})"\n')
    stocked.cudaenv("init", "--install", shell)
    show = "sh -c 'echo ${CUDA_HOME-unset} ${CUDA_PATH-unset}' >>~/seen"
    visits = ["cd ../project", "cd", show, "cd ../project", "cd ../other", show, "cd", show]
    typed(stocked, shell, *visits, CUDA_PATH="/mine")
    other = stocked.cudaenv("prefix", "12.1").lines[0]
    assert (stocked.home / "seen").read_text().splitlines() == ["unset /mine", f"{other} {other}", "unset /mine"]


def test_a_changed_pin_holds_within_the_line(stocked):
    script = f"echo 12.1 >.cuda-version && $CUDA_HOME/bin/nvcc {FIRST} && rm .cuda-version && $CUDACXX -I$CUDA_INC_PATH"
    lines = stocked.hooked("bash", script, cwd=stocked.pin("11.8")).lines
    assert lines == ["nvcc 12.1.105", "nvcc 13.0.88", f"-I{stocked.folder}/system/include"]


@pytest.mark.parametrize("name", ["tmp/project/build", "torch_extensions/project"])
def test_a_project_that_only_looks_like_a_build_directory(stocked, name):
    folder = stocked.pin("12.1", stocked.folder / name)
    script = f"sh -c 'cd {folder}; nvcc {FIRST}; cudaenv version --bare; true'; true"
    assert stocked.sh(script, cwd=stocked.pin("11.8")).lines == ["nvcc 12.1.105", "12.1.1"]


def test_a_terminal_says_nothing_of_where_it_was_started(stocked):
    folder = stocked.pin("12.1", stocked.folder / "pip-install-notes")
    script = f"setsid -w sh -c 'cd {folder}; nvcc {FIRST}; cudaenv version --bare; true'; true"
    assert stocked.sh(script, cwd=stocked.pin("11.8")).lines == ["nvcc 12.1.105", "12.1.1"]


def test_with_no_toolkit_there_is_no_nvcc_under_the_hook(stocked):
    (stocked.folder / "system/bin/nvcc").unlink()
    write(
        stocked.home / "CMakeLists.txt",
        "project(p NONE)\nfind_package(CUDAToolkit QUIET)\nmessage(STATUS is=${CUDAToolkit_FOUND})",
    )
    stocked.pin("11.8")
    script = f"""mount -t tmpfs none /usr/local; . {stocked.root}/shims/hook.bash; command -v nvcc
    {need("cmake")} -Wno-dev . | grep is=; cd ../project; nvcc {FIRST}
    cd; command -v nvcc; gcc; cudaenv doctor | grep shims-"""
    done = stocked.run(need("unshare"), "-Urm", "bash", "-c", script, cwd=stocked.home, code=1)
    assert (done.lines, done.stderr) == (["-- is=FALSE", "nvcc 11.8.89", "system-gcc 14.2.0"], "")


def test_a_lock_speaks_for_its_own_project_only(stocked):
    stocked.cudaenv("lock", "--gcc", "10", cwd=stocked.pin("12.1"))
    other = stocked.pin("12.1", stocked.folder / "other")
    assert stocked.cudaenv("exec", "gcc").lines[0] == "gcc 10.4.0"
    assert [stocked.run("gcc", cwd=folder).lines[0] for folder in (stocked.project, other)] == [
        "gcc 10.4.0",
        "gcc 11.4.0",
    ]
    write(stocked.root / "shims/libexec/python-linux-x86_64", "exit 1")
    assert stocked.run("gcc").lines[0] == "gcc 10.4.0"
    os.utime(stocked.project / "cudaenv.lock", (1, 1))
    stocked.run("nvcc", code=127)  # a lock that has changed is Python's to read


def test_an_inner_exec_keeps_nothing_of_the_outer(stocked):
    stocked.cudaenv("install", "12.1", "--with", "cudnn")
    inner = ("cudaenv", "exec", "--cuda", "system", "env")
    outer = stocked.cudaenv("exec", "--libs", "--cuda", "12.1:arch=8.6", *inner).lines
    assert set(outer) == set(stocked.run(*inner).lines)


def test_the_hook_tells_hidden_gpus_from_visible_ones(stocked):
    replicas.give_gpu(stocked, "NVIDIA H100", "9.0")
    device = (
        "mkdir ~/dev; touch ~/dev/null ~/dev/nvidiactl; mount --bind /dev/null ~/dev/null; mount --rbind ~/dev /dev"
    )
    show = "echo ${TORCH_CUDA_ARCH_LIST-unset} ${CUDAARCHS-unset}"
    script = f"{device}; . {stocked.root}/shims/hook.bash; " + "".join(
        f"export CUDA_VISIBLE_DEVICES={n}; {show}; " for n in (-1, 0)
    )
    done = stocked.run(need("unshare"), "-Urm", "bash", "-ec", script, cwd=stocked.pin("11.8"))
    assert (done.lines, done.stderr) == (["7.0;8.0+PTX 70-real;80", "unset unset"], "")


@pytest.mark.parametrize("part", ["", "linux-x86_64"])
def test_a_store_mounted_noexec(stocked, part):
    folder = stocked.root / part
    script = f"""mount --bind {folder} {folder} && mount -o remount,bind,noexec {folder} || exit
    cudaenv exec nvcc; echo $?; cudaenv doctor >/dev/null; echo $?; . {stocked.root}/shims/hook.bash"""
    done = stocked.run(need("unshare"), "-Urm", "bash", "-c", script, cwd=stocked.pin("11.8"))
    assert (done.lines, done.stderr.count("mounted noexec")) == (["1", "1"], 2)


def test_another_users_checkout(stocked):
    if os.geteuid() != 0:
        need("root, to give a file to another user")
    os.chown(stocked.pin("11.8") / ".cuda-version", 4321, 4321)
    stocked.project.chmod(0o777)
    said = [stocked.cudaenv("version").stderr, stocked.cudaenv("doctor").stdout]
    assert all(".cuda-version is ignored" in text for text in (*said, stocked.hooked("bash", ":", quiet=False).stderr))
    stocked.project.chmod(0o755)
    write(stocked.root / "shims/libexec/python-linux-x86_64", "exit 1")
    assert stocked.run("gcc").lines[0] == "gcc 11.4.0"


def test_a_read_only_root_beside_a_lock(stocked):
    stocked.cudaenv("lock", cwd=stocked.pin("12.1"))
    stocked.cudaenv("install")
    script = (
        f"mount --bind {stocked.root} {stocked.root} && mount -o remount,bind,ro {stocked.root} && cudaenv exec nvcc"
    )
    done = stocked.run(need("unshare"), "-Urm", "sh", "-c", script)
    assert (done.lines[0], done.stderr) == ("nvcc 12.1.105", "")


@pytest.mark.parametrize("line", ["acrh=8.6", "format=2", "gcc=new"])
@pytest.mark.parametrize("command", [["local", "12.1"], ["sync"]])
def test_a_pin_that_cannot_be_read_is_not_overwritten(stocked, command, line):
    path = stocked.pin(f"11.8\n{line}\ncudnn=8\n") / ".cuda-version"
    write(stocked.project / "requirements.txt", "torch==2.3.1")
    assert f"{path}:2" in stocked.cudaenv(*command, code=1).stderr
    assert path.read_text() == f"11.8\n{line}\ncudnn=8\n"


def test_local_writes_the_new_keys(stocked):
    write(stocked.project / "uv.lock", "")
    (stocked.project / ".venv").mkdir()
    stocked.cudaenv("local", "12.1", "--repair", "--libs")
    assert "--reinstall-package" in stocked.cudaenv("local", "--arch", "8.6,9.0+ptx", "--no-repair").stderr
    assert (stocked.project / ".cuda-version").read_text() == "12.1\narch=8.6;9.0+PTX\nlibs=on\n"
    script = "echo $LD_LIBRARY_PATH; ls ${LD_LIBRARY_PATH%:*}; "
    script += "export LD_LIBRARY_PATH=/new:$LD_LIBRARY_PATH; cd; echo $LD_LIBRARY_PATH"
    first, *names, last = stocked.hooked("bash", script, env={"LD_LIBRARY_PATH": "/old"}).lines
    assert (first.endswith("/runtime:/old"), last) == (True, "/new:/old")
    assert "libcublas.so.1" in names
    assert "libcuda.so" not in names


def test_names_that_have_no_files(stocked):
    stocked.cudaenv("link", stocked.folder / "system", "index", timeout=60)
    assert "nor a linked toolkit" in stocked.cudaenv("download", "banana", "--to", "d", code=1).stderr
    assert "index is linked" in stocked.cudaenv("lock", cwd=stocked.pin("index"), code=1).stderr


@pytest.mark.parametrize("is_pinned", [False, True])
def test_prune_removes_a_gcc_that_its_toolkit_has_abandoned(machine, is_pinned):
    machine.cudaenv("install", "11.8", "--gcc", "10")
    machine.cudaenv("local", "11.8", *["--gcc", "10"] * is_pinned)
    machine.cudaenv("install", "11.8", "--gcc", "11")
    machine.cudaenv("prune")
    assert sorted(os.listdir(machine.store / "compilers")) == ["gcc-10.4.0"] * is_pinned + ["gcc-11.4.0"]


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_leaving(machine):
    del machine.env["CUDAENV_ROOT"]
    write(machine.home / ".bashrc", "alias x=y")
    write(machine.home / ".zshrc", "# mine\r\n".encode("utf-16"))
    write(machine.home / ".cache/cudaenv/notes.txt", "mine")
    machine.run(sys.executable, "-m", "venv", "--without-pip", ".venv")
    shared = Machine(machine.folder / "shared")
    machine.cudaenv("install", "12.1", env={"CUDAENV_ROOT": shared.root})
    machine.env["CUDAENV_SHARED"] = str(shared.root)
    machine.pin("11.8")
    before = files_under(machine.folder)
    for shell in (*SHELLS, "powershell"):
        machine.cudaenv("init", "--install", shell)
    machine.cudaenv("init", "--uninstall")
    assert {
        path: data for path, data in files_under(machine.folder).items() if "/cudaenv/" not in str(path)
    }.items() <= before.items()
    machine.sh("cudaenv init --install; cudaenv link ../system; cudaenv exec true; cudaenv attach; cudaenv global 12.1")
    assert "cudaenv-attach.pth" in machine.cudaenv("implode", stdin="n\n", code=1).stdout
    assert machine.cudaenv("version", "--bare").lines == ["11.8.0"]
    machine.cudaenv("implode", stdin="y\n")
    assert {path: data for path, data in files_under(machine.folder).items() if path.suffix != ".pyc"} == before
