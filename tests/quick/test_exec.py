import signal
import subprocess
import sys

from support import replicas
from support.machine import write


def test_exec_installs_what_is_missing_and_holds_for_every_child(machine):
    other = machine.pin("11.8", machine.folder / "other")
    script = (
        f"cd {other}; nvcc | head -1; {machine.shims}/nvcc | head -1; c++ | head -1; $CC | head -1; "
        f"echo ${{LD_LIBRARY_PATH-unset}}"
    )
    done = machine.cudaenv("exec", "--cuda", "12.1", "sh", "-c", script, env={"CC": "/opt/clang", "CUDA_HOME": "/opt"})
    assert done.lines == ["nvcc 12.1.105", "nvcc 12.1.105", "g++ 11.4.0", "gcc 11.4.0", "unset"]


def test_exec_and_bare_install_follow_torch_when_nothing_is_selected(machine):
    assert machine.cudaenv("exec", "nvcc").lines == ["nvcc 13.0.88"]
    assert "found no torch" in machine.cudaenv("install", code=1).stderr
    write(machine.project / "requirements.txt", "torch==2.0.1+cu118")
    assert machine.cudaenv("install").stdout.startswith("CUDA 11.8.0 is installed")
    replicas.torch_environment(machine.project / "venv", "2.3.1")
    assert machine.cudaenv("exec", "nvcc").lines[0] == "nvcc 12.1.105"
    write(machine.bin / "pip", "#!/bin/sh\n", executable=True)
    assert "--no-build-isolation" in machine.cudaenv("exec", "pip", "install", ".").stderr
    assert not (machine.project / ".cuda-version").exists()


def test_an_inner_choice_replaces_an_outer_one(stocked):
    inner = "cudaenv exec --cuda system sh -c 'nvcc | head -1; echo ${CUDA_HOME-unset}'"
    assert stocked.cudaenv("exec", "--cuda", "11.8", "sh", "-c", inner).lines == ["nvcc 13.0.88", "unset"]
    assert stocked.hooked("bash", inner, cwd=stocked.pin("11.8")).lines == ["nvcc 13.0.88", "unset"]


def test_codes_and_signals_pass_through(stocked):
    stocked.pin("11.8")
    assert stocked.cudaenv("exec", "sh", "-c", "exit 7", code=7).stderr.count("cudaenv explain") == 1
    stocked.cudaenv("exec", "sh", "-c", "kill -SEGV $$", code=-signal.SIGSEGV)
    stocked.cudaenv("exec", "no-such-program", code=127)
    assert stocked.cudaenv("exec", "echo", "--cuda", "--help").lines == ["--cuda --help"]
    command = [
        sys.executable,
        "-m",
        "cudaenv",
        "exec",
        "sh",
        "-c",
        "trap 'exit 9' TERM; echo up; while :; do sleep 0.05; done",
    ]
    with subprocess.Popen(command, env=stocked.env, cwd=stocked.project, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        process.terminate()
        assert process.wait(10) == 9


def test_gpu_targets(stocked):
    def arch_list(**env):
        return stocked.cudaenv("exec", "sh", "-c", "echo ${TORCH_CUDA_ARCH_LIST-unset}", env=env)

    stocked.pin("11.8")
    replicas.give_gpu(stocked, "", "")
    assert arch_list().lines == ["7.0;8.0+PTX"]
    replicas.give_gpu(stocked, "NVIDIA H100", "9.0")
    assert arch_list().lines == ["unset"]
    replicas.give_gpu(stocked, "NVIDIA GeForce RTX 5090", "12.0")
    first, second = arch_list(), arch_list()
    assert (first.lines, second.lines, second.stderr) == (["9.0+PTX"], ["9.0+PTX"], "")
    assert "newer than CUDA 11.8 knows" in first.stderr
    assert arch_list(TORCH_CUDA_ARCH_LIST="8.0").lines == ["8.0"]
