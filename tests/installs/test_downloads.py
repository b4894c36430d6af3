"""Bad networks, played by loopback servers."""

import base64
import fcntl
import io
import itertools
import os
import pty
import random
import ssl
import struct
import subprocess
import sys
import termios
import threading
from pathlib import Path
from types import SimpleNamespace

import pytest
import trustme
from support import replicas
from support.machine import need, write
from support.server import Server, answer, drop_after, hold_until

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.reporter import Reporter
from cudaenv.base.settings import Settings
from cudaenv.sources.net import downloads as downloads_module
from cudaenv.sources.net import transfer
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store
from cudaenv.store.parts import Artifact

DATA = bytes(range(256)) * 400
FILE = Artifact("nvidia", "a/file.tar.xz", "file", replicas.sha256(DATA), len(DATA))


@pytest.fixture
def network(tmp_path, monkeypatch):
    write(tmp_path / "served" / FILE.path, DATA)
    pauses = []
    monkeypatch.setattr(transfer, "_sleep", pauses.append)
    with Server(tmp_path / "served") as server:
        environment = {
            "CUDAENV_ROOT": str(tmp_path / "root"),
            "CUDAENV_NVIDIA_MIRROR": server.url,
            "CUDAENV_RETRIES": "3",
        }

        def fetch(file=FILE):
            context = Context(environment, tmp_path, Settings.load(environment), Reporter(io.StringIO()))
            return Sources(Store(context)).downloads.fetch(file)

        monkeypatch.setattr("os.environ", environment)  # requests reads the proxies by itself
        yield SimpleNamespace(server=server, pauses=pauses, fetch=fetch)


def test_a_download_resumes_as_often_as_it_gets_further(network):
    network.server.faults["xz"] = [drop_after(10_000)] * 8
    assert network.fetch().read_bytes() == DATA
    assert network.server.bytes_sent == len(DATA)
    network.fetch()
    assert len(network.server.requests) == 9


@pytest.mark.parametrize("later", [[], [answer(503)], [drop_after(100)]], ids=["whole", "refused", "cut"])
def test_a_slow_file_comes_in_ranges(network, monkeypatch, later):
    data = random.Random(1).randbytes(3_000_000)
    file = FILE._replace(sha256=replicas.sha256(data), size=len(data))
    write(network.server.folder / file.path, data)
    clock = itertools.count(step=2)
    monkeypatch.setattr(transfer, "time", SimpleNamespace(monotonic=lambda: next(clock)))
    monkeypatch.setattr(transfer, "_RANGE", 200_000)
    network.server.headers["Accept-Ranges"] = "bytes"
    network.server.faults["xz"] = [lambda handler, path: handler.serve(path), *later]
    assert network.fetch(file).read_bytes() == data
    spans = [headers.get("Range", "") for headers in network.server.asked_for("xz")[1:]]
    assert spans[-1].endswith("-") if later else len(spans) > 8


def test_a_long_connection_that_closes_loses_nothing(network):
    data = DATA * 100
    file = FILE._replace(sha256=replicas.sha256(data), size=len(data))
    write(network.server.folder / file.path, data)
    network.server.faults["xz"] = [drop_after(7_000_001)]
    assert network.fetch(file).read_bytes() == data
    assert network.server.asked_for("xz")[-1]["Range"] == "bytes=7000001-"


def test_a_server_that_ignores_ranges(network):
    network.server.ranges, network.server.faults["xz"] = False, [drop_after(10_000)]
    assert network.fetch().read_bytes() == DATA


def test_back_off_and_retry_after(network):
    network.server.faults["xz"] = [answer(500), answer(502), answer(429, Retry_After="17")]
    assert network.fetch().read_bytes() == DATA
    assert network.pauses[0] < network.pauses[1] < network.pauses[2] == 17


def test_giving_up_keeps_what_was_fetched(network):
    network.server.faults["xz"] = [drop_after(60_000)] + [answer(503)] * 3
    with pytest.raises(UnavailableError, match=r"HTTP 503.*60 kB fetched so far are kept"):
        network.fetch()
    assert network.fetch().read_bytes() == DATA
    assert network.server.asked_for("xz")[-1]["Range"] == "bytes=60000-"


def test_a_stalled_server_times_out(network):
    os.environ["CUDAENV_TIMEOUT"], released = "0.2", threading.Event()
    network.server.faults["xz"] = [hold_until(released)]
    assert network.fetch().read_bytes() == DATA
    released.set()
    assert len(network.pauses) == 1


