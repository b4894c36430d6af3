"""A shim changes nothing that it is not meant to."""

import random
import re
import signal

import pytest
from support.machine import need, write

AWKWARD = ["", " ", "a b", "*", "$HOME", "it's", '"', "\\", "-I/usr/local/cudax", "two\nlines", "中文"]


@pytest.fixture(params=["dash", "bash", "busybox"])
def shell(request):
    return [need(request.param), *(["sh"] if request.param == "busybox" else [])]


@pytest.mark.parametrize("pin", [None, "11.8"])
def test_arguments_input_and_exit_arrive_unchanged(stocked, shell, pin):
    if pin:
        stocked.pin(pin)
    (stocked.folder / "link").symlink_to(stocked.shims)
    hostile = {"IFS": "/1", "CDPATH": "/", "PATH": f"{stocked.folder}/link::{stocked.shims}:{stocked.env['PATH']}"}

    def nvcc(*arguments, **options):
        return stocked.run(*shell, "-euf", stocked.shims / "nvcc", *arguments, env=hostile, **options)

    # The first argument makes the shim rebuild the list.
    shown = nvcc(f"-I{stocked.root}/shims/include", *AWKWARD).stdout
    assert shown.endswith("/include\n" + "".join(f"{word}\n" for word in AWKWARD))
    assert nvcc("--run", "cat", stdin="from the caller").stdout == "from the caller"
    nvcc("--run", "sh", "-c", "exit 42", code=42)
    nvcc("--run", "sh", "-c", "kill -TERM $$", code=-signal.SIGTERM)


def test_a_shim_never_calls_itself(stocked):
    looping = stocked.folder / "wrappers"
    write(looping / "gcc", f'#!/bin/sh\nexec {stocked.shims}/gcc "$@"\n', executable=True)
    (looping / "g++").symlink_to(stocked.shims / "g++")
    path = {"PATH": f"{stocked.shims}:{looping}:{stocked.env['PATH']}"}
    assert stocked.run("gcc", env=path, timeout=10).lines == ["system-gcc 14.2.0"]
    assert stocked.run("g++", env=path, timeout=10).lines == ["system-g++ 14.2.0"]
    assert "no cc on PATH" in stocked.run("cc", env={"PATH": f"{stocked.shims}:{stocked.shims}"}, code=127).stderr


def test_every_name_of_the_compiler(stocked):
    names = ["cc", "c++", "cpp", "x86_64-linux-gnu-gcc", "x86_64-conda-linux-gnu-c++", "ptxas"]
    stocked.pin("11.8")
    ours = ["gcc 11.4.0", "g++ 11.4.0", "cpp 11.4.0", "gcc 11.4.0", "g++ 11.4.0", "ptxas 11.8.89"]
    assert [stocked.run(name).lines[0] for name in names] == ours
    assert stocked.run("x86_64-redhat-linux-gcc", cwd=stocked.home).lines == ["system-gcc 14.2.0"]


def test_paths_into_other_toolkits_are_redirected(stocked):
    home = stocked.cudaenv("prefix", cwd=stocked.pin("11.8")).lines[0]
    moved = {
        "-I/usr/local/cuda/include": f"-I{home}/include",
        "/usr/local/cuda-10.0//include/": f"{home}/include/",
        "-L/usr/local/cuda/targets/x86_64-linux/lib": f"-L{home}/lib64",
        f"-isystem={stocked.root}/shims/include": f"-isystem={home}/include",
        "-Wl,--no-as-needed,/usr/local/cuda/lib64/libcudart.so": f"-Wl,--no-as-needed,{home}/lib64/libcudart.so",
        "-Wl,-rpath,/usr/local/cuda/lib64": "-Wl,-rpath,/usr/local/cuda/lib64",
        "-I/usr/local/cuda/samples/common/inc": "-I/usr/local/cuda/samples/common/inc",
        "-DWHERE=/usr/local/cuda/lib64": "-DWHERE=/usr/local/cuda/lib64",
        "-I/mnt/usr/local/cuda/include": "-I/mnt/usr/local/cuda/include",
    }
    for tool in ("nvcc", "g++"):
        assert "\n".join(moved.values()) in stocked.run(tool, "-c", *moved).stdout
    many = [f"-DX{number}" for number in range(1234)]
    assert stocked.run("nvcc", *many, "-I/usr/local/cuda/include").lines[3:] == [*many, f"-I{home}/include"]
    unselected = stocked.run("g++", "-I/usr/local/cuda/include", f"-L{stocked.root}/shims/lib64", cwd=stocked.home)
    assert unselected.lines[1:] == ["-I/usr/local/cuda/include", f"-L{stocked.folder}/system/lib"]


