"""Real toolkits, chosen by directory, building real programs and torch extensions."""

import os
import shutil
import sys
import tarfile
import tempfile
from pathlib import Path

import pytest
from support import replicas
from support.machine import HELLO, REPOSITORY, Machine, need, write
from support.real import CACHE, SYSTEM_PYTHON, TORCH_2_3, UV, activated, python_environment

BUILD_AND_RUN = "nvcc hello.cu -o hello && ./hello | head -1"
PYBIND_MODULE = """#include <pybind11/pybind11.h>
#include <pybind11/stl.h>
PYBIND11_MODULE(m, m) { m.def("f", [](const std::vector<int> &v) { return pybind11::cast(v.size()).cast<int>(); }); }
"""


def reports(machine, pin, **options):
    folder = machine.project / str(pin)
    write(folder / "hello.cu", HELLO.read_text())
    if pin:
        machine.pin(pin, folder)
    folder.chmod(0o777 if options else 0o755)
    if options and pin:  # it must be the user's own, in a folder that all may write to
        os.chown(folder / ".cuda-version", options["user"], -1)
    return machine.sh(BUILD_AND_RUN, cwd=folder, **options).stdout


def test_each_directory_gets_its_toolkit(real):
    real.use_shims()
    assert reports(real, "11.8") == "nvcc 11.8, runtime 11.8, gcc 11\n"
    assert reports(real, "12.1") == "nvcc 12.1, runtime 12.1, gcc 11\n"
    system_gcc = real.run("/usr/bin/gcc", "-dumpversion").lines[0]
    assert reports(real, None) == f"nvcc 13.0, runtime 13.0, gcc {system_gcc}\n"
    assert real.run("gcc", "--version").stdout == real.run("/usr/bin/gcc", "--version").stdout


@pytest.mark.parametrize(("pin", "version"), [(None, 13000), ("11.8", 11080)])
def test_the_home_that_torch_derives_means_the_right_toolkit(real, pin, version):
    source = (
        '#include <cuda_runtime.h>\n#include <cstdio>\nint main() { cudaGetLastError(); printf("%d", CUDART_VERSION); }'
    )
    write(real.project / "a.cpp", source)
    if pin:
        real.pin(pin)
    script = 'home=$(dirname "$(dirname "$(command -v nvcc)")"); c++ a.cpp -I$home/include -L$home/lib64 -lcudart'
    real.use_shims().sh(script)
    system = {} if pin else {"LD_LIBRARY_PATH": next(real.root.glob("*/toolkits/13.0*/lib64"))}
    assert real.run("./a.out", env=system).stdout == str(version)


def test_every_form_of_pin(real):
    folders = [real.pin(form, real.project / str(number)) for number, form in enumerate(replicas.PIN_FORMS)]
    both = "(nvcc --version; $CUDA_HOME/bin/nvcc --version) | grep -o 'V1.*'; cudaenv version --bare"
    shown = real.hooked("bash", "".join(f"cd {folder}; {both}\n" for folder in folders)).lines
    assert shown == ["V11.8.89", "V11.8.89", "11.8.0"] * len(folders)


@pytest.mark.parametrize("way", ["shims", "hook", "exec"])
def test_pip_builds_a_torch_extension_from_an_sdist(real, way):
    activated(real, python_environment(real, "torch-2.3.1", *TORCH_2_3))
    source = shutil.copytree(REPOSITORY / "examples/torch-extension", real.folder / "twice-1.0")
    real.pin("11.8", source)
    with tarfile.open(real.folder / "twice-1.0.tar.gz", "w:gz") as sdist:
        sdist.add(source, source.name)
    command = (
        f"pip install --no-build-isolation --no-index --no-deps --no-cache-dir -t site {real.folder}/twice-1.0.tar.gz"
    )
    if way == "shims":  # only an environment can tell torch which GPU to build for
        real.use_shims().sh(command, cwd=real.pin("12.1"), env={"TORCH_CUDA_ARCH_LIST": "8.0"})
    elif way == "hook":
        real.hooked(
            "bash", f"cd {real.pin('12.1')} && {command} 2>&1", cwd=real.home, env={"CUDA_HOME": ":/usr/local/cuda"}
        )
    else:
        real.cudaenv("exec", *command.split())
    probe = ("python", "-c", "import torch, twice; print(twice.built_with())")
    assert real.run(*probe, env={"PYTHONPATH": "site"}).lines == ["(12010, 11, 12010, 11)"]
    if way == "exec":  # it needs nothing of the toolkit that torch does not supply
        hidden = ("sh", "-c", f'mount -t tmpfs none {real.store} && exec "$@"', "sh")
        real.run(need("unshare"), "-Urm", *hidden, *probe, env={"PYTHONPATH": "site"})


