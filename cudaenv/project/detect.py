"""Which CUDA a project needs: by its installed torch, and failing that by its files."""

import os
from collections.abc import Callable
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from cudaenv.base import output
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children
from cudaenv.base.versions import minor, numbers
from cudaenv.machine import pythons
from cudaenv.machine.torch import InstalledTorch
from cudaenv.project import pyproject, requirements
from cudaenv.project.constraints import CPU, ROCM, Claim, Notes
from cudaenv.project.selection import find_pin, is_planted
from cudaenv.toolchain.follow_torch import first_torch, no_cuda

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


def project_root(directory: Path) -> Path:
    """The nearest folder with project files, looking no higher than the repository or the pin."""
    pin = find_pin(directory)
    folders = [directory, *directory.parents]
    ends = [n for n, folder in enumerate(folders) if os.path.exists(folder / ".git") or (pin and folder == pin.parent)]
    for folder in folders[: ends[0] + 1] if ends else []:
        if folder != Path(os.path.expanduser("~")) and (_project_files(folder) or (pin and folder == pin.parent)):
            return folder
    return directory


def detect(directory: Path, python: Path | None = None) -> Need:
    root = project_root(directory)
    if all(os.path.exists(root / name) for name in ("torch/csrc", "setup.py")):
        raise CudaenvError(
            "this is a checkout of torch itself, so the installed torch is no guide to the CUDA it needs",
            "choose a release that its README supports, with `cudaenv local VERSION`",
        )
    torch = first_torch([pythons.named(python)] if python else pythons.own_environments(directory))
    if torch is None and (claims := read_claims(root)):
        return _agreed(claims)
    if torch is None and not python:
        torch = first_torch(pythons.ambient_environments())
    if torch is None:
        raise NoTorchError(
            f"found no torch, in {python or 'the environment'} or in the files of {root}",
            "install torch first, give --python PATH, or choose with `cudaenv local VERSION`",
        )
    if torch.cuda is None:
        raise _without_cuda(str(torch), torch.build)
    return Need(minor(torch.cuda), torch.version, torch.python.label, torch)


def read_claims(root: Path) -> list[Claim]:
    by_file: dict[Path, list[Claim]] = {}
    included: set[Path] = set()
    for path, reader in _project_files(root):
        notes, seen = Notes(path.relative_to(root).as_posix()), set[Path]()
        try:
            reader(path, notes, seen)
        except (CudaenvError, OSError) as error:
            output.warn(f"{error}; it was not read")
            continue
        # A file that another includes is read with that one's index, unless it includes that one in turn.
        included |= seen - {path.resolve()} if path.resolve() not in included else set()
        by_file[path] = notes.claims()
    if any(claims for path, claims in by_file.items() if path.name in _LOCKS):
        by_file.pop(root / "pyproject.toml", None)  # the lock file is what it resolved to
    claims = [claim for path, found in by_file.items() if path.resolve() not in included for claim in found]
    kept = [claim for claim in claims if claim.origin.lower() in _MAIN_FILES or claim.choices not in ((CPU,), (ROCM,))]
    return kept or claims


def _project_files(root: Path) -> list[tuple[Path, _Reader]]:
    paths = [path for path in children(root) if os.path.isfile(path) and not is_planted(path)]
    found = [
        (path, reader)
        for names, reader in _READERS
        for path in paths
        if any(fnmatch(path.name.lower(), n) for n in names)
    ]
    return found + [
        (path, requirements.read_requirements) for path in children(root / "requirements") if path.suffix == ".txt"
    ]


def _agreed(claims: list[Claim]) -> Need:
    firm = [claim for claim in claims if len(claim.choices) == 1]
    builds = {claim.choices[0] for claim in firm}
    # A file that leaves it open objects only if it names one torch that has no such build.
    objecting = [
        claim for claim in claims if claim.torch and claim.choices and not builds <= {*claim.choices, CPU, ROCM}
    ]
    if len(builds) == 1 and not objecting:
        torch = next((claim.torch for claim in [*firm, *claims] if claim.torch), None)
        need = Need(builds.pop(), torch, firm[0].origin)
        if need.cuda in (CPU, ROCM):
            raise _without_cuda(str(need) if torch else f"the torch of {need}", need.cuda)
        return need
    choices = sorted({name for claim in firm or claims for name in claim.choices} - {CPU, ROCM}, key=numbers)
    problem = "disagree about CUDA" if firm else "leave the CUDA release open"
    newest = choices[-1] if choices else "VERSION"
    raise CudaenvError(
        f"the project's files {problem}:" + "".join(f"\n  {claim}" for claim in dict.fromkeys(claims)),
        f"install torch and run `cudaenv sync` again, or choose with `cudaenv local {newest}`",
    )


def _without_cuda(what: str, build: str) -> CudaenvError:
    error = no_cuda(what, build)
    return error if build == "cuda" else NoTorchError(str(error), error.hint)
