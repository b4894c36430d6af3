"""`run`: a command inside the project's environment."""

import os
from collections.abc import Mapping
from pathlib import Path

from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.machine import pythons
from cudaenv.selection.select import find_pin
from cudaenv.store.entries import Store
from cudaenv.workflows import exec as exec_workflow


def run(store: Store, command: tuple[str, ...]) -> int:
    """A project that compiles nothing has no pin, and gets no toolchain."""
    context = store.context
    environ = {name: value for name, value in context.environ.items() if name not in ("VIRTUAL_ENV", "CONDA_PREFIX")}
    python = next(pythons.own_environments(context._replace(environ=environ), context.directory), None)
    python = python or next(pythons.own_environments(context, None), None)
    if python is None or python.root is None:
        raise CudaenvError("this project has no environment", "run `cudaenv setup`")
    inside = Store(context._replace(environ=activated(environ, python.root)))
    is_pinned = find_pin(context.directory) or environ.get("CUDAENV_VERSION")
    return exec_workflow.run(inside, None if is_pinned else "system", command)


def activated(environ: Mapping[str, str], prefix: Path) -> dict[str, str]:
    path = os.pathsep.join([str(prefix / OS.PYTHON_PROGRAMS), environ.get("PATH", os.defpath)])
    variable = "CONDA_PREFIX" if (prefix / "conda-meta").is_dir() else "VIRTUAL_ENV"
    return {name: value for name, value in environ.items() if name != "PYTHONHOME"} | {
        variable: str(prefix),
        "PATH": path,
    }
