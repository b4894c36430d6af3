"""However a build is entered and however it calls the compilers, it gets one toolchain."""

import random
import re
import shlex
import sys

from support.machine import write

TOOLCHAINS = {"A": ("11.8", "10"), "B": ("12.1", "11"), "C": ("13.0", "14")}  # C has no pin
PROBE = """\
"$1" -I"$2/include" | tr '\\n' ' '
"$3" -c -I"$2/include" | tr '\\n' ' '
echo
"""
BY_TORCH = '"${CUDA_HOME:-$(dirname "$(dirname "$(command -v nvcc)")")}"'
ARGUMENTS = [f"nvcc {BY_TORCH} c++", f'{BY_TORCH}/bin/nvcc {BY_TORCH} "${{CXX:-g++}}"', "nvcc /usr/local/cuda gcc"]


def identify(line):
    """The projects whose nvcc, headers and gcc a probe met."""
    found = {name for name, (cuda, _) in TOOLCHAINS.items() if re.search(rf"(nvcc |toolchains/){cuda}", line)}
    found |= {name for name, (_, gcc) in TOOLCHAINS.items() if re.search(rf"(gcc|[cg]\+\+)[ -]{gcc}\.", line)}
    return found | ({"C"} if "/system/include" in line or "-I/usr/local/cuda" in line else set())


def test_no_mixture(stocked):
    chance, top = random.Random(11), stocked.folder
    stocked.pin("11.8\ngcc=10", top / "A")
    stocked.pin("12.1", top / "B")
    (top / "C").mkdir()
    write(top / "probe", PROBE)
    for name in "AB":
        stocked.run(sys.executable, "-m", "venv", "--without-pip", top / f"env{name}")
        stocked.cudaenv("attach", "--python", top / f"env{name}", cwd=top / name)
    spawn = "import subprocess, sys; subprocess.run(sys.argv[2], shell=True, cwd=sys.argv[1])"
    for _ in range(36):
        start, place = chance.choice("ABC"), chance.choice("ABC")
        probe = f"sh {top}/probe {chance.choice(ARGUMENTS)}"
        write(top / place / "Makefile", f"all:\n\t@{probe.replace('$', '$$')}\n")
        command = chance.choice(
            [f"make -sC {top / place}", shlex.join([sys.executable, "-Sc", spawn, str(top / place), probe])]
        )
        expected, way = place, chance.choice(["shims", "hook", "hook", "exec", "attach"])
        if way in ("exec", "attach"):
            expected = chance.choice("AB")
            by_exec = f"cudaenv exec --cuda '{':gcc='.join(TOOLCHAINS[expected])}' {command}"
            command = (
                by_exec if way == "exec" else shlex.join([f"{top}/env{expected}/bin/python", "-c", spawn, ".", command])
            )
        is_hooked = way == "hook" or (way != "shims" and chance.random() < 0.5)
        script = f". {stocked.root}/shims/hook.bash\n" * is_hooked + command
        done = stocked.run("bash", "-c", script, cwd=top / start, env={"CXX": "/opt/g++" if way == "exec" else None})
        assert (identify(done.stdout), done.stderr) == ({expected}, ""), (start, script, done.stdout)
