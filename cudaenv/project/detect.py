"""Which CUDA a project needs: by its installed torch, and failing that by its files."""

import os
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children
from cudaenv.base.host import OS
from cudaenv.base.versions import minor, numbers
from cudaenv.machine import pythons
from cudaenv.machine.torch import InstalledTorch, first_torch, no_cuda
from cudaenv.project import pyproject, requirements
from cudaenv.project.constraints import CPU, ROCM, Constraint, Notes
from cudaenv.project.selection import find_pin

_Reader = Callable[[Path, Notes, set[Path]], None]
_LOCKS = ("uv.lock", "poetry.lock")
# The files that a project means first. Others of their kind count unless they only offer a build without CUDA.
_MAIN_FILES = (*_LOCKS, "pyproject.toml", "requirements.txt", "environment.yml", "environment.yaml")
_READERS: list[tuple[tuple[str, ...], _Reader]] = [
    (_LOCKS, pyproject.read_lock),
    (("pyproject.toml",), pyproject.read_pyproject),
    (("env*.yml", "env*.yaml", "*environment*.y*ml", "conda*.y*ml", "*[_-]env.y*ml"), requirements.read_environment),
    (("*requirement*.txt", "requirements.in"), requirements.read_requirements),
]


class NoTorchError(CudaenvError):
    """Nothing here asks for CUDA."""


class Need(NamedTuple):
    cuda: str  # major.minor
    torch: str | None
    origin: str
    installed: InstalledTorch | None = None

    def __str__(self) -> str:
        return f"torch {self.torch} ({self.origin})" if self.torch else self.origin


def project_root(context: Context) -> Path:
    """The nearest folder with project files, looking no higher than the repository or the pin."""
    directory = context.directory
    pin = find_pin(directory)
    folders = [directory, *directory.parents]
    ends = [n for n, folder in enumerate(folders) if os.path.exists(folder / ".git") or (pin and folder == pin.parent)]
    for folder in folders[: ends[0] + 1] if ends else []:
        if folder != context.home and (_project_files(folder) or (pin and folder == pin.parent)):
            return folder
    return directory


def detect(context: Context, python: Path | None = None) -> Need:
    root = project_root(context)
    if all(os.path.exists(root / name) for name in ("torch/csrc", "setup.py")):
        raise CudaenvError(
            "this is a checkout of torch itself, so the installed torch is no guide to the CUDA it needs",
            "choose a release that its README supports, with `cudaenv local VERSION`",
        )
    torch = first_torch(
        context, [pythons.named(context, python)] if python else pythons.own_environments(context, context.start)
    )
    if torch is None and (constraints := read_constraints(context, root)):
        return _agreed(constraints)
    if torch is None and not python:
        torch = first_torch(context, pythons.ambient_environments(context))
    if torch is None:
        raise NoTorchError(
            f"found no torch, in {python or 'the environment'} or in the files of {root}",
            "install torch first, give --python PATH, or choose with `cudaenv local VERSION`",
        )
    if torch.cuda is None:
        raise _without_cuda(str(torch), torch.build)
    return Need(minor(torch.cuda), torch.version, torch.python.label, torch)


def read_constraints(context: Context, root: Path) -> list[Constraint]:
    by_file: dict[Path, list[Constraint]] = {}
    included: set[Path] = set()
    for path, reader in _project_files(root):
        notes, seen = Notes(path.relative_to(root).as_posix()), set[Path]()
        try:
            reader(path, notes, seen)
        except (CudaenvError, OSError) as error:
            context.reporter.warn(f"{error}; it was not read")
            continue
        # A file that another includes is read with that one's index, unless it includes that one in turn.
        included |= seen - {path.resolve()} if path.resolve() not in included else set()
        by_file[path] = notes.constraints()
    if any(constraints for path, constraints in by_file.items() if path.name in _LOCKS):
        by_file.pop(root / "pyproject.toml", None)  # the lock file is what it resolved to
    constraints = [
        constraint for path, found in by_file.items() if path.resolve() not in included for constraint in found
    ]
    kept = [
        constraint
        for constraint in constraints
        if constraint.origin.lower() in _MAIN_FILES or constraint.choices not in ((CPU,), (ROCM,))
    ]
    return kept or constraints


def _project_files(root: Path) -> list[tuple[Path, _Reader]]:
    paths = [path for path in children(root) if os.path.isfile(path) and not OS.is_planted(path)]
    found = [
        (path, reader)
        for names, reader in _READERS
        for path in paths
        if any(fnmatch(path.name.lower(), n) for n in names)
    ]
    return found + [
        (path, requirements.read_requirements) for path in children(root / "requirements") if path.suffix == ".txt"
    ]


def _agreed(constraints: list[Constraint]) -> Need:
    firm = [constraint for constraint in constraints if len(constraint.choices) == 1]
    builds = {constraint.choices[0] for constraint in firm}
    # A file that leaves it open objects only if it names one torch that has no such build.
    objecting = [
        constraint
        for constraint in constraints
        if constraint.torch and constraint.choices and not builds <= {*constraint.choices, CPU, ROCM}
    ]
    if len(builds) == 1 and not objecting:
        torch = next((constraint.torch for constraint in [*firm, *constraints] if constraint.torch), None)
        need = Need(builds.pop(), torch, firm[0].origin)
        if need.cuda in (CPU, ROCM):
            raise _without_cuda(str(need) if torch else f"the torch of {need}", need.cuda)
        return need
    choices = sorted(
        {name for constraint in firm or constraints for name in constraint.choices} - {CPU, ROCM}, key=numbers
    )
    problem = "disagree about CUDA" if firm else "leave the CUDA release open"
    newest = choices[-1] if choices else "VERSION"
    raise CudaenvError(
        f"the project's files {problem}:" + "".join(f"\n  {constraint}" for constraint in dict.fromkeys(constraints)),
        f"install torch and run `cudaenv sync` again, or choose with `cudaenv local {newest}`",
    )


def _without_cuda(what: str, build: str) -> CudaenvError:
    error = no_cuda(what, build)
    return error if build == "cuda" else NoTorchError(str(error), error.hint)
