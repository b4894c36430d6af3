"""`cudaenv build` with real compilers, and no GPU."""

import os
import shutil
import signal
import subprocess
import sys
import tarfile
import time

import pytest
from support.extensions import KERNEL, extension, imported
from support.machine import HELLO, write
from support.old_extension import builds_by_build, builds_by_plain_pip
from support.real import (
    BUILD_TOOLS,
    SYSTEM_PYTHON,
    TORCH_2_3,
    UV,
    activated,
    environment_over,
    online_machine,
    prune,
    python_environment,
)


@pytest.fixture
def plain(own_root):
    """An environment with no torch, in a project that pins 12.1."""
    own_root.pin("12.1\narch=8.0\n")
    return activated(own_root, environment_over(own_root, python_environment(own_root, "build-tools", *BUILD_TOOLS)))


@pytest.fixture
def with_torch(own_root):
    return activated(own_root, environment_over(own_root, python_environment(own_root, "torch-2.3.1", *TORCH_2_3)))


def build(machine, *arguments, **options):
    (target,) = machine.cudaenv("build", "--json", *arguments, **options).json["targets"]
    return target


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_old_extension_by_build(with_torch):
    assert builds_by_build(with_torch) == ["cxx-standard", "renamed-macros", "targets", "thc-headers"]
    assert (with_torch.project / ".cuda-version").read_text() == "12.1\n"


def test_an_old_extension_by_plain_pip_with_repair_on(with_torch):
    builds_by_plain_pip(with_torch, "12.1")


def test_a_wheel_is_kept_until_something_that_steers_it_changes(plain):
    extension(plain.project)
    write(plain.project / "build/lib.linux-x86_64-cpython-311/k.cpython-311-x86_64-linux-gnu.so", "stale")
    before = contents(plain.project)
    done = plain.cudaenv("build", "--wheel-dir", plain.folder / "wheels")
    assert (done.stdout, imported(plain)) == ("built the project for sm_80\n", "121 1")
    assert [line for line in done.stderr.splitlines() if not line.startswith("building the project for 8.0, ")] == []
    assert (contents(plain.project), len(list(plain.folder.glob("wheels/k-1-*.whl")))) == (before, 1)

    second = environment_over(plain, python_environment(plain, "build-tools"), plain.folder / "second")
    assert build(plain, "--python", second)["cached"]
    assert imported(plain, python=second / "bin/python") == "121 1"
    assert not build(plain, env={"SOME_SWITCH": "1"})["cached"]
    assert not build(plain, cwd=plain.pin("11.8\narch=8.0\n"))["cached"]
    assert imported(plain) == "118 1"
    prune(plain)
    assert not list(plain.root.rglob("*.whl"))


def test_a_working_install_outlives_a_failed_build_and_an_interrupted_one(plain):
    build(plain, cwd=extension(plain.project))
    done = plain.cudaenv("build", cwd=extension(plain.project, code="int x = y;\nint z = w;\n", answer=2), code=1)
    assert 'identifier "y" is undefined' in done.stderr
    assert len(done.stderr.splitlines()) < 8
    with open(done.stderr.splitlines()[-1].removeprefix("log: ")) as log:
        assert 'identifier "w" is undefined' in log.read()

    started = plain.folder / "started"
    extension(plain.project, before=f"open({str(started)!r}, 'w'); import time; time.sleep(60)", answer=2)
    options = {"cwd": plain.project, "env": plain.env, "stderr": subprocess.DEVNULL, "start_new_session": True}
    options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)  # a background job ignores it
    with subprocess.Popen([sys.executable, "-m", "cudaenv", "build"], **options) as process:
        while not started.exists() and process.poll() is None:
            time.sleep(0.05)
        os.killpg(process.pid, signal.SIGINT)
    assert (process.returncode != 0, imported(plain)) == (True, "121 1")


