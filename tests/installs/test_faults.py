"""Crowds, and machines in a bad state."""

import contextlib
import errno
import json
import os
import shutil
import subprocess
import sys
import threading
from collections import Counter

import filelock
import pytest
from support.machine import REPOSITORY, Machine, need, write
from support.server import hold_until

from cudaenv.base import host
from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.store.entries import Store
from cudaenv.store.locks import locked
from cudaenv.toolchain.rehash import rehash


def test_eight_installs_at_once_while_builds_run(stocked, server):
    stocked.cudaenv("uninstall", "12.1")
    stocked.pin("11.8")
    released = threading.Event()
    server.faults["cuda_nvcc-linux-x86_64-12.1.1-archive.tar.xz"] = [hold_until(released)]
    commands = [["12.1.1"]] * 4 + [["12.1.0"]] * 2 + [["11.8", "--force"]] * 2
    logs = [stocked.folder / f"log{number}" for number in range(8)]
    installs = [
        subprocess.Popen(
            ["sh", "-c", f'cudaenv install "$@" >{log} 2>&1', "sh", *words], env=stocked.env, cwd=stocked.home
        )
        for words, log in zip(commands, logs, strict=True)
    ]
    while any(process.poll() is None for process in installs):
        assert stocked.sh("nvcc | head -1; gcc | head -1; ptxas").lines == [
            "nvcc 11.8.89",
            "gcc 11.4.0",
            "ptxas 11.8.89",
        ]
        if any(
            "waiting for another cudaenv that is installing CUDA 12.1.1" in log.read_text()
            for log in logs
            if log.exists()
        ):
            released.set()
    assert [process.returncode for process in installs] == [0] * 8, [log.read_text() for log in logs]
    assert released.is_set()
    assert set(Counter(path for path, _ in server.requests).values()) == {1}
    assert stocked.cudaenv("versions", "--bare").lines == ["11.8.0", "12.1.0", "12.1.1"]


def in_namespace(machine, setup, script, **options):
    """Mounts that only this command sees."""
    return machine.run(need("unshare"), "-Urm", "sh", "-c", f"{setup} || exit 99; {script}", **options)


def gcc_works_outside_projects(machine):
    done = machine.run("gcc", cwd=machine.home)
    return (done.stdout, done.stderr) == ("system-gcc 14.2.0\n", "")


@pytest.mark.parametrize("room", ["40k", "700k"])
def test_a_full_disk(machine, room):
    machine.root.mkdir()
    script = (
        "cudaenv install 12.1; echo $?; cudaenv versions --bare; "
        f"mount -o remount,size=20m {machine.root}; cudaenv install 12.1"
    )
    done = in_namespace(machine, f"mount -t tmpfs -o size={room} none {machine.root}", script)
    assert done.lines[0] == "1"
    assert done.lines[-1] == "CUDA 12.1.1 is installed with gcc 11.4.0"
    assert "cudaenv prune" in done.stderr
    assert "Traceback" not in done.stderr


def test_a_read_only_root(stocked):
    setup = f"mount --bind {stocked.root} {stocked.root} && mount -o remount,bind,ro {stocked.root}"
    script = "nvcc | head -1; cudaenv exec gcc | head -1; cudaenv install 12.1.0"
    done = in_namespace(stocked, setup, script, cwd=stocked.pin("'v11.8'"), code=1)
    assert done.lines == ["nvcc 11.8.89", "gcc 11.4.0"]
    assert "read-only file system" in done.stderr
    assert "set CUDAENV_ROOT" in done.stderr


def test_no_home(stocked):
    bare = {"HOME": None, "CUDAENV_ROOT": None}
    assert "set HOME or CUDAENV_ROOT" in stocked.cudaenv("versions", env=bare, code=1).stderr
    assert stocked.run("nvcc", cwd=stocked.pin("v11.8"), env=bare).lines[0] == "nvcc 11.8.89"
    assert stocked.run("gcc", cwd=stocked.home, env=bare).lines == ["system-gcc 14.2.0"]


def test_a_deleted_working_directory(stocked):
    done = stocked.sh("mkdir gone; cd gone; rmdir ../gone; gcc; cudaenv version || cudaenv local 11.8", code=1)
    assert done.lines == ["system-gcc 14.2.0"]
    assert done.stderr.count("the working directory no longer exists") == 2


