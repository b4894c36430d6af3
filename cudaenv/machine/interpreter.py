"""A Python that can be run, and what it says of itself."""

import json
import os
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.machine import pythons
from cudaenv.machine.pythons import Python

# Runs on Python 2.7 too, and imports nothing from the working directory.
_DESCRIBE = """
import sys
del sys.path[0]
import json, os, platform, sysconfig
paths = sysconfig.get_paths()
own = sys.prefix != getattr(sys, "base_prefix", sys.prefix) or hasattr(sys, "real_prefix")
conda = os.path.isdir(sys.prefix + "/conda-meta") and not os.path.isdir(sys.prefix + "/condabin")
print(json.dumps([platform.python_version(), sysconfig.get_config_var("EXT_SUFFIX"), own or conda, sys.path,
                  paths["purelib"], paths["scripts"], paths["include"]]))
"""


class Interpreter(NamedTuple):
    program: Path
    version: str
    suffix: str | None  # of its extension modules
    is_environment: bool  # else it is the system's, or conda's base
    import_folders: list[str]
    site: Path
    scripts: Path
    include: Path


def program_of(python: Python) -> Path:
    if python.program or python.root is None:
        return Path(str(python.program))
    candidates = [python.root / folder / f"python{OS.EXE}" for folder in (OS.PYTHON_PROGRAMS, ".")]
    return next((path for path in candidates if os.path.isfile(path)), candidates[0])


def describe(context: Context, program: Path) -> Interpreter | None:
    try:
        version, suffix, own, folders, *paths = json.loads(context.output_of(program, "-c", _DESCRIBE).splitlines()[-1])
    except (ValueError, IndexError):
        return None
    return Interpreter(program, version, suffix, own, folders, *map(Path, paths))


def chosen_python(context: Context, named: Path | None) -> Python | None:
    """--python, else the active environment, the project's, or the python on PATH."""
    if named:
        return pythons.named(context, named)
    return next(pythons.own_environments(context, context.start), None) or next(
        pythons.ambient_environments(context), None
    )


def environment_to_change(context: Context, named: Path | None, verb: str) -> Interpreter:
    """The system's Python is changed only when it is named."""
    python = chosen_python(context, named)
    interpreter = python and describe(context, program_of(python))
    if python and not interpreter:
        raise CudaenvError(f"{program_of(python)} does not run", "make the environment again, or give --python PATH")
    if not interpreter or not (named or interpreter.is_environment):
        other = (
            f", or change {interpreter.program} itself with `cudaenv {verb} --python {interpreter.program}`"
            if interpreter
            else ""
        )
        raise CudaenvError(
            "there is no Python environment here: none is active, and the project has no .venv",
            f"activate one, make one with `cudaenv {'build' if verb == 'build' else 'sync'} --venv`{other}",
        )
    return interpreter