def test_a_build_that_makes_no_gpu_code_has_failed(plain):
    write(plain.project / "k.cu", KERNEL)
    write(plain.project / "setup.py", "from setuptools import setup\n# CUDAExtension k.cu\nsetup(name='k')")
    target = build(plain, ".", code=1)
    assert (target["status"], target["cause"]) == ("failed", "built-without-cuda")
    plain.run("pip", "show", "k", code=1)


@pytest.mark.parametrize("kind", ["requirement", "git URL", "editable", "uv"])
def test_each_way_to_name_and_install_a_package(plain, kind):
    source = extension(plain.folder / "k-1", answer=7)
    if kind == "requirement":
        with tarfile.open(plain.folder / "k-1.tar.gz", "w:gz") as sdist:
            sdist.add(source, source.name)
        assert build(plain, "k==1", "--", "--no-index", "--find-links", plain.folder)["path"] is None
    elif kind == "git URL":
        plain.sh("git init -q; git add .; git -c user.name=a -c user.email=a@a commit -qm a; git tag v1", cwd=source)
        build(plain, f"git+{source.as_uri()}@v1")
    elif kind == "editable":
        build(plain, "--editable", source)
        assert imported(plain, "k.__file__").startswith(str(source))
    else:
        for path in plain.folder.glob("environment/lib/*/site-packages/pip*"):
            path.unlink()
        (plain.bin / "uv").symlink_to(UV)
        build(plain, source)
        assert next(plain.folder.glob("environment/lib/*/*/k-1.dist-info/INSTALLER")).read_text() == "uv"
    assert imported(plain) == "121 7"


def test_an_old_script_and_a_cmake_project(plain):
    write(plain.project / "nms/k.cu", KERNEL)
    write(plain.project / "nms/make.sh", "/usr/local/cuda/bin/nvcc -c -o k.cu.o k.cu -arch=sm_30\n")
    write(plain.project / "tool/hello.cu", HELLO.read_text())
    lists = "cmake_minimum_required(VERSION 3.24)\nset(CMAKE_CUDA_ARCHITECTURES native)\nproject(hello CUDA)\n"
    write(plain.project / "tool/CMakeLists.txt", lists + "add_executable(hello hello.cu)\n")
    found = plain.cudaenv("build", "--json", "--arch", "7.5").json["targets"]
    assert [(one["kind"], one["sm"]) for one in found] == [("script", [75]), ("cmake", [75])]
    assert sorted(found[0]["repairs"]) == ["cuda-path", "targets"]
    assert plain.run("tool/build-cudaenv/hello").lines[0] == "nvcc 12.1, runtime 12.1, gcc 11"


def test_a_target_that_the_code_cannot_have_is_dropped_only_from_a_guess(plain):
    code = (
        "#include <cuda_bf16.h>\n__global__ void kernel(__nv_bfloat162 *value) { *value = __hadd2(*value, *value); }\n"
    )
    extension(plain.pin("11.8\n"), code=code)
    done = plain.cudaenv("build", "--json")
    assert "does not compile for 7.0" in done.stderr
    assert done.json["targets"][0]["sm"] == [80]
    assert build(plain, "--arch", "7.0", code=1)["cause"] == "arch-unsupported-by-source"


def test_a_library_is_added_when_the_build_needs_it(tmp_path):
    machine = online_machine(tmp_path)
    activated(machine, environment_over(machine, python_environment(machine, "build-tools", *BUILD_TOOLS)))
    code = "#include <nvjpeg.h>\nint (*used)() = (int (*)())nvjpegCreateSimple;\n"
    extension(machine.pin("12.1\narch=8.0\n"), code=code + KERNEL, flags=["-lnvjpeg"])
    assert "the build needs nvjpeg" in machine.cudaenv("build").stderr
    assert imported(machine) == "121 1"
    assert not list(machine.store.glob("toolkits/*/lib64/libcublas.so.*"))
    shutil.rmtree(machine.root)


def test_a_system_python_is_not_installed_into_unasked(own_root):
    extension(own_root.pin("12.1"))
    own_root.env["PATH"] = f"{own_root.bin}:{os.path.dirname(SYSTEM_PYTHON)}"
    assert "--venv" in own_root.cudaenv("build", code=1).stderr