def test_an_unreadable_parent(stocked):
    inner = stocked.pin("11.8", stocked.project / "closed/inner")
    (stocked.project / "closed/plain").mkdir()
    script = (
        "chmod 0 ..; setpriv --bounding-set=-all --inh-caps=-all sh -c 'ls .. || (gcc | head -1; "
        "cudaenv version --bare)'; chmod 755 .."
    )
    assert in_namespace(stocked, "true", script, cwd=inner).lines == ["gcc 11.4.0", "11.8.0"]
    assert in_namespace(stocked, "true", script, cwd=inner.with_name("plain")).lines == ["system-gcc 14.2.0", "system"]


@pytest.mark.parametrize(
    "lost",
    [
        "linux-x86_64",
        "*/toolchains",
        "*/index",
        "*/pairings",
        "*/compilers/*/bin",
        "*/toolkits/11*/bin/nvcc",
        "*/toolkits/11*/cudaenv-manifest.json",
    ],
)
def test_a_purged_cache_costs_one_install(stocked, lost):
    stocked.pin("11.8")
    stocked.sh(f"rm -r {stocked.root}/{lost}")
    done = stocked.run("nvcc", code=None)
    assert done.stdout.startswith("nvcc 11.8.89") or (done.returncode, "cudaenv install 11.8" in done.stderr) == (
        127,
        True,
    )
    assert gcc_works_outside_projects(stocked)
    stocked.cudaenv("install")
    assert stocked.sh("nvcc | head -1; gcc | head -1").lines == ["nvcc 11.8.89", "gcc 11.4.0"]


def test_a_purged_header_is_found_and_restored(stocked):
    header = stocked.store / "toolkits/11.8.0/include/cublas.h"
    header.unlink()
    assert f"{header} has been deleted" in stocked.cudaenv("doctor", cwd=stocked.pin("11.8"), code=1).stdout
    stocked.cudaenv("install")
    assert header.exists()


@pytest.mark.parametrize("content", ["", "{", "[]", '{"format": 1}', "\0\xff"])
def test_a_corrupt_manifest(stocked, content):
    write(stocked.store / "toolkits/11.8.0/cudaenv-manifest.json", content)
    assert "is damaged" in stocked.cudaenv("version", cwd=stocked.pin("11.8"), code=1).stderr
    assert stocked.cudaenv("versions", "--bare").lines == ["12.1.1"]
    stocked.cudaenv("install")
    assert stocked.cudaenv("version", "--bare").lines == ["11.8.0"]


@pytest.mark.parametrize("name", ["config.toml", "version"])
def test_a_corrupt_file_of_settings(stocked, name):
    path = write(stocked.root / name, "sources = [\n")
    assert str(path) in stocked.cudaenv("version", code=1).stderr
    assert stocked.run("gcc").lines == ["system-gcc 14.2.0"]
    assert path.read_text() == "sources = [\n"


def test_a_store_from_a_newer_cudaenv_is_left_alone(stocked):
    manifest = write(stocked.store / "toolkits/11.8.0/cudaenv-manifest.json", '{"format": 2}')
    for command in (["versions"], ["prune"], ["install", "11.8", "--force"], ["uninstall", "11.8"], ["rehash"]):
        assert "upgrade cudaenv" in stocked.cudaenv(*command, code=1).stderr
    assert manifest.read_text() == '{"format": 2}'
    assert stocked.run("nvcc", cwd=stocked.pin("12.1")).lines[0] == "nvcc 12.1.105"
    assert gcc_works_outside_projects(stocked)


@pytest.mark.parametrize("fate", ["removed", "upgraded"])
def test_the_loss_of_cudaenvs_own_python(stocked, fate):
    libexec = stocked.root / "shims/libexec"
    if fate == "removed":
        path, old = libexec / "python-linux-x86_64", sys.executable
    else:  # its packages are no longer where they were
        path, old = libexec / "launch-linux-x86_64.py", "sys.path += "
    path.write_text(path.read_text().replace(old, "/gone/python" if fate == "removed" else "_ = "))
    assert gcc_works_outside_projects(stocked)
    assert stocked.run("nvcc", cwd=stocked.pin("11.8")).lines[0] == "nvcc 11.8.89"
    assert "cudaenv rehash" in stocked.run("nvcc", cwd=stocked.pin("v11.8"), code=127).stderr
    stocked.cudaenv("rehash")
    assert stocked.run("nvcc").lines[0] == "nvcc 11.8.89"


