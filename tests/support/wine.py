"""A Windows Python, NVIDIA's real nvcc.exe and a stand-in Visual Studio, under Wine."""

import os
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

from support import replicas
from support.machine import REPOSITORY, Machine, need, write
from support.real import BUILD_TOOLS, UV, cached, conda_environment

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

MINGW = "x86_64-w64-mingw32-gcc"
NVIDIA_WHEELS = ("nvidia-cuda-nvcc", "nvidia-cuda-crt", "nvidia-cuda-runtime", "nvidia-nvvm")
VCVARSALL = """@echo off\r
set VCToolsVersion=%3\r
set VSCMD_ARG_TGT_ARCH=x64\r
set "PATH=%~dp0..\\..\\Tools\\MSVC\\%3\\bin\\Hostx64\\x64;%PATH%"\r
"""


def windows_path(path):
    return "Z:" + str(path).replace("/", "\\")


def _wheels(machine, name, *packages):
    target = ("--python-platform", "windows", "--python-version", "3.11", "--only-binary", ":all:", "--target")
    uv = {"UV_NO_CACHE": "1", "UV_NATIVE_TLS": "1"}
    return cached(name, lambda folder: machine.run(UV, "pip", "install", "-q", *target, folder, *packages, env=uv))


class Rig:
    """What every test shares: the prefix, the programs, and a mirror in NVIDIA's layout."""

    def __init__(self, folder):
        machine = Machine(folder).go_online()
        self.python = conda_environment(machine, "windows-python", "python=3.11", platform="win-64") / "python.exe"
        needs = tomllib.loads((REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
        self.packages = _wheels(
            machine, "windows-tools", *needs, "pytest", "hypothesis", *BUILD_TOOLS, "ziglang==0.13.0"
        )
        write(
            self.python.with_name("Lib") / "site-packages/tests.pth",
            f"{windows_path(self.packages)}\n{windows_path(REPOSITORY)}\n",
        )
        self.programs = {name: folder / f"{name}.exe" for name in ("cl", "probe")}
        for name, path in self.programs.items():
            machine.run(
                need(MINGW),
                "-O1",
                "-s",
                *["-municode"] * (name == "probe"),
                REPOSITORY / f"tests/wine/{name}.c",
                "-o",
                path,
            )
        prng = self.python.with_name("bcryptprimitives.dll")
        machine.run(need(MINGW), "-shared", REPOSITORY / "tests/wine/prng.c", "-ladvapi32", "-o", prng)
        toolkit = (
            _wheels(machine, "windows-nvcc", "--no-deps", *(f"{name}==13.0.*" for name in NVIDIA_WHEELS))
            / "nvidia/cu13"
        )
        self.files = replicas.files_of(toolkit, "bin", "include", "nvvm", "lib")
        self.files["bin/probe.exe"] = self.programs["probe"].read_bytes()
        self.mirror = folder / "mirror"
        replicas.add_components(self.mirror, "13.0.2", self.files, "windows-x86_64")
        self.env = {"WINEPREFIX": str(folder / "prefix"), "WINEDEBUG": "-all", "WINEDLLOVERRIDES": "mscoree,mshtml="}
        self._quiet = {
            "env": machine.env | self.env,
            "stdin": subprocess.DEVNULL,
            "stdout": subprocess.DEVNULL,
            "stderr": subprocess.DEVNULL,
        }

    @contextmanager
    def running(self):
        """Wine's services would inherit, and never close, the first pipe that they were given."""
        os.makedirs(self.env["WINEPREFIX"])
        try:
            for command in ([need("wineserver"), "-p"], ["wineboot", "-i"], ["winecfg", "-v", "win10"]):
                subprocess.run(command, timeout=300, check=True, **self._quiet)
            yield self
        finally:
            subprocess.run(["wineserver", "-k"], timeout=60, check=False, **self._quiet)  # this prefix's only
            shutil.rmtree(self.env["WINEPREFIX"], ignore_errors=True)


class Windows(Machine):
    def __init__(self, folder, rig, mirror_url):
        super().__init__(folder)
        self.rig, self.project = rig, self.folder / "my project"
        self.project.mkdir()
        self.env |= rig.env
        (self.folder / "temp").mkdir()
        path = [
            self.shims,
            rig.python.parent,
            rig.python.parent / "Library/bin",
            rig.packages / "bin",
            rig.packages / "Scripts",
        ]
        # Wine sets some variables itself, so Windows' are put in place by a Python in between.
        self.variables = {
            "CUDAENV_ROOT": windows_path(self.root),
            "CUDAENV_SOURCES": "nvidia",
            "CUDAENV_NVIDIA_MIRROR": mirror_url,
            "PROGRAMW6432": windows_path(self.folder / "Program Files"),
            "PROGRAMFILES(X86)": windows_path(self.folder / "Program Files (x86)"),
            "TEMP": windows_path(self.folder / "temp"),
            "PATH": ";".join([*map(windows_path, path), "C:\\windows\\system32"]),
            "STAND_IN_ZIG": windows_path(rig.packages / "ziglang/zig.exe"),
            "PYTHONUTF8": "1",
        }

    @property
    def store(self):
        return self.root / "windows-x86_64"

    def add_msvc(self, version):
        studio = self.folder / "Program Files (x86)/Microsoft Visual Studio/2022/BuildTools/VC"
        folder = studio / f"Tools/MSVC/{version}/bin/Hostx64/x64"
        write(folder / "cl.exe", self.rig.programs["cl"].read_bytes())
        write(studio / "Auxiliary/Build/vcvarsall.bat", VCVARSALL)
        write(studio / "Auxiliary/Build/vcvars64.bat", "@echo off\r\n")
        return folder

    def python(self, script, variables=None, **options):
        setup = f"import os, subprocess, sys; os.environ.update({self.variables | (variables or {})!a})\n"
        path = write(self.folder / "script.py", setup + script)
        return self.run(need("wine"), self.rig.python, windows_path(path), timeout=300, **options)

    def call(self, *command, **options):
        return self.python(f"sys.exit(subprocess.call({[str(word) for word in command]!a}))", **options)

    def cudaenv(self, *arguments, **options):
        done = self.call(windows_path(self.rig.python), "-m", "cudaenv", *arguments, **options)
        assert "Traceback" not in done.stderr, done.stderr
        return done


def ninja(rig):
    return windows_path(next(Path(rig.packages).rglob("ninja.exe")))
