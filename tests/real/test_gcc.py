"""Our gcc behaves as a distribution's does, and what it builds loads."""

import re

import pytest
from support.machine import need, write
from support.real import SYSTEM_PYTHON, conda_environment

HOST_LIBRARIES = """#include <zlib.h>
#include <openssl/ssl.h>
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <omp.h>
#include <sstream>
#include <thread>
int main(int count, char **) {
    int threads = 0;
    #pragma omp parallel num_threads(3) reduction(+ : threads)
    threads += 1;
    std::thread([&] { threads += 1; }).join();
    std::stringstream text;
    text << threads << std::filesystem::exists("/") << int(std::exp(double(count)));
    printf("%s %d", text.str().c_str(), zlibVersion() && TLS_method());
}
"""
# Each of these needs a symbol that libstdc++ gained with gcc 9 or 11.
MODERN_MODULE = """#include <Python.h>
#include <filesystem>
#include <iostream>
#include <sstream>
#include <vector>
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, "m", nullptr, -1};
PyMODINIT_FUNC PyInit_m() {
    std::vector<std::string> words(2, std::filesystem::path("/a/b").filename());
    std::stringstream text;
    try { std::rethrow_exception(std::make_exception_ptr(std::runtime_error("c"))); }
    catch (const std::exception &error) { text << words[1] << error.what() << 1.5; }
    std::cout << text.str() << std::endl;
    return PyModule_Create(&definition);
}
"""
# uv's Pythons come from no package registry. This is how they differ to a compiler.
UV_SETTINGS = {
    "CC": "cc -pthread",
    "CXX": "c++ -pthread",
    "CFLAGS": "-fno-strict-overflow -Wsign-compare -Wunreachable-code -DNDEBUG -g -O3 -Wall -fPIC",
    "LDSHARED": "cc -pthread -shared -Wl,--exclude-libs,ALL -LModules/_hacl",
    "LDCXXSHARED": "c++ -pthread -shared -Wl,--exclude-libs,ALL -LModules/_hacl",
}
CUBLAS = (
    "#include <cublas_v2.h>\n#include <cusolverDn.h>\n#include <stdio.h>\nint main() { int v; "
    'cusolverGetProperty(MAJOR_VERSION, &v); cublasGetProperty(MAJOR_VERSION, &v); printf("%d", v); }'
)


@pytest.fixture
def pinned(real):
    real.pin("12.1")
    return real.use_shims()


def dynamic_section(machine, path):
    return machine.run("readelf", "-d", path).stdout


@pytest.mark.parametrize(
    "command", ["g++ -fopenmp -pthread -ffast-math a.cpp", "nvcc -x cu -Xcompiler -fopenmp,-ffast-math a.cpp"]
)
@pytest.mark.parametrize("pin", ["11.2", "12.1"])
def test_the_hosts_libraries_openmp_threads_and_filesystem(pinned, pin, command):
    write(pinned.project / "a.cpp", HOST_LIBRARIES)
    assert pinned.sh(f"{command} -O2 -std=c++17 -lz -lssl -lpthread && ./a.out", cwd=pinned.pin(pin)).stdout == "412 1"
    assert "PATH" not in dynamic_section(pinned, "a.out")


def test_nvcc_reads_old_glibc_headers_and_plain_gcc_the_hosts(pinned):
    write(pinned.project / "a.cu", '#include <stdio.h>\nint main() { printf("2.%d", __GLIBC_MINOR__); }')
    assert pinned.sh("nvcc a.cu && ./a.out").stdout == "2.17"
    assert pinned.sh("gcc -x c a.cu && ./a.out").stdout == pinned.run("getconf", "GNU_LIBC_VERSION").stdout.split()[1]


def test_queries_and_headers_are_not_turned_into_links(pinned):
    write(pinned.project / "a.h", "int f();")
    pinned.sh(
        "g++ -v; g++ -dumpfullversion; g++ -x c++-header a.h -o a.gch; echo | cpp; gcc -fopenmp -print-prog-name=ld"
    )
    assert (pinned.project / "a.gch").exists()