def test_a_wrong_hash_names_the_file_and_both_hashes(network, tmp_path):
    network.server.faults["xz"] = [answer(200, b"other")]
    with pytest.raises(CudaenvError) as caught:
        network.fetch()
    assert str(caught.value) == f"file.tar.xz has sha256 {replicas.sha256(b'other')}, but should have {FILE.sha256}"
    assert not list((tmp_path / "root/downloads").rglob("file*"))


def test_a_damaged_file_in_the_cache_is_fetched_again(network):
    network.fetch().write_bytes(bytes(len(DATA)))
    assert network.fetch().read_bytes() == DATA


def test_a_login_page_is_called_one(network):
    network.server.faults["xz"] = [answer(200, b"\n<!DOCTYPE html><title>Campus Wi-Fi</title>")]
    with pytest.raises(UnavailableError, match="login page"):
        network.fetch()


def test_a_proxy_is_used_and_no_proxy_respected(network, tmp_path):
    with Server(tmp_path / "served") as proxy:
        os.environ["HTTP_PROXY"] = proxy.url
        network.fetch().unlink()
        os.environ["NO_PROXY"] = "127.0.0.1"
        network.fetch()
    assert (len(proxy.requests), len(network.server.requests)) == (1, 1)


@pytest.mark.parametrize("variable", ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"])
def test_a_private_certificate_authority(network, tmp_path, variable):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    with Server(tmp_path / "served", authority.issue_cert("127.0.0.1")) as secure:
        os.environ["CUDAENV_NVIDIA_MIRROR"] = secure.url
        with pytest.raises(UnavailableError, match="is not trusted"):
            network.fetch()
        os.environ[variable] = str(tmp_path / "ca.pem")
        assert network.fetch().read_bytes() == DATA


def test_the_systems_certificates_are_trusted(machine, mirror_folder):
    authority = trustme.CA()
    authority.cert_pem.write_to_path(machine.folder / "ca.pem")
    folder = Path(ssl.get_default_verify_paths().openssl_cafile).parent
    system = f"mount -t tmpfs none {folder} && cp ../ca.pem {ssl.get_default_verify_paths().openssl_cafile}"
    with Server(mirror_folder, authority.issue_cert("127.0.0.1")) as secure:
        machine.env["CUDAENV_NVIDIA_MIRROR"] = secure.url
        assert "is not trusted" in machine.cudaenv("install", "11.8", code=1).stderr
        machine.run(need("unshare"), "-Urm", "sh", "-c", f"{system} && cudaenv install 11.8")


def test_free_space_is_checked_before_a_file_of_unknown_size(network, monkeypatch):
    monkeypatch.setattr(downloads_module.shutil, "disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(CudaenvError, match="102 kB are needed"):
        network.fetch(FILE._replace(size=None))


def test_credentials_are_sent_and_never_shown(machine, server):
    machine.env["CUDAENV_NVIDIA_MIRROR"] = server.url.replace("//", "//me:s3cret@")
    machine.pin("12.1")
    shown = [machine.cudaenv("install", "--dry-run", "--json"), machine.cudaenv("lock"), machine.cudaenv("install")]
    shown.append(machine.cudaenv("install", "10.2", code=1))
    assert server.requests[0][1]["Authorization"] == f"Basic {base64.b64encode(b'me:s3cret').decode()}"
    assert "127.0.0.1" in shown[-1].stderr
    assert "s3cret" not in "".join(done.stdout + done.stderr for done in shown)
    stored = [path for folder in (machine.root, machine.project) for path in folder.rglob("*") if path.is_file()]
    assert not [path for path in stored if b"s3cret" in path.read_bytes()]


def test_progress_bars_on_a_terminal_only(machine, server):
    slow = threading.Event()

    def dawdle(handler, path):
        data = path.read_bytes()
        handler.reply(200, data[:100], {"Content-Length": len(data)})
        slow.wait(0.5)
        handler.wfile.write(data[100:])

    server.faults["libcublas-linux-x86_64-12.1.1-archive.tar.xz"] = [dawdle]
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 24, 100, 0, 0))
    subprocess.run([sys.executable, "-m", "cudaenv", "install", "12.1"], env=machine.env, stderr=theirs, check=True)
    assert b"%|" in os.read(ours, 1 << 16)
    os.close(ours)
    os.close(theirs)
    assert "\r" not in machine.cudaenv("install", "11.8").stderr
