"""What is paid again and again: shims, the hook and the quick commands. Every compiler is /bin/true."""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.measure import Command, duration, medians, row
from cudaenv.base.files import write_atomically as write
from cudaenv.store.entries import MANIFEST, write_document

TRUE = "/bin/true"
CUDAENV = str(Path(sys.executable).with_name("cudaenv"))
TORCH_VERSION = """from typing import Optional

__all__ = ['__version__', 'debug', 'cuda', 'git_version', 'hip']
__version__ = '2.3.1+cu121'
debug = False
cuda: Optional[str] = '12.1'
"""
SHIM_TARGETS = {"pyenv": 1 / 30, "mise": 1 / 10, "rustup": 1 / 4}


def run(scratch: Path) -> None:
    system = _programs(scratch / "system", "nvcc", "gcc")
    base = {"HOME": str(scratch), "PATH": f"{system}:/usr/bin:/bin"}
    roots = {count: _root(scratch / f"root{count}", count, base) for count in (5, 50)}
    peers = _peers(scratch, base)
    _shims(scratch, base, roots, peers)
    _hook(scratch, roots[5], peers)
    _commands(_project(scratch / "exact", "12.1.1"), roots[5])
    _attach(scratch, roots[5])


def _programs(folder: Path, *names: str) -> Path:
    (folder / "bin").mkdir(parents=True)
    for name in names:
        shutil.copy(TRUE, folder / "bin" / name)
    return folder / "bin"


def _project(folder: Path, pin: str | None) -> Path:
    folder.mkdir(parents=True, exist_ok=True)
    if pin:
        write(folder / ".cuda-version", f"{pin}\n")
    return folder


def _root(root: Path, count: int, base: dict[str, str]) -> dict[str, str]:
    store = root / "linux-x86_64"
    for version in ["12.1.1", "11.8.0", *(f"12.4.{number}" for number in range(count - 2))]:
        write_document(_programs(store / "toolkits" / version, "nvcc").with_name(MANIFEST), {"version": version})
    programs = dict.fromkeys(("gcc", "g++", "cpp"), "bin/gcc")
    manifest = {"version": "11.4.0", "programs": programs, "sysroot": "sysroot", "binutils": "bin", "portable": "lib"}
    write_document(_programs(store / "compilers/gcc-11.4.0", "gcc").with_name(MANIFEST), manifest)
    environment = base | {"CUDAENV_ROOT": str(root), "PATH": f"{root}/shims/bin:{base['PATH']}"}
    Command([CUDAENV, "rehash"], root, environment).once()
    return environment


def _peers(scratch: Path, base: dict[str, str]) -> dict[str, Command]:
    """Each peer's shim, in a directory that pins its version."""
    folder, found = _project(scratch / "peer", None), {}
    if pyenv := shutil.which("pyenv"):
        environment = base | {"PYENV_ROOT": str(scratch / "pyenv")}
        _programs(scratch / "pyenv/versions/1.0", "tool")
        write(folder / ".python-version", "1.0\n")
        Command([pyenv, "rehash"], folder, environment).once()
        found["pyenv"] = Command([scratch / "pyenv/shims/tool"], folder, environment)
    if mise := shutil.which("mise"):
        environment = base | {"MISE_OFFLINE": "1", "PATH": f"{os.path.dirname(mise)}:{base['PATH']}"}
        for version, project in (("1.0", folder), ("2.0", _project(scratch / "peer2", None))):
            write(project / ".tool-versions", f"node {version}\n")
            tool = _programs(scratch / f"node{version}", "node").parent
            Command([mise, "link", f"node@{version}", tool], scratch, environment).once()
        Command([mise, "reshim"], folder, environment).once()
        found["mise"] = Command([scratch / ".local/share/mise/shims/node"], folder, environment)
    if rustup := shutil.which("rustup"):
        toolchain = _programs(scratch / "rust", "rustc").parent
        (toolchain / "lib").mkdir()
        write(folder / "rust-toolchain", "local\n")
        Command([rustup, "toolchain", "link", "local", toolchain], scratch, base).once()
        (scratch / "rustc").symlink_to(rustup)
        found["rustup"] = Command([scratch / "rustc"], folder, base)
    return found