@pytest.mark.parametrize("python", ["Debian's", "Debian's, with uv's settings", "conda's, with gcc 9's libstdc++"])
def test_a_module_imports_with_the_libstdcxx_that_its_python_loads(pinned, python):
    program = need(SYSTEM_PYTHON)
    if python.startswith("conda"):
        program = conda_environment(pinned, "old-conda", "python=3.8", "setuptools", "libstdcxx-ng=9") / "bin/python"
    write(pinned.project / "m.cpp", MODERN_MODULE)
    extension = "Extension('m', ['m.cpp'], extra_compile_args=['-std=c++17'])"
    settings = f"import sysconfig\nsysconfig.get_config_vars().update({UV_SETTINGS})\n" * ("uv" in python)
    script = f"{settings}from setuptools import *\nsetup(name='m', ext_modules=[{extension}])"
    write(pinned.project / "setup.py", script)
    log = pinned.run(program, "setup.py", "build_ext", "--inplace").stdout
    assert ("--exclude-libs" in log) == ("uv" in python)
    assert pinned.run(program, "-c", "import m").lines == ["bc1.5"]
    module = next(pinned.project.glob("m.*.so"))
    assert "GCC: (conda-forge gcc 11" in pinned.run("readelf", "-p", ".comment", module).stdout
    assert max(map(int, re.findall(r"GLIBCXX_3\.4\.(\d+)", pinned.run("readelf", "-V", module).stdout))) <= 25
    assert str(pinned.root) not in dynamic_section(pinned, module)


def test_a_program_links_to_a_library_built_by_the_newer_system_gcc(pinned):
    library = (
        "#include <condition_variable>\n"
        "void f(std::condition_variable *c, std::unique_lock<std::mutex> *l) { if (c) c->wait(*l); }"
    )
    write(pinned.project / "f.cpp", library)
    write(pinned.project / "a.cpp", library.partition(" { if")[0] + "; int main() { f(0, 0); }")
    pinned.sh("/usr/bin/g++ -shared -fPIC f.cpp -o libf.so; g++ a.cpp -L. -lf -Wl,-rpath,. && ./a.out")
    assert "libstdc++.so.6" in dynamic_section(pinned, "a.out")


@pytest.mark.parametrize("command", ["nvcc -x cu", "g++ -I/usr/local/cuda/include -L/usr/local/cuda/lib64"])
@pytest.mark.parametrize("pin", ["11.8", "12.1"])
def test_toolkit_libraries_are_found_at_run_time_and_stubs_never(pinned, pin, command):
    write(pinned.project / "a.cpp", CUBLAS)
    assert pinned.sh(f"{command} a.cpp -lcublas -lcusolver && ./a.out", cwd=pinned.pin(pin)).stdout == pin[:2]
    write(pinned.project / "b.cpp", "#include <cuda.h>\nint main() { return cuInit(0); }")
    pinned.sh(f"{command} b.cpp -lcuda -lcudart")
    assert "libcuda.so.1" in dynamic_section(pinned, "a.out")
    assert "stubs" not in pinned.run("ldd", "a.out").stdout


@pytest.mark.parametrize("form", ["ccache {}", "PATH=/usr/lib/ccache:$PATH {}"])
@pytest.mark.parametrize("compiler", ["gcc -x c", "nvcc"])
def test_ccache_never_serves_another_toolchains_object(real, compiler, form):
    need("ccache")
    if compiler == "nvcc" and "PATH" in form:
        (real.folder / "masquerade").mkdir()
        (real.folder / "masquerade/nvcc").symlink_to(need("ccache"))
        form = form.replace("/usr/lib/ccache", str(real.folder / "masquerade"))
    write(real.project / "a.cu", "int f(void) { return 1; }")
    seen = []
    for pin in ("system", "11.2", "12.1", "11.2"):
        real.use_shims().sh(f"{form.format(compiler)} -c a.cu -o a.o", cwd=real.pin(pin))
        seen.append(re.search(r"GCC: \(.*\) (\d+)", real.run("readelf", "-p", ".comment", "a.o").stdout).group(1))
    assert seen == [real.run("/usr/bin/gcc", "-dumpversion").lines[0], "9", "11", "9"]
    assert re.search(r"preprocessed_cache_hit\t[1-9]", real.run("ccache", "--print-stats").stdout)
