"""Making a project's .venv, with a Python that its torch supports. It is made aside, and appears whole."""

import os
import re
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import Requirement

from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.files import children, remove
from cudaenv.base.host import OS
from cudaenv.base.text import human_size
from cudaenv.base.versions import minor, numbers
from cudaenv.catalog import facts
from cudaenv.environments.installer import Pip, run_quietly
from cudaenv.install.prefixes import ensure_python, record_use
from cudaenv.machine.interpreter import Interpreter, describe, program_of
from cudaenv.machine.programs import on_path
from cudaenv.machine.pythons import Python
from cudaenv.project.detect import Project
from cudaenv.project.need import Need
from cudaenv.sources import torch_wheels
from cudaenv.sources.python_index import PythonIndex, is_for_this_platform, main_index
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store
from cudaenv.store.locks import locked

NAME = ".venv"
_STAGED = ".vnew"  # as long as NAME, so that the paths in its launchers can be changed in place
_MARK = "cudaenv-unfinished"
_OLDEST_FOR_UV = (3, 8)


class VenvPlan(NamedTuple):
    folder: Path
    python: str  # major.minor
    base: Interpreter | None  # None: one must be fetched
    need: Need


def plan_venv(store: Store, project: Project, need: Need) -> VenvPlan:
    """It needs no network."""
    row = facts.torch(need.torch or "") or facts.torch_minors()[-1]
    lowest, highest = map(numbers, row.python)
    named = project.python()
    if named and not lowest <= numbers(named) <= highest:
        store.reporter.warn(f"the project names Python {named}, for which torch {need.torch} has no wheel")
    elif named:
        lowest = highest = numbers(named)
    present = (one for one in _pythons_here(store) if lowest <= numbers(one.version)[:2] <= highest)
    base = max(present, key=lambda one: numbers(one.version), default=None)
    # The very newest Python is the one that the project's other requirements lack wheels for.
    fetched = max(lowest, min(highest, (3, 12)))
    return VenvPlan(project.root / NAME, minor(base.version) if base else ".".join(map(str, fetched)), base, need)


def make_venv(store: Store, plan: VenvPlan) -> Interpreter:
    packages, indexes, size = _packages(store, plan)
    origin = plan.base.program if plan.base else "to be fetched"
    shown = f"; download: about {human_size(size)}" if size else ""
    store.reporter.note(f"making {NAME} with Python {plan.python} ({origin}) and {', '.join(packages)}{shown}")
    own = None if plan.base else ensure_python(store, plan.python)
    base = plan.base.program if plan.base else program_of(Python("", own))
    staged = plan.folder.with_name(_STAGED)
    with locked(store, "venv", "making an environment"):
        if os.path.lexists(staged) and children(staged) and not (staged / _MARK).exists():
            raise CudaenvError(f"{staged} is in the way", "move it away")
        remove(staged)
        try:
            staged.mkdir()
            (staged / _MARK).touch()
            if own:
                record_use(own, plan.folder)
            _fill(store, base, plan.python, staged, packages, indexes)
            _rename_within(staged, plan.folder)
            (staged / ".gitignore").write_text("*\n")
            staged.rename(plan.folder)
            (plan.folder / _MARK).unlink()
        finally:
            remove(staged)
    return _described(store, plan.folder)


def _packages(store: Store, plan: VenvPlan) -> tuple[list[str], list[str], int]:
    """What to install, the installer's options for where from, and the size."""
    context, (cuda, torch, *_) = store.context, plan.need
    mirror = store.settings.mirror("pypi_mirror")
    if torch is None:
        return ["setuptools", "wheel"], ["--index-url", mirror] if mirror else [], 0
    downloads, version = Sources(store).downloads, facts.newest_patch(torch.partition("+")[0])
    own = torch_wheels.own_index(downloads, version, cuda)
    index = PythonIndex(downloads, [own or main_index(context)])
    wheels = [
        file for file in torch_wheels.wheels(index, "torch", version) if torch_wheels.python_of(file) == plan.python
    ]
    if not wheels:
        raise UnavailableError(
            f"{own or main_index(context)} has no torch {version} with CUDA {cuda} for Python {plan.python}",
            "set CUDAENV_TORCH_MIRROR or CUDAENV_PYPI_MIRROR to a mirror that has it, or give --torch VERSION",
        )
    wheel, row = wheels[-1], facts.torch(version)
    # By address: PyPI has files of the same names and versions, built for another CUDA.
    packages = [wheel.url if own else f"torch=={wheel.version}"]
    vision = _torchvision(index, row, version, plan.python, by_address=bool(own)) if row else None
    if vision:
        packages.append(vision)
    else:
        store.reporter.note(f"the index has no torchvision for torch {version}, so it is left out")
    bounds = facts.torch_bounds(version)
    packages += [*bounds, *(name for name in ("numpy", "setuptools") if not any(b.startswith(name) for b in bounds))]
    size = torch_wheels.download_size(PythonIndex(downloads, [main_index(context)]), wheel)
    return packages, ["--index-url", mirror] if mirror else [], size