def test_pybind11_2_11_compiles_with_the_chosen_gcc_only(real):
    environment = python_environment(real, "torch-2.3.1", *TORCH_2_3)
    includes = real.run(environment / "bin/python", "-m", "pybind11", "--includes").stdout.split()
    write(real.project / "m.cu", PYBIND_MODULE)
    command = ("nvcc", "-std=c++17", "-Xcompiler", "-fPIC", "-shared", *includes, "m.cu", "-o", "m.so")
    real.use_shims().run(*command, cwd=real.pin("12.1"))
    assert real.run(environment / "bin/python", "-c", "import m; print(m.f([1, 2]))").lines == ["2"]
    failure = real.run(*command, "-ccbin", need("g++-12"), code=1).stderr
    assert "cast.h" in failure
    assert real.cudaenv("explain", "--json", stdin=failure).json["cause"] == "gcc-known-bad"


@pytest.mark.parametrize("origin", ["wheel from the sdist", "git URL"])
def test_an_installed_cudaenv_serves_a_user_who_is_not_root(real, origin):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        user, uv = Machine(folder).go_online(), {"UV_NO_CACHE": "1", "UV_NATIVE_TLS": "1"}
        listed = real.run(
            "git", "-c", "safe.directory=*", "ls-files", "-co", "--exclude-standard", cwd=REPOSITORY
        ).lines
        for file in (file for file in listed if (REPOSITORY / file).is_file()):
            write(folder / "source" / file, (REPOSITORY / file).read_bytes())
        if origin == "git URL":
            real.sh("git init -q; git add .; git -c user.name=a -c user.email=a@a commit -qm a", cwd=folder / "source")
            package = f"git+file://{folder}/source"
        else:
            real.run(sys.executable, "-m", "build", "--no-isolation", "-o", folder / "dist", folder / "source")
            package = next(folder.glob("dist/*.whl"))
        real.run(UV, "venv", "-q", "-p", need(SYSTEM_PYTHON), folder / "tool", env=uv)
        real.run(UV, "pip", "install", "-q", "-p", folder / "tool", package, env=uv)
        shutil.rmtree(folder / "source")
        (user.bin / "cudaenv").unlink()
        (user.bin / "cudaenv").symlink_to(folder / "tool/bin/cudaenv")

        identity = 65534 if os.geteuid() == 0 else os.geteuid()
        as_user = {"user": identity, **({"group": 65534, "extra_groups": []} if os.geteuid() == 0 else {})}
        downloads = user.home / ".cache/cudaenv/downloads"
        downloads.mkdir(parents=True)
        for file in CACHE.glob("downloads/*/*.*"):
            (downloads / file.parent.name).mkdir(exist_ok=True)
            if file.suffix in (".deb", ".conda") and (file.stat().st_size < 10**8 or "cuda-dev_11.8" in file.name):
                real.run("cp", "--reflink=auto", file, downloads / file.parent.name)
        real.run("chown", "-R", identity, user.home)
        del user.env["CUDAENV_ROOT"]
        user.env["PATH"] = f"{user.home}/.local/share/cudaenv/shims/bin:{user.bin}:{real.env['PATH']}"
        for version in ("11.8", "12.1"):
            user.run("cudaenv", "install", version, "--minimal", **as_user)
            assert reports(user, version, **as_user) == f"nvcc {version}, runtime {version}, gcc 11\n"
        assert user.run("gcc", "--version", **as_user).stdout == real.run("/usr/bin/gcc", "--version").stdout