@pytest.mark.parametrize("mode", [0o1777, 0o777])
def test_a_planted_pin_selects_nothing(stocked, server, mode):
    if os.geteuid() != 0:
        need("root, to give a file to another user")
    planted = stocked.pin("12.1.0", stocked.folder / "tmp")
    write(planted / "requirements.txt", "torch==2.0.1+cu118")
    for path in planted.iterdir():
        os.chown(path, 4321, 4321)
    planted.chmod(mode)
    (planted / "mine").mkdir()
    for folder in (planted, planted / "mine"):
        assert stocked.hooked(
            "bash", "nvcc; cudaenv exec nvcc; echo ${CUDA_HOME-unset}", cwd=folder, quiet=False
        ).lines == ["nvcc 13.0.88"] * 2 + ["unset"]
        stocked.cudaenv("install", cwd=folder, code=1)
    assert server.requests == []
    planted.chmod(0o755)  # a colleague's project
    assert "CUDA 12.1.0 is not installed" in stocked.run("nvcc", cwd=planted, code=127).stderr


def refuse_flock(monkeypatch, number):
    def refuse(*_):
        raise OSError(number, os.strerror(number))

    monkeypatch.setattr("fcntl.flock", refuse)


@pytest.mark.filterwarnings("ignore:flock not supported")
def test_a_file_system_without_flock_locks_by_a_file(machine, monkeypatch):
    refuse_flock(monkeypatch, errno.ENOSYS)
    store = Store(machine.context())
    with locked(store, "name", "testing"), pytest.raises(filelock.Timeout):
        filelock.FileLock(store.locks / "name.lock").acquire(timeout=0)


def test_a_file_system_that_refuses_locks_is_named(machine, monkeypatch):
    refuse_flock(monkeypatch, errno.ENOLCK)
    with pytest.raises(CudaenvError, match="cannot lock files") as caught, locked(Store(machine.context()), "a", "b"):
        pytest.fail("it went on without the lock")
    assert "set CUDAENV_ROOT to another disk" in caught.value.hint


def test_two_processors_share_a_home(stocked, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(OS, "processor", lambda: "aarch64")
        assert Store(stocked.context()).entries("toolkits") == []
        rehash(Store(stocked.context()))
        assert (stocked.shims / "aarch64-linux-gnu-gcc").exists()
    assert stocked.sh("nvcc | head -1; ptxas; x86_64-linux-gnu-gcc | head -1", cwd=stocked.pin("11.8")).lines == [
        "nvcc 11.8.89",
        "ptxas 11.8.89",
        "gcc 11.4.0",
    ]


@pytest.mark.parametrize(
    ("system", "processor", "message"), [("darwin", "arm64", "macOS"), ("linux", "riscv64", "riscv64")]
)
def test_platforms_without_cuda(monkeypatch, system, processor, message):
    monkeypatch.setattr(sys, "platform", system)
    monkeypatch.setattr(OS, "processor", lambda: processor)
    with pytest.raises(CudaenvError, match=message):
        host.platform()


def test_what_format_1_stored_still_opens(tmp_path):
    machine = Machine(tmp_path)
    stored = REPOSITORY / "tests/fixtures/format-1"
    shutil.copytree(stored / "root", machine.root)
    shutil.copytree(stored / "project", machine.project, dirs_exist_ok=True)
    report = machine.cudaenv("versions", "--json").json["versions"]
    assert [(row["cuda"], row["gcc"], row["addons"], row["selected"]) for row in report] == [
        ("12.1.1", "11", {"cudnn": "8.9.7"}, True)
    ]
    assert machine.cudaenv("exec", "sh", "-c", "nvcc --run gcc | head -1; ls $CUDNN_INCLUDE_DIR").lines == [
        "gcc 11.4.0",
        "cudnn.h",
    ]
    assert machine.cudaenv("global").lines == ["12.1"]
    locked_files = json.loads((machine.project / "cudaenv.lock").read_text())["platforms"]["linux-x86_64"][0]["files"]
    planned = machine.cudaenv("install", "--force", "--dry-run", "--json").json["files"]
    assert [file["sha256"] for file in planned] == [file["sha256"] for file in locked_files]
    assert all((machine.root / f"shims/hook.{extension}").exists() for extension in ("bash", "zsh", "fish", "ps1"))


def test_the_index_is_cleared_while_a_shim_writes_in_it(stocked):
    done, notes = threading.Event(), stocked.store / "index/small/tmp"

    def keep_writing():
        while not done.is_set():
            with contextlib.suppress(OSError):
                (notes / os.urandom(1).hex()).mkdir(parents=True)

    writer = threading.Thread(target=keep_writing)
    writer.start()
    try:
        assert [stocked.cudaenv("rehash").stderr for _ in range(3)] == [""] * 3
    finally:
        done.set()
        writer.join()
