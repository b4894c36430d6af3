"""The long compatibility run: `scripts/test tests/compat -v`. Its table is in docs/compatibility.md."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest
from support.machine import HELLO, NETWORK, REPOSITORY, need, write
from support.old_extension import builds_by_plain_pip
from support.real import (
    NEWEST_TORCH,
    TORCH_2_3,
    UV,
    activated,
    cached,
    conda_environment,
    online_machine,
    python_environment,
)

from cudaenv.sources.debian import apt_mirror

RELEASES = ["11.2", "11.8", "12.1", "12.2", "12.4", "12.6", "12.8", "12.9", "13.0", "13.1", "13.2"]
PIP = "pip install --no-build-isolation --no-deps --no-cache-dir --no-binary :all: -t site"
SAMPLER = "spatial-correlation-sampler==0.5.0"
SAMPLER_PROBE = "import torch, spatial_correlation_sampler_backend as b; print(b.__file__)"
MODULE = """\
#include <Python.h>
#include <sstream>
#include <vector>
std::vector<std::stringstream> streams(2);
#if PY_MAJOR_VERSION < 3
PyMODINIT_FUNC initm() { Py_InitModule("m", nullptr); }
#else
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "m"};
PyMODINIT_FUNC PyInit_m() { return PyModule_Create(&definition); }
#endif
"""
SETUP = "from setuptools import *\nsetup(name='m', ext_modules=[Extension('m', ['m.cpp'])])"


@pytest.fixture
def empty(tmp_path):
    machine = online_machine(tmp_path)
    yield machine
    shutil.rmtree(machine.root)


def built_by(machine, probe):
    """The gcc and the CUDA runtime of the module whose path the probe prints."""
    path = machine.run("python", "-c", probe, env={"PYTHONPATH": "site"}).lines[-1]
    return machine.run("readelf", "-d", "-p", ".comment", "-S", path).stdout


@pytest.mark.parametrize("torch", ["pypi-12.1", "conda-forge-11.8"])
def test_spatial_correlation_sampler(empty, torch):
    if torch.startswith("pypi"):
        activated(empty, python_environment(empty, "torch-2.3.1", *TORCH_2_3))
    else:
        specs = ("python=3.11", "pytorch ==2.3.1 cuda118*", "numpy<2", "pip", "setuptools<80", "wheel", "ninja")
        activated(empty, conda_environment(empty, "conda-torch-2.3.1", *specs, cuda="11.8"), "CONDA_PREFIX")
    empty.cudaenv("sync", "--minimal")
    empty.use_shims().sh(f"{PIP} {SAMPLER}", env={"TORCH_CUDA_ARCH_LIST": "8.0"})
    report = built_by(empty, SAMPLER_PROBE)
    assert all(text in report for text in ("gcc 11.4", ".nv_fatbin", f"libcudart.so.{torch[-4:-2]}"))


def test_pycuda(empty):
    activated(
        empty,
        python_environment(empty, "plain", "pip", "setuptools", "wheel", "numpy", "pytools", "platformdirs", "mako"),
    )
    empty.cudaenv("install", "12.1")
    empty.hooked("bash", f"{PIP} pycuda", cwd=empty.pin("12.1"))
    # With no driver here, the stub is lent under the driver's name so that the module can load.
    stub = next(empty.store.glob("toolkits/*/lib64/stubs/libcuda.so"))
    write(empty.folder / "driver/libcuda.so.1", stub.read_bytes())
    env = {"PYTHONPATH": "site", "LD_LIBRARY_PATH": empty.folder / "driver"}
    assert empty.run("python", "-c", "import pycuda.driver as d; print(d.get_version())", env=env).lines == [
        "(12, 1, 0)"
    ]


def test_our_extension_with_the_newest_torch(empty):
    activated(empty, python_environment(empty, "torch-newest", *NEWEST_TORCH))
    cuda = empty.cudaenv("sync", "--minimal", "--json").json
    print(cuda)
    shutil.copytree(REPOSITORY / "examples/torch-extension", empty.project, dirs_exist_ok=True)
    empty.cudaenv("exec", *PIP.split(), ".")
    shown = empty.run("python", "-c", "import torch, twice; print(twice.built_with()[:2])", env={"PYTHONPATH": "site"})
    assert shown.lines[-1] == f"(130{cuda['cuda'].removeprefix('13.')}0, 11)"


def test_every_python_of_pyenv(empty):
    root = subprocess.check_output([need("pyenv"), "root"], text=True).strip()
    pythons = sorted(Path(root).glob("versions/*/bin/python"))
    assert pythons
    empty.cudaenv("install", "12.1", "--minimal")
    empty.use_shims().pin("12.1")
    spare = next(python_environment(empty, "setuptools", "setuptools").glob("lib/*/site-packages"))
    for python in pythons:
        folder = write(empty.project / python.parts[-3] / "m.cpp", MODULE).parent
        write(folder / "setup.py", SETUP)
        env = {"PYTHONDONTWRITEBYTECODE": "1"}
        if empty.run(python, "-c", "import setuptools", env=env, code=None).returncode:
            env["PYTHONPATH"] = spare
        empty.run(python, "setup.py", "build_ext", "--inplace", cwd=folder, env=env)
        module = empty.run(python, "-c", "import m; print(m.__file__)", cwd=folder, env=env).lines[0]
        assert "gcc 11.4" in empty.run("readelf", "-p", ".comment", module, cwd=folder).stdout
        print(folder.name)


@pytest.mark.parametrize(("release", "source"), [*((release, None) for release in RELEASES), ("12.4", "debian")])
def test_a_kernel_with_every_release(empty, release, source):
    empty.cudaenv("install", release, "--minimal", *(["--source", source] if source else []))
    script = f"nvcc -std=c++17 -include thrust/sort.h -include cub/cub.cuh -include cusolverDn.h {HELLO} && ./a.out"
    shown = empty.cudaenv("exec", "--cuda", release, "sh", "-c", script).lines[0]
    assert shown == f"nvcc {release}, runtime {release}, gcc {9 if release == '11.2' else 11}"


@pytest.mark.parametrize(
    ("suite", "packages"), [("bullseye", "ca-certificates"), ("trixie", "ca-certificates,g++,zlib1g-dev")]
)
def test_other_distributions_as_a_plain_user(empty, suite, packages):
    """Debian 11 has no gcc and no glibc headers at all. Debian 13's glibc 2.41 is one that nvcc cannot read."""
    if os.geteuid() != 0:
        need("root, for debootstrap")
    mirror = os.environ.get("CUDAENV_DEBIAN_MIRROR") or apt_mirror()
    bootstrap = (need("debootstrap"), "--variant=minbase", f"--include={packages}", suite)
    system = cached(suite, lambda folder: empty.run(*bootstrap, folder, mirror, env={"PATH": os.environ["PATH"]}))
    python = conda_environment(empty, "python-3.10", "python=3.10", "setuptools")
    empty.run(
        UV,
        "pip",
        "install",
        "-q",
        "-p",
        python / "bin/python",
        "--target",
        empty.folder / "tool",
        REPOSITORY,
        env={"UV_NATIVE_TLS": "1"},
    )
    home = empty.folder / "user"
    write(home / "hello.cu", HELLO.read_text())
    write(home / "m.cpp", MODULE)
    write(home / "setup.py", SETUP)
    write(home / "omp.c", "#include <omp.h>\nint main(void) { return omp_get_max_threads() < 1; }")
    for name in ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"):
        if name in empty.env:
            shutil.copy(empty.env[name], home / name)
    network = " ".join(
        f"{name}=/home/{name}" if "CA_" in name or "CERT" in name else f'{name}="${name}"'
        for name in NETWORK
        if name in empty.env
    )
    zlib = "-include zlib.h -lz" if "zlib" in packages else ""
    write(
        home / "script",
        f"""set -e; cd; command -v gcc || echo no gcc
        for version in 11.8 12.1; do
            python -m cudaenv install $version --minimal >&2; python -m cudaenv local $version
            eval "$(python -m cudaenv init --path)"; nvcc hello.cu {zlib}; ./a.out | head -1
        done
        gcc -fopenmp omp.c; ./a.out; python setup.py -q build_ext -i >&2; python -c 'import m'; id -u""",
    )
    empty.run("chown", "-R", "65534", home)
    mounts = f"""mount --bind {system} {system}; mount -t proc proc {system}/proc; mount --rbind /dev {system}/dev
        mount --bind {home} {system}/home
        mount --bind {python} {system}/opt; mount --bind {empty.folder}/tool {system}/srv
        cp /etc/resolv.conf /etc/hosts {system}/etc"""
    inside = (
        f"env -i HOME=/home PATH=/opt/bin:/usr/bin:/bin PYTHONPATH=/srv CUDAENV_SOURCES=conda-forge,debian {network}"
    )
    command = f"{mounts}\n/usr/sbin/chroot --userspec=65534:65534 {system} {inside} sh /home/script"
    lines = empty.run(need("unshare"), "-m", "sh", "-ec", command).lines
    shutil.rmtree(home)
    reports = [f"nvcc {version}, runtime {version}, gcc 11" for version in ("11.8", "12.1")]
    assert lines == ["/usr/bin/gcc" if "g++" in packages else "no gcc", *reports, "65534"]


def test_an_old_extension_by_plain_pip_with_repair_on(with_torch):
    builds_by_plain_pip(with_torch, "12.1")


def test_real_cudnn_nccl_and_cupti(own_root):
    own_root.cudaenv("install", "12.1", "--with", "cudnn=8", "--with", "nccl,cupti")
    source = """#include <cudnn.h>\n#include <nccl.h>\n#include <cupti.h>\n#include <cstdio>
    int main() { int n; uint32_t c; ncclGetVersion(&n); cuptiGetVersion(&c);
        printf("%d %d %d %d", CUDNN_MAJOR, cudnnGetVersion() == CUDNN_VERSION,
               n == NCCL_VERSION_CODE, c == CUPTI_API_VERSION); }"""
    write(own_root.project / "a.cu", source)
    script = (
        "nvcc a.cu -lcudnn -lnccl -lcupti && ./a.out && "
        "test -f $CUDNN_INCLUDE_DIR/cudnn.h -a -f $NCCL_LIB_DIR/libnccl.so"
    )
    assert own_root.cudaenv("exec", "sh", "-c", script, cwd=own_root.pin("12.1")).stdout == "8 1 1 1"
    assert "[cudnn-mismatch]" not in own_root.cudaenv("doctor").stdout