def _shims(scratch: Path, base: dict[str, str], roots: dict[int, dict[str, str]], peers: dict[str, Command]) -> None:
    def shim(tool: str, folder: Path, arguments: list[str], count: int = 5, **more: str) -> Command:
        return Command([f"{roots[count]['CUDAENV_ROOT']}/shims/bin/{tool}", *arguments], folder, roots[count] | more)

    exact, usual = _project(scratch / "exact", "12.1.1"), ["-c", "a.c", "-o", "a.o"]
    write(scratch / "venv0/lib/python3.11/site-packages/torch/version.py", TORCH_VERSION)
    write(scratch / "venv0/pyvenv.cfg", "")
    pip = _project(scratch / "pip-install-x/package", None)
    places = {
        "exact pin": exact,
        "prefix pin": _project(scratch / "prefix", "12"),
        "no pin": _project(scratch / "none", None),
    }
    commands = {
        f"{tool} shim, {name}": shim(tool, folder, usual) for name, folder in places.items() for tool in ("nvcc", "gcc")
    }
    for tool in ("nvcc", "gcc"):
        commands[f"{tool} shim, `torch`"] = shim(
            tool, _project(scratch / "torch", "torch"), usual, VIRTUAL_ENV=f"{scratch}/venv0"
        )
        # The parent stays in the project, as pip does.
        commands[f"{tool} shim, in pip's directory"] = Command(
            ["/usr/bin/env", "-C", pip, *shim(tool, pip, usual).words], exact, roots[5]
        )
    grown = {"50 toolkits": shim("nvcc", exact, usual, 50)}
    grown |= {
        f"{depth} directories deep": shim("nvcc", _project(exact.joinpath(*"d" * depth), None), usual)
        for depth in (3, 30)
    }
    direct = {"direct": Command([TRUE], exact, base), "env": Command(["/usr/bin/env", "-C", pip, TRUE], exact, base)}
    for count in (500, 5000):
        arguments = [*usual, "-I/usr/local/cuda/include", *(f"-I/some/folder/{number}" for number in range(count))]
        grown[f"{count} arguments, one redirected"] = shim("nvcc", exact, arguments)
        direct[str(count)] = Command([TRUE, *arguments], exact, base)
    times = medians(commands | direct | grown | peers, 100)
    against = {name: (times[name] - times["direct"], SHIM_TARGETS[name]) for name in peers}
    for name in commands:
        row(name, times[name] - times["env" if "pip" in name else "direct"], against)
    usual_cost = times["nvcc shim, exact pin"] - times["direct"]
    cost = {name: times[name] - times[name.split()[0] if "arguments" in name else "direct"] for name in grown}
    row("nvcc shim, 50 toolkits", cost["50 toolkits"], {"with 5": (usual_cost, 1.1)})
    for small, large in (("3 directories deep", "30 directories deep"), tuple(list(grown)[-2:])):
        row(f"nvcc shim, {large}", cost[large], {f"with {small.split()[0]}": (cost[small], 10)})


def _hook(scratch: Path, environment: dict[str, str], peers: dict[str, Command]) -> None:
    moves = 20
    ours = Command([CUDAENV, "init"], scratch, environment | {"SHELL": "bash"}).output().splitlines()[0]
    setups = {"bare": (":", "exact", "old", environment), "ours": (ours, "exact", "old", environment)}
    _project(scratch / "old", "11.8")
    if "mise" in peers:
        setups["mise"] = ('eval "$(mise activate bash)"', "peer", "peer2", dict(peers["mise"].environment))
    commands = {}
    for name, (line, first, second, variables) in setups.items():
        walk = f"cd ../{second}; cd ../{first}; " * (moves // 2)
        for kind, script in (("start", f"{line}\n:"), ("cd", f"{line}\n{walk}:")):
            commands[f"{name} {kind}"] = Command(["/bin/bash", "-c", script], scratch / first, variables)
    times = medians(commands, 20)
    start = {name: times[f"{name} start"] - times["bare start"] for name in setups}
    move = {name: (times[f"{name} cd"] - times[f"{name} start"]) / moves for name in setups}
    for work, cost in (("bash start-up in a pinned project", start), ("`cd` between pinned projects", move)):
        row(work, cost["ours"], {"mise": (cost["mise"], 1 / 4)} if "mise" in cost else {})


def _commands(project: Path, environment: dict[str, str]) -> None:
    lines = ("version", "which nvcc", "prefix", "--help", "complete local =")
    commands = {line: Command([CUDAENV, *line.split()], project, environment) for line in lines}
    times = medians(commands | {"click": Command([sys.executable, "-c", "import click"], project, environment)}, 40)
    for line in lines:
        row(f"`{line}`", times[line], {"`import click`": (times["click"], 1.3)})


def _attach(scratch: Path, environment: dict[str, str]) -> None:
    starts = {}
    for name in ("plain", "attached", "compat"):
        Command([sys.executable, "-m", "venv", "--without-pip", scratch / name], scratch, environment).once()
        starts[name] = Command([scratch / name / "bin/python", "-c", ""], scratch, environment)
    Command([CUDAENV, "attach", "--python", scratch / "attached"], scratch / "exact", environment).once()
    with_compat = _project(scratch / "old-code", "12.1.1\ncompat=on")
    Command([CUDAENV, "attach", "--python", scratch / "compat"], with_compat, environment).once()
    times = medians(starts, 100)
    print(f"| what `attach` adds to Python's start | {duration(times['attached'] - times['plain'])} | | | 5 ms |")
    print(f"| the same with `compat=on` | {duration(times['compat'] - times['plain'])} | | | 5 ms |")
