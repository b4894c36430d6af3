"""A user's machine with a home, a PATH and a cudaenv root of its own."""

import io
import json
import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from cudaenv.base.context import Context
from cudaenv.base.reporter import Reporter
from cudaenv.base.settings import Settings
from cudaenv.sources.debian import apt_mirror

REPOSITORY = Path(__file__).resolve().parents[2]
HELLO = REPOSITORY / "examples/hello/hello.cu"
# What must survive for this machine's network to work.
NETWORK = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "HTTPS_PROXY", "HTTP_PROXY", "NO_PROXY", "https_proxy", "http_proxy")
NETWORK += ("no_proxy", "PIP_INDEX_URL", "UV_DEFAULT_INDEX", "CUDAENV_CONDA_MIRROR", "CUDAENV_DEBIAN_MIRROR")


def need(tool):
    """The path of a tool. Its absence skips a test on a developer's machine, and fails it in CI."""
    found = shutil.which(tool) or shutil.which(tool, path=os.path.dirname(sys.executable))  # the dev extra has some
    found = found or (tool if os.path.isabs(tool) and os.path.exists(tool) else None)
    if not found:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{tool} is not installed")
    return found


def write(path, content, *, executable=False):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    if executable:
        path.chmod(0o755)
    return path


class Result(subprocess.CompletedProcess):
    @property
    def json(self):
        return json.loads(self.stdout)

    @property
    def lines(self):
        return self.stdout.splitlines()


class Machine:
    def __init__(self, folder, root=None):
        self.folder = Path(folder)
        self.home, self.bin, self.project = (self.folder / name for name in ("home", "bin", "project"))
        self.root = Path(root or self.folder / "root")
        for path in (self.home, self.project):
            path.mkdir(parents=True, exist_ok=True)
        write(self.bin / "cudaenv", f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m cudaenv "$@"\n', executable=True)
        self.env = {
            "HOME": str(self.home),
            "PATH": f"{self.bin}:/usr/local/bin:/usr/bin:/bin",
            "LANG": "C.UTF-8",
            "TERM": "dumb",
            "CUDAENV_ROOT": str(self.root),
            "CUDAENV_RETRIES": "0",
        }
        # git reaches only this machine.
        settings = (
            '[user]\nname = a\nemail = a@example.org\n[protocol]\nallow = never\n[protocol "file"]\nallow = always\n'
        )
        self.env["GIT_CONFIG_GLOBAL"] = str(write(self.bin / "gitconfig", settings))
        # No source can be reached until a test gives it a mirror.
        nowhere = (self.folder / "nowhere").as_uri()
        self.env |= {
            f"CUDAENV_{name}_MIRROR": nowhere
            for name in ("NVIDIA", "UBUNTU", "CONDA", "DEBIAN", "PYPI", "TORCH", "PREBUILT")
        }

    @property
    def shims(self):
        return self.root / "shims/bin"

    @property
    def store(self):
        return self.root / "linux-x86_64"

    def context(self, **variables):
        """For tests that call the library."""
        environ = {name: str(value) for name, value in (self.env | variables).items() if value is not None}
        return Context(environ, self.project, Settings.load(environ), Reporter(io.StringIO()))

    def go_online(self):
        """conda-forge, Debian and PyPI only."""
        for name in ("CUDAENV_CONDA_MIRROR", "CUDAENV_DEBIAN_MIRROR", "CUDAENV_PYPI_MIRROR", "CUDAENV_RETRIES"):
            self.env.pop(name, None)
        self.env |= {name: os.environ[name] for name in NETWORK if name in os.environ}
        self.env["CUDAENV_SOURCES"] = "conda-forge,debian"
        # With a mirror set, Debian's archive of old releases is never tried.
        self.env.setdefault("CUDAENV_DEBIAN_MIRROR", apt_mirror() or (self.folder / "nowhere").as_uri())
        return self

    def use_shims(self):
        self.env["PATH"] = f"{self.shims}:{self.env['PATH']}"
        return self

    def pin(self, text, folder=None):
        return write((folder or self.project) / ".cuda-version", text).parent

    def run(self, *command, cwd=None, env=None, code=0, stdin="", timeout=900, **options):
        """`env` adds to the machine's variables, and None there removes one. `code` is the exit code to insist on."""
        variables = {name: str(value) for name, value in {**self.env, **(env or {})}.items() if value is not None}
        done = subprocess.run(
            [str(word) for word in command],
            cwd=cwd or self.project,
            env=variables,
            input=stdin,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=timeout,
            **options,
        )
        shown = f"{command} exited with {done.returncode}\n{done.stdout[-4000:]}\n{done.stderr[-6000:]}"
        assert code is None or done.returncode == code, shown
        return Result(done.args, done.returncode, done.stdout, done.stderr)

    def cudaenv(self, *arguments, **options):
        done = self.run(sys.executable, "-m", "cudaenv", *arguments, **options)
        assert "Traceback" not in done.stderr or arguments[0] in ("exec", "run"), done.stderr
        return done

    def sh(self, script, **options):
        return self.run("/bin/sh", "-ec", script, **options)

    def hooked(self, shell, script, *, quiet=True, **options):
        """Run a script in a real shell that has loaded the hook. Unless `quiet` is false, nothing may reach stderr."""
        load = "cudaenv init fish | source" if shell == "fish" else f'eval "$(cudaenv init - {shell})"'
        done = self.run(need(shell), "-c", f"{load}\n{script}", **options)
        assert not quiet or done.stderr == "", done.stderr
        return done
