"""What lies in the project: other CUDAs' build output, and paths and GPU targets that scripts hard-code."""

import mmap
import os
import re
import time
from collections.abc import Iterator
from pathlib import Path

from cudaenv.base.files import read_text
from cudaenv.base.reporter import Reporter
from cudaenv.base.versions import major, minor
from cudaenv.catalog import facts, targets
from cudaenv.diagnose.doctor.finding import Finding, Situation
from cudaenv.project.selection import find_pin

_SKIPPED = {".git", "node_modules", "site-packages", "__pycache__", "conda-meta"}
_BINARIES = (".o", ".obj", ".so", ".a", ".pyd")
_SCRIPTS = re.compile(r"(setup|build)\w*\.py|.*\.(sh|mk|cmake)|(GNU)?[Mm]akefile.*|CMakeLists\.txt")
_SECONDS = 1.5  # a project may hold a data set of a million files
_SHOWN = 8
# What nvcc leaves in its output: a note or PTX with the release, and the name of the runtime that was linked.
_RELEASE_MARK = re.compile(rb"(?:Cuda compilation tools, release |libcudart\.so\.)(\d+(?:\.\d+)?)")
_ELF_OF_GPU = re.compile(rb"\x7fELF\x02\x01\x01\x33\x07.{9}\xbe\x00(.)\0\0\0", re.S)  # e_version is the release


def check(situation: Situation) -> Iterator[Finding]:
    pin = find_pin(situation.directory)
    root = pin.parent if pin else situation.directory
    wanted = (situation.torch and situation.torch.cuda) or situation.cuda
    stale: dict[str, list[str]] = {}
    for path in walk(root):
        name = str(path.relative_to(root))
        try:
            built_by = _built_by(path) if wanted else None
            if built_by and wanted and not _same_release(built_by, wanted):
                stale.setdefault(built_by, []).append(name)
            elif _SCRIPTS.fullmatch(path.name) and not _is_generated(path) and path.stat().st_size < 2**20:
                yield from _script(situation, name, read_text(path))
        except (OSError, ValueError):
            continue
    for release, names in stale.items():
        listed = ", ".join(names[:_SHOWN]) + (f" and {len(names) - _SHOWN} more" if len(names) > _SHOWN else "")
        message = f"built by CUDA {release}, not {minor(str(wanted))}: {listed}"
        mild = major(release) == major(str(wanted))
        yield Finding("stale-cuda-build", "warning" if mild else "error", message, "delete these and build again")


def warn_of_old_builds(reporter: Reporter, root: Path) -> None:
    """make, ninja and setuptools judge by dates, and CMake keeps the compiler that it first found."""
    found = next(
        (path for path in walk(root, 0.2) if path.suffix in (".o", ".obj") or path.name == "CMakeCache.txt"), None
    )
    if found:
        reporter.warn(
            f"{found.relative_to(root)} is from an earlier build, which will not notice that the version has changed; "
            "delete the build's output before you build again"
        )


def walk(root: Path, seconds: float = _SECONDS) -> Iterator[Path]:
    """Breadth first, without Python environments, and for a limited time."""
    deadline, folders = time.monotonic() + seconds, [str(root)]
    for folder in folders:
        try:
            with os.scandir(folder) as listing:
                entries = sorted((entry for entry, _ in zip(listing, range(5000), strict=False)), key=lambda e: e.name)
        except OSError:
            continue
        if folder != str(root) and {"pyvenv.cfg", "conda-meta", "toolkits"} & {entry.name for entry in entries}:
            continue
        for entry in entries:
            if time.monotonic() > deadline:
                return
            if entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED and not entry.name.startswith("."):
                folders.append(entry.path)
            elif entry.is_file(follow_symlinks=False):
                yield Path(entry.path)


def _built_by(path: Path) -> str | None:
    if path.name == "CMakeCUDACompiler.cmake":
        found = re.search(r'CMAKE_CUDA_COMPILER_VERSION "(\d+\.\d+)', read_text(path))
        return found and found.group(1)
    if path.name == "CMakeCache.txt":
        pattern = r"(?m)^(?:CUDA_VERSION:STRING=|CMAKE_CUDA_COMPILER:\w+=.*(?:cuda-|toolchains/|/v))(\d+\.\d+)"
        found = re.search(pattern, read_text(path))
        return found and found.group(1)
    if path.suffix not in _BINARIES or not 0 < path.stat().st_size < 2**29:
        return None
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        if cubin := _ELF_OF_GPU.search(data):
            return targets.dotted(cubin.group(1)[0])
        starts = [start for word in (b"Cuda compilation tools", b"libcudart.so.") if (start := data.find(word)) >= 0]
        mark = _RELEASE_MARK.match(data[starts[0] : starts[0] + 64]) if starts else None
        # From 11.0 the runtime's name tells only the major version.
        return mark and ("11" if mark.group().endswith(b".so.11.0") else mark.group(1).decode())


def _same_release(built_by: str, wanted: str) -> bool:
    return built_by in (major(wanted), minor(wanted))


def _is_generated(path: Path) -> bool:
    return "CMakeFiles" in path.parts or path.with_name("CMakeCache.txt").exists()


def _script(situation: Situation, name: str, text: str) -> Iterator[Finding]:
    asked: dict[tuple[int, bool], int] = {}
    for number, line in enumerate(text.splitlines(), 1):
        if line.lstrip().startswith("#"):
            continue
        # -I and -L flags are redirected. A path that is run, assigned or tested is not.
        fixed = re.search(r"""(?<!-I)(?<!-L)/usr/local/cuda[\w.-]*(?:/+bin\S*|/*(?=["'\s)]|$))""", line)
        if fixed and not re.search(r"\?=|:-|environ|getenv|ENV\b", line):
            fix = "use $CUDA_HOME there, or plain `nvcc`"
            yield Finding(
                "hardcoded-cuda-path", "warning", f"{name}:{number} names {fixed.group()}, whatever is selected", fix
            )
        for kind, sm in re.findall(r"""(?:code=|arch[= ]|,)[\\"'\[]*(sm|compute)_(\d{2,3})(?!,code)\b""", line):
            asked.setdefault((int(sm), kind == "compute" or "code=" not in line), number)
    if asked and situation.cuda and not (situation.toolchain and situation.toolchain.arch):
        yield from _targets(situation, situation.cuda, name, asked)


def _targets(situation: Situation, cuda: str, name: str, asked: dict[tuple[int, bool], int]) -> Iterator[Finding]:
    row, gpus = facts.cuda(cuda), sorted({gpu.sm for gpu in situation.hardware.gpus})
    default = targets.default(cuda, gpus, None)
    arch = default.arch if default else ";".join(map(targets.dotted, gpus))
    fix = f"add the line arch={arch} to .cuda-version, which replaces these"
    for sm, number in {sm: number for (sm, _), number in reversed(asked.items()) if sm not in row.sm}.items():
        kind = "arch-too-old-for-nvcc" if sm < min(row.sm) else "arch-too-new-for-nvcc"
        yield Finding(kind, "warning", f"{name}:{number} asks for sm_{sm}, which nvcc {minor(cuda)} rejects", fix)
    for gpu in gpus:
        if not any(targets.runs_on(sm, with_ptx, gpu) for sm, with_ptx in asked):
            message = f"{name}:{min(asked.values())} builds for no target that compute {targets.dotted(gpu)} can run"
            yield Finding("no-kernel-image", "warning", message, fix)
