"""Trying an entry script's imports from the checkout, without running its body."""

import os
import re
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.files import read_text, write_atomically
from cudaenv.base.log import Log
from cudaenv.base.text import digest
from cudaenv.builder.slices import slice_command
from cudaenv.diagnose.explain.exception import last_exception
from cudaenv.diagnose.explain.first_error import final_error
from cudaenv.diagnose.explain.search_path import folder_to_add
from cudaenv.machine.gpu import read_hardware
from cudaenv.machine.interpreter import Interpreter
from cudaenv.project.slices import imports_program
from cudaenv.store.entries import Store

_PTH_NAME = "cudaenv-project.pth"
_ABOUT_THE_GPU = re.compile(r"(?i)cuda|gpu|nvidia|AssertionError$")


class Check(NamedTuple):
    entry: str
    error: str | None
    log: Path


def check_entry(
    store: Store, interpreter: Interpreter, environ: dict[str, str], root: Path, entry: Path, scratch: Path
) -> Check:
    log = Log(store.builds / "logs" / f"imports-{digest(entry, length=8)}.log")
    command = slice_command(interpreter, root, entry, imports_program(read_text(entry)), scratch)
    checking = {"MPLBACKEND": "agg"} | environ | {"_CUDAENV_CHECK": "1"}
    error = _error_of(command, checking, root, log)
    # It may add `..` to the path, and so be meant to run in its own folder.
    if error and "No module named" in error and entry.parent != root:
        other = Log(log.path.with_suffix(".own-folder.log"))
        if (there := _error_of(command, checking, entry.parent, other)) is None or "No module named" not in there:
            store.reporter.note(f"{entry.name} must be run from its own folder, {_shown(entry.parent, root)}")
            error, log = there, other
    # tiny-cuda-nn and its kin refuse to be imported on a login node.
    asks_for_a_gpu = error and (_ABOUT_THE_GPU.search(error) or "libcuda.so.1" in read_text(log.path))
    if asks_for_a_gpu and not read_hardware(store.context).gpus:
        other = Log(log.path.with_suffix(".with-a-gpu.log"))
        further = _error_of(command, checking | {"_CUDAENV_CHECK": "with-a-gpu"}, root, other)
        if further != error and not (further and _ABOUT_THE_GPU.search(further)):
            store.reporter.note(f"the imports of {entry.name} ask for a GPU, so torch was made to report one")
            error, log = further, other
    return Check(_shown(entry, root), error, log.path)


def check_name(store: Store, interpreter: Interpreter, environ: dict[str, str], root: Path, name: str) -> Check:
    log = Log(store.builds / "logs" / f"imports-{digest(root, name, length=8)}.log")
    dotted, _, keyword = name.partition(":")
    holder, _, last = dotted.rpartition(".")
    # A compiled module may need torch's libraries, which only its import loads.
    program = "import importlib.util\nif importlib.util.find_spec('torch'):\n    import torch\n"
    program += f"from {holder} import {last}" if holder else f"import {last}"
    program += f"\nimport inspect\ninspect.signature({last}).bind_partial({keyword}=None)" if keyword else ""
    return Check(name, _error_of([str(interpreter.program), "-c", program], environ, root, log), log.path)


def extend_path(store: Store, interpreter: Interpreter, root: Path, checks: list[Check]) -> bool:
    """In place of a README's `export PYTHONPATH=`, if a script lacks one of the project's modules. Says if it did."""
    path = interpreter.site / _PTH_NAME
    lines = read_text(path).splitlines() if path.exists() else ["# Written by `cudaenv setup`, format 1."]
    count = len(lines)
    for check in (one for one in checks if one.error):
        error = last_exception(read_text(check.log))
        folder = error and folder_to_add(error, root, root / check.entry)
        if error and folder and (line := os.path.relpath(folder, interpreter.site)) not in lines and line.isprintable():
            lines.append(line)
            place = "the project's root" if folder == root else _shown(folder, root)
            store.reporter.note(f"{place} is put on the environment's path, since {error.name} is imported from there")
    if len(lines) > count:
        write_atomically(path, "\n".join([*lines, ""]))
    return len(lines) > count


def _error_of(command: list[str], environ: dict[str, str], root: Path, log: Log) -> str | None:
    works = log.run(command, environ, root)
    text = read_text(log.path)
    # A module that reads the command line as it is imported has got past its own imports.
    if works or ("usage: " in text and "Traceback" not in text):
        return None
    return (final_error(text) or log.last_line).replace(f"{root}{os.sep}", "")


def _shown(entry: Path, root: Path) -> str:
    return Path(os.path.relpath(entry, root)).as_posix()
