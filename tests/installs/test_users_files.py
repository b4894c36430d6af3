"""Nothing of the user's is lost to `prune`, `implode`, `init` or a change of the pin."""

import resource
import signal
import subprocess
import sys
import threading

import pytest
from support import released
from support.machine import write

from cudaenv.base.text import redact
from cudaenv.store.entries import Store
from cudaenv.store.footprint import Footprint
from cudaenv.store.locks import installing, is_held

THEIRS = [
    "downloads/thesis.pdf",
    "downloads/indexes/mine",
    "downloads/data/0123456789abcdef01234567",
    "locks/poetry.lock",
    "shims/python",
    "shims/bin/mytool",
    "shims/include/mine.h",
    "shims/libexec/mine.sh",
    "version",
]


@pytest.mark.parametrize("stored_by", ["this release", *released.RELEASES])
def test_only_what_cudaenv_wrote_is_removed(machine, stored_by):
    if stored_by in released.RELEASES:
        released.restore(machine, released.RELEASES[stored_by])
    for name in THEIRS:
        write(machine.root / name, "1.0.3\n")
    machine.cudaenv("install", "12.1", "--force")
    machine.cudaenv("prune")
    assert sorted(path.name for path in (machine.root / "downloads").iterdir()) == ["data", "indexes", "thesis.pdf"]
    machine.cudaenv("implode", "--yes")
    left = [path for path in machine.root.rglob("*") if path.is_symlink() or not path.is_dir()]
    assert sorted(str(path.relative_to(machine.root)) for path in left) == sorted(THEIRS)


def test_an_attachment_that_cannot_be_removed_does_not_stop_implode(stocked):
    footprint = Footprint(Store(stocked.context()))
    footprint.attachments.add(stocked.folder / "read-only/version")
    footprint.save()
    (stocked.folder / "read-only").symlink_to("/proc")  # not even root can remove a file there
    assert "read-only/version stays" in stocked.cudaenv("implode", "--yes").stderr
    assert not stocked.root.exists()


def test_a_full_disk_leaves_no_half_line(stocked):
    def allow_20_more_bytes():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_020, 100_020))

    path = write(stocked.home / ".bashrc", "# settings\n".rjust(100_000, "#"))
    before = path.read_bytes()
    done = stocked.cudaenv("init", "--install", "bash", code=1, preexec_fn=allow_20_more_bytes)
    assert (path.read_bytes() == before, "it is as it was" in done.stderr) == (True, True)


def test_a_pin_keeps_its_bytes_its_link_and_its_mode(stocked):
    comment = "# für Müller\x0c".encode("latin-1") + "版本".encode("gbk") + b"\n"
    shared = write(stocked.folder / "team-pin", b"12.1\n" + comment)
    shared.chmod(0o640)
    (stocked.project / ".cuda-version").symlink_to(shared)
    stocked.cudaenv("local", "11.8")
    assert (stocked.project / ".cuda-version").is_symlink()
    assert (shared.read_bytes(), shared.stat().st_mode & 0o777) == (b"11.8\n" + comment, 0o640)


def test_a_link_to_something_else_is_not_written_through(stocked):
    token = write(stocked.home / ".token", "secret\n")
    (stocked.project / ".cuda-version").symlink_to(token)
    assert "is no pin" in stocked.cudaenv("local", "11.8", code=1).stderr
    assert token.read_text() == "secret\n"


def test_an_install_inside_a_build_passes_a_waiting_prune(stocked):
    store = Store(stocked.context())
    with installing(store):
        command = [sys.executable, "-m", "cudaenv", "prune"]
        prune = subprocess.Popen(command, env=stocked.env, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
        assert b"waiting for another cudaenv" in prune.stderr.readline()
        assert is_held(store, "gate")
        inner = threading.Thread(target=lambda: installing(store).__enter__(), daemon=True)
        inner.start()
        inner.join(20)
        assert not inner.is_alive()
    prune.communicate()
    assert prune.returncode == 0


def test_ctrl_c_during_the_first_imports_gives_no_traceback(machine):
    write(machine.folder / "early/click.py", "raise KeyboardInterrupt")
    done = machine.cudaenv("version", env={"PYTHONPATH": machine.folder / "early"}, code=130)
    assert done.stderr.startswith("cudaenv: interrupted")


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("git+https://ghp_secret@host.example/a/b@v1", "git+https://host.example/a/b@v1"),
        ("https://me:secret@host.example/a.zip?private_token=secret", "https://host.example/a.zip?private_token=***"),
        ("git+ssh://git@host.example/a/b", "git+ssh://git@host.example/a/b"),
    ],
)
def test_credentials_are_taken_out_of_addresses(url, shown):
    assert redact(url) == shown