def test_paths_in_response_files_are_redirected(stocked):
    home = stocked.cudaenv("prefix", cwd=stocked.pin("11.8")).lines[0]
    write(stocked.project / "plain", "-I/opt/include")
    write(stocked.project / "paths", f'-I"{stocked.root}/shims/include"\r\n "a b"')
    expanded = [f"-I{home}/include", "a b"]
    assert "\n".join(["@plain", *expanded, "@absent"]) in stocked.run("gcc", "-c", "@plain", "@paths", "@absent").stdout
    shown = stocked.run("nvcc", "--options-file", "paths", "-optf", "plain", "-optf=paths", "-optf").lines[3:]
    assert shown == [*expanded, "-optf", "plain", *expanded, "-optf"]
    unselected = stocked.run("gcc", f"@{stocked.project}/paths", cwd=stocked.home).lines[1:]
    assert unselected == [f"-I{stocked.folder}/system/include", "a b"]
    write(stocked.project / "libraries", "a.o -lcublas")
    assert f"-rpath\n-Xlinker\n{stocked.store}/toolkits/11.8.0/lib64\n" in stocked.run("g++", "@libraries").stdout
    stocked.cudaenv("global", "11.8")
    chosen = stocked.run("gcc", "-c", f"@{stocked.project}/paths", cwd=stocked.home).lines
    assert chosen == ["system-gcc 14.2.0", "-c", *expanded]


def test_a_response_file_gives_the_words_that_gcc_would_read(stocked):
    chance = random.Random(7)
    words = AWKWARD + ["".join(chance.choices("a '\"\\$`;&*é\t", k=chance.randrange(9))) for _ in range(150)]
    spellings = [
        lambda word: "'" + re.sub(r"['\\]", r"\\\g<0>", word) + "'",
        lambda word: '"' + re.sub(r'["\\]', r"\\\g<0>", word) + '"',
        lambda word: re.sub(r"\W", r"\\\g<0>", word) or '""',
    ]
    text = " ".join(chance.choice(spellings)(word) for word in ["-I/usr/local/cuda/include", *words])
    write(stocked.pin("11.8") / "words", text)
    assert "/include\n" + "\n".join(words) + "\n" in stocked.run("gcc", "-c", "@words").stdout


def test_a_compiler_that_passes_the_shims_by_cannot_mix_two_toolkits(stocked):
    include, foreign = f"-I{stocked.root}/shims/include", {"CXX": "/opt/other/g++"}
    assert (stocked.root / "shims/include/cuda_runtime.h").samefile(stocked.folder / "system/include/cuda_runtime.h")
    stocked.run("nvcc", include, env=foreign)
    stocked.pin("11.8")
    assert "cudaenv exec" in stocked.run("nvcc", include, env=foreign, code=1).stderr
    stocked.run("nvcc", include, env={"CXX": "ccache g++ -m64"})


def test_nvcc_is_paired_by_ccbin_once(stocked):
    home = stocked.cudaenv("prefix", cwd=stocked.pin("11.8")).lines[0]
    assert stocked.run("nvcc", "a.cu").lines[1:] == ["-ccbin", f"{home}/gcc/bin", "a.cu"]
    assert stocked.run("nvcc", "-ccbin=gcc", "a.cu").lines[1:] == ["-ccbin=gcc", "a.cu"]
    assert stocked.run(f"{home}/bin/nvcc", "--run", "gcc", cwd=stocked.home).lines[0] == "gcc 11.4.0"


def test_arch_replaces_hard_coded_targets_and_nothing_else_does(stocked):
    old = [
        "-gencode",
        "arch=compute_30,code=sm_30",
        "-arch=sm_35",
        "--generate-code=arch=compute_20,code=sm_20",
        "a.cu",
    ]
    assert stocked.run("nvcc", *old, cwd=stocked.pin("11.8")).lines[3:] == old
    stocked.pin("11.8\narch=8.6+PTX")
    new = ["-gencode=arch=compute_86,code=sm_86", "-gencode=arch=compute_86,code=compute_86"]
    assert stocked.run("nvcc", *old).lines[3:] == [*new, "a.cu"]
    assert stocked.run("nvcc", "-ptx", *old).lines[3:] == [new[0], "-ptx", "a.cu"]
    variables = stocked.cudaenv("env", "--json", env={"TORCH_CUDA_ARCH_LIST": "3.5"}).json
    assert (variables["TORCH_CUDA_ARCH_LIST"], variables["CUDAARCHS"]) == ("8.6+PTX", "86")
