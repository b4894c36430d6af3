"""One build, one toolchain, with the real tools. A pins 11.8, B pins 12.1, and the system has 13.0."""

import re
import shutil

import pytest
from support import replicas
from support.machine import HELLO, need, write
from support.real import SYSTEM_PYTHON, UV, activated, conda_environment, python_environment
from support.server import Server
from support.terminal import typed

A, B = (f"nvcc {cuda}, runtime {cuda}, gcc 11" for cuda in ("11.8", "12.1"))
HOST = '#include <cuda_runtime.h>\n#include <stdio.h>\nint main() { printf("%d %d\\n", CUDART_VERSION, __GNUC__); }'
# Its package prints the release that built it.
SETUP = """import os, shutil, subprocess
from setuptools import setup
home = os.environ.get("CUDA_HOME") or os.path.dirname(os.path.dirname(shutil.which("nvcc")))
subprocess.check_call([home + "/bin/nvcc", "-I" + home + "/include", "hello.cu"])
said = subprocess.check_output(["./a.out"], text=True).splitlines()[0]
open("said.py", "w").write("print(%r)" % said)
setup(name="said", version="1", py_modules=["said"], install_requires=["plain"])
"""


@pytest.fixture
def two(real):
    for name, pin in (("A", "11.8"), ("B", "12.1")):
        shutil.copy(HELLO, real.pin(pin, real.folder / name))
        write(real.folder / name / "host.cpp", HOST)
    real.project = real.folder / "A"
    return real


@pytest.fixture
def tools(two):
    return python_environment(two, "installers", "pip", "setuptools", "wheel")


@pytest.fixture
def conda_nvcc(two):
    return conda_environment(two, "conda-nvcc-12.4", "cuda-nvcc-impl=12.4", "cuda-cudart-dev=12.4", "cuda-version=12.4")


def test_the_hooks_variables_follow_the_build(two, tools):
    write(
        two.folder / "B/Makefile",
        "all:\n\tnvcc -I$(CUDA_HOME)/include hello.cu && ./a.out\n\t$(CUDA_HOME)/bin/nvcc hello.cu && ./a.out",
    )
    write(two.folder / "B/setup.py", SETUP)
    pip = f"{tools}/bin/pip install -q --no-index --no-deps --no-build-isolation --root-user-action=ignore -t site ../B"
    lines = two.hooked("bash", f"make -sC ../B; {pip}; python3 site/said.py").lines
    assert [line for line in lines if line.startswith("nvcc")] == [B] * 3


def test_condas_nvcc_with_nothing_selected(two, conda_nvcc):
    activated(two, conda_nvcc, "CONDA_PREFIX")
    script = f'home=$(dirname "$(dirname "$(command -v nvcc)")"); "$home/bin/nvcc" -I"$home/include" {HELLO} && ./a.out'
    assert two.hooked("bash", script, cwd=two.home).lines[0].startswith("nvcc 12.4, runtime 12.4")
    assert two.use_shims().sh(script, cwd=two.home).lines[0].startswith("nvcc 12.4, runtime 12.4")


@pytest.mark.parametrize("given", ["CXXFLAGS=-I{}", "CPATH={}"])
def test_condas_headers_come_after_the_projects(two, conda_nvcc, given):
    setting = given.format(conda_nvcc / "targets/x86_64-linux/include")
    script = (
        f"export {setting}; g++ $CXXFLAGS -I$CUDA_HOME/include host.cpp && ./a.out; nvcc $CXXFLAGS hello.cu && ./a.out"
    )
    assert activated(two, conda_nvcc, "CONDA_PREFIX").hooked("bash", script).lines[:2] == ["11080 11", A]


def test_another_nvcc_by_its_path_is_stopped(two):
    other = next(two.root.glob("*/toolkits/13.0*/bin/nvcc"))
    assert "but CUDA 11.8 is selected here" in two.use_shims().run(other, "hello.cu", code=1).stderr


@pytest.mark.parametrize(
    ("way", "start", "configure"),
    [
        ("hook", "B", "cmake -B ../out && cmake --build ../out"),
        ("shims", "B", "cmake -G Ninja -B ../out && ninja -C ../out"),
        ("hook", "A", "cmake -S ../B -B ../out && make -C ../out"),
        ("shims", "B", "meson setup ../out && ninja -C ../out"),
    ],
)
def test_a_build_directory_outside_the_project(two, way, start, configure):
    lines = "cmake_minimum_required(VERSION 3.18)\nproject(p CXX CUDA)\nfind_package(CUDAToolkit)\n"
    lines += "add_executable(hello hello.cu)\nadd_executable(host host.cpp)\ntarget_link_libraries(host CUDA::cudart)"
    write(two.folder / "B/CMakeLists.txt", lines)
    meson = "executable('hello', 'hello.cu')\nexecutable('host', 'host.cpp', cpp_args: '-I/usr/local/cuda/include')"
    write(two.folder / "B/meson.build", f"project('p', 'cpp', 'cuda')\n{meson}")
    script, folder = f"({configure}) >/dev/null && ../out/host && ../out/hello", two.folder / start
    done = two.hooked("bash", script, cwd=folder) if way == "hook" else two.use_shims().sh(script, cwd=folder)
    assert done.lines[:2] == ["12010 11", B]