def _torchvision(index: PythonIndex, row: facts.Torch, torch: str, python: str, *, by_address: bool) -> str | None:
    files = [
        file
        for file in index.files("torchvision")
        if minor(str(file.version)) == row.torchvision
        and (str(file.tags).endswith("-any") or (is_for_this_platform(file) and torch_wheels.python_of(file) == python))
    ]
    if by_address:  # their patch numbers do not always agree
        asks = (file for file in reversed(files) if _asks_for(index.requirements(file), torch))
        return next((file.url for file in asks), None)
    if files and all(file.is_yanked for file in files):  # as the oldest are, which then need their exact version
        return f"torchvision=={files[-1].version}"
    return f"torchvision=={row.torchvision}.*" if files else None


def _asks_for(requirements: list[Requirement], torch: str) -> bool:
    named = (spec for one in requirements if one.name == "torch" for spec in one.specifier if spec.operator == "==")
    return all(numbers(spec.version.partition("+")[0])[:3] == numbers(torch)[:3] for spec in named)


def _fill(store: Store, base: Path, python: str, folder: Path, packages: list[str], indexes: list[str]) -> None:
    environ = {name: value for name, value in store.context.environ.items() if name not in ("PYTHONPATH", "PIP_USER")}
    uv = next(on_path(store.context, "uv"), None) if numbers(python) >= _OLDEST_FOR_UV else None
    maker = "venv" if numbers(python) >= (3,) else "virtualenv"
    run_quietly([str(base), "-m", maker, *["--without-pip"] * bool(uv), str(folder)], environ, f"make {NAME}")
    pip = Pip(_described(store, folder), uv)
    if not uv:  # the pip that an old Python brings does not know today's wheels
        run_quietly(pip.install("--upgrade", *indexes, "pip"), environ, "upgrade pip")
    command = pip.install(*indexes, *packages, *["pip"] * bool(uv))
    # The installer's own progress bars show, and standard output stays ours.
    if subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, stdout=2, check=False).returncode:
        raise CudaenvError(f"the packages could not be installed, so {NAME} was not made", "run the command again")


def _rename_within(staged: Path, final: Path) -> None:
    for path in [staged / "pyvenv.cfg", *children(staged / OS.PYTHON_PROGRAMS)]:
        if path.is_file() and not path.is_symlink() and _STAGED.encode() in (data := path.read_bytes()):
            path.write_bytes(data.replace(_STAGED.encode(), final.name.encode()))


def _described(store: Store, folder: Path) -> Interpreter:
    interpreter = describe(store.context, program_of(Python(NAME, folder)))
    if interpreter is None:
        raise CudaenvError(f"the Python in {folder} does not run", "delete that folder, and run the command again")
    return interpreter


def _pythons_here(store: Store) -> Iterator[Interpreter]:
    """Those that can make an environment and build for it."""
    context, home = store.context, store.context.home or Path("/")
    folders = [
        *map(Path, context.search_path()),
        *Path(context.environ.get("PYENV_ROOT") or home / ".pyenv").glob("versions/*/bin"),
    ]
    folders += home.glob(".local/share/uv/python/*/bin")
    programs = (
        path for folder in folders for path in children(folder) if re.fullmatch(r"python(3\.\d+|\.exe)", path.name)
    )
    for program in dict.fromkeys(path.resolve() for path in programs if path.parent.name != "shims"):
        interpreter = None if program.is_relative_to(store.pythons) else describe(context, program)
        is_usable = interpreter and (interpreter.include / "Python.h").exists() and not interpreter.is_environment
        if interpreter and is_usable and context.output_of(program, "-c", "import ensurepip, ssl, venv; print(1)"):
            yield interpreter
