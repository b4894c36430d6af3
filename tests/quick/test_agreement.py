"""Rules that both sh and Python hold, on seeded inputs."""

import random
from pathlib import Path

from support import replicas
from support.machine import REPOSITORY, write

from cudaenv.catalog import architectures
from cudaenv.machine.programs import reaches_a_shim
from cudaenv.machine.torch import active_torch
from cudaenv.selection.select import BUILD_DIRECTORIES, is_build_directory
from cudaenv.toolchain import record
from cudaenv.toolchain.posix.scripts import piece
from cudaenv.toolchain.variables import Changes


def test_dropping_targets(stocked):
    chance = random.Random(1)
    words = ["-gencode", "-arch", "--gpu-code", "arch=compute_90a,code=sm_90a", "-arch=sm_35", "-code=sm_100f", "a.cu"]
    words += ["-gencode=arch=compute_70,code=sm_70", "-ptx", "-O2", "-Dx=-arch", "--gpu-architecture=sm_90a"]
    words += ["-gencode=arch=compute_60,code=sm_70", "-arch=compute_52", "-gencode=arch=compute_35,code=sm_75"]
    for arch in ("6.1;8.6", "8.0;9.0+PTX", "9.0a;10.0+PTX"):
        stocked.pin(f"12.1\narch={arch}")
        for _ in range(30):
            arguments = chance.choices(words, k=chance.randrange(6))
            if "-ptx" not in architectures.split_arguments(arguments)[0]:  # as an option's value it means nothing
                assert stocked.run("nvcc", *arguments).lines[3:] == architectures.retargeted(arguments, arch, "12.1")
    kept = stocked.run("nvcc", "-arch=sm_90a", cwd=stocked.pin("12.1\narch=9.0+PTX")).lines[3:]
    assert kept == ["-gencode=arch=compute_90a,code=sm_90a"]


def test_build_directories(machine):
    chance = random.Random(2)
    names = ["tmp", "tmpab12cd34", "project", "build", "torch_extensions", ".cache", "py311_cu121", "pip-install-a"]
    names += ["sdists-v9", "tmpx.build-temp", "git-v0", "checkouts", "a b"]
    paths = ["/" + "/".join(chance.choices(names, k=chance.randint(1, 4))) for _ in range(2000)]
    script = f'while read -r path; do case $path in {"|".join(BUILD_DIRECTORIES)}) echo "$path" ;; esac; done'
    expected = [path for path in paths if is_build_directory(Path(path))]
    assert machine.sh(script, stdin="\n".join(paths) + "\n").lines == expected
    assert 200 < len(expected) < 1800


def test_finding_torch(machine):
    """The shell may leave the answer to Python, but never gives another."""
    chance, answered = random.Random(3), 0
    for number in range(60):
        home = machine.folder / str(number)
        places = {name: home / name for name in ("project/.venv", "project/venv", "active", "conda", ".local", "extra")}
        for place, (name, root) in enumerate(places.items()):
            if chance.random() < 0.45:
                cuda = chance.choice([f"11.{place}", f"11.{place}", None])
                replicas.torch_environment(root, replicas.torch_version("2.0.0", cuda), conda=name == "conda")
        folders = [f"{places[name]}/bin" for name in chance.sample(["active", "conda"], 2)]
        variables = {"VIRTUAL_ENV": places["active"], "CONDA_PREFIX": places["conda"]}
        variables["PYTHONPATH"] = places["extra"] / "lib/python3.11/site-packages"
        env = {name: value for name, value in variables.items() if chance.random() < 0.4}
        env |= {"HOME": home, "PATH": ":".join(folders)}
        start = write(home / "project/src/a", "").parent
        script = f'_ce_start=.; . {REPOSITORY}/shims/torch.sh; [ -n "$_ce_odd" ] || echo "$_ce_torch"'
        if answer := machine.run("/bin/sh", "-c", script, cwd=start, env=env).stdout.strip():
            torch = active_torch(machine.context(**env), start)
            assert answer == f"{torch.version}@{torch.cuda}", (number, env)
            answered += 1
    assert answered > 10


def test_reading_cc(stocked):
    chance = random.Random(4)
    words = [
        "gcc",
        "g++",
        "ccache",
        "/usr/bin/env",
        "sccache",
        "-m64",
        "clang",
        "/usr/bin/gcc",
        f"{stocked.shims}/cc",
        "",
    ]
    values = [" ".join(chance.choices(words, k=chance.randint(1, 4))) for _ in range(400)]
    script = (
        piece("compiler.sh") + 'while IFS= read -r line; do if _ce_reaches_a_shim "$line"; then echo "$line"; fi; done'
    )
    expected = [value for value in values if reaches_a_shim(stocked.context().settings, value)]
    assert (
        stocked.sh(script, stdin="\n".join(values) + "\n", env={"_ce_shims": stocked.root / "shims"}).lines == expected
    )
    assert len(expected) > 40


def test_undoing_variables(machine):
    chance, names = random.Random(5), ["CUDA_HOME", "CC", "CUDAToolkit_ROOT", "LD_LIBRARY_PATH"]
    values = ["", "/a", "it's \\ $x", "/a:/b", "u", "x y\nz"]
    setters = '_ce_set() { export "$1=$2"; }; _ce_unset() { unset "$@"; }; '
    setters += 'eval "$(_ce_undo; _ce_say_what_is_left; printf %s "$_ce_said")"; env -0'
    for _ in range(40):
        before = {"PATH": "/usr/bin:/bin"} | {name: chance.choice(values) for name in chance.sample(names, 2)}
        changed = record.applied(before, Changes(dict.fromkeys(chance.sample(names, 3), "/ours"), []))
        changed |= {name: chance.choice(["/mine", "/mine:/ours"]) for name in chance.sample(names, chance.randrange(2))}
        shown = machine.sh(piece("record.sh") + setters, env=dict.fromkeys(machine.env) | changed).stdout
        by_sh = dict(item.split("=", 1) for item in shown.split("\0")[:-1] if not item.startswith("PWD="))
        assert by_sh == record.undone(machine.context().settings, changed), changed