@pytest.mark.parametrize("way", ["hook", "exec"])
@pytest.mark.parametrize("installer", ["pip", "uv"])
def test_built_wheels_stay_with_their_toolchain_and_downloads_are_shared(two, tools, installer, way):
    source, index = two.folder / "source", two.folder / "index"
    write(source / "plain/setup.py", "from setuptools import setup\nsetup(name='plain', version='1')")
    two.run(tools / "bin/pip", "wheel", "--no-build-isolation", "-w", index / "plain", source / "plain")
    files = {
        "setup.py": SETUP,
        "hello.cu": HELLO.read_text(),
        "PKG-INFO": "Metadata-Version: 2.1\nName: said\nVersion: 1\n",
    }
    write(index / "said/said-1.tar.gz", replicas.tar_bytes(files, "gz", "said-1/"))
    program = (
        f"{tools}/bin/pip install --trusted-host 127.0.0.1" if installer == "pip" else f"{UV} pip install -p {tools}"
    )
    downloads = []
    with Server(index) as server:
        server.headers = {"Cache-Control": "max-age=3600"}
        command = f"{program} -q --no-build-isolation --index-url {server.url} --target site said"
        for name, expected in (("A", A), ("B", B)):
            script = f"{'cudaenv exec ' * (way == 'exec')}{command} 2>log && python3 site/said.py"
            run = two.sh if way == "exec" else lambda text, **options: two.hooked("bash", text, **options)
            assert run(script, cwd=two.folder / name).lines == [expected]
            downloads.append(len(server.asked_for(".whl")))
    assert downloads[0] == downloads[1] > 0


def test_sccache_never_serves_another_toolchains_object(two):
    program = conda_environment(two, "shell-tools", "sccache", "starship") / "bin/sccache"
    write(two.project / "a.c", "int f(void) { return 1; }")
    two.use_shims().env |= {"SCCACHE_SERVER_UDS": str(two.folder / "socket"), "SCCACHE_IDLE_TIMEOUT": "60"}
    seen = []
    try:
        for pin in ("system", "12.1", "11.2", "12.1"):
            two.run(program, "gcc", "-c", "a.c", "-o", "a.o", cwd=two.pin(pin))
            seen.append(re.search(r"GCC: \(.*\) (\d+)", two.run("readelf", "-p", ".comment", "a.o").stdout).group(1))
        assert re.search(r"Cache hits +1\n", two.run(program, "--show-stats").stdout)
    finally:
        two.run(program, "--stop-server", code=None)
    assert seen == [two.run("/usr/bin/gcc", "-dumpversion").lines[0], "11", "9", "11"]


def test_starship_keeps_pipestatus(two):
    tools = conda_environment(two, "shell-tools", "sccache", "starship")
    write(two.home / ".bashrc", f'eval "$({tools}/bin/starship init bash)"\n')
    two.cudaenv("init", "--install", "bash")
    assert "seen 1 0\n" in typed(
        two, "bash", "cd ../A", "false | true", "echo seen ${STARSHIP_PIPE_STATUS[*]}", TERM="xterm"
    )


def test_numba_compiles_with_the_projects_nvvm(two):
    numba = python_environment(two, "numba", "numba-cuda", "cuda-bindings==12.*")
    system = next(two.root.glob("*/toolkits/13.0*/nvvm/lib64"))
    script = "from numba import cuda; print(cuda.compile_ptx(lambda: None, (), cc=(8, 0))[0])"
    command = ("exec", "--libs", numba / "bin/python", "-c", script)
    assert "release 12.1" in two.cudaenv(*command, cwd=two.folder / "B", env={"LD_LIBRARY_PATH": system}).stdout


def test_a_response_file_of_several_megabytes(two):
    write(two.project / "unused.cpp", "")
    two.run("/usr/bin/g++", "-c", "unused.cpp")
    padding = f" -L/{'x' * 100}" * 25_000
    write(
        two.project / "words",
        f'host.cpp -I/usr/local/cuda/include "-DQ=\\"a b\\""{padding.replace("-L/", "-Wl,-L/")[:70_000]}',
    )
    write(two.project / "objects", f"-lcudart {' '.join(['./' * 50 + 'unused.o'] * 25_000)}")
    assert two.use_shims().sh("g++ @words @objects && ./a.out").lines == ["11080 11"]


@pytest.mark.parametrize("version", ["3.6", "3.11"])
def test_attach(two, version):
    base = SYSTEM_PYTHON if version == "3.11" else conda_environment(two, "python-3.6", "python=3.6") / "bin/python"
    project, python = two.folder / "B", two.folder / "B/.venv/bin/python"
    two.run(base, "-m", "venv", "--without-pip", project / ".venv")
    two.cudaenv("attach", cwd=project)
    kernel = write(two.home / "kernel.py", "import os; os.system('$CUDA_HOME/bin/nvcc --version; nvcc --version')")

    def releases(done):
        assert done.stderr == ""
        return set(re.findall(r"release (\d+\.\d)", done.stdout))

    assert releases(two.run(python, kernel, cwd=two.home)) == {"12.1"}
    assert releases(two.hooked("bash", f"{python} {kernel}")) == {"12.1"}
    assert releases(two.cudaenv("exec", python, kernel)) == {"11.8"}
    two.pin("11.2", project)
    assert releases(two.run(python, kernel)) == {"11.2"}
    hidden = f"mount -t tmpfs none {two.root} && {python} -c 'import os; print(os.getenv(\"CUDA_HOME\"))'"
    gone = two.run(need("unshare"), "-Urm", "sh", "-c", hidden)
    assert (gone.lines, gone.stderr) == (["None"], "")
    two.cudaenv("attach", "--remove", cwd=project)
    assert not list(project.rglob("*.pth"))
