"""Trying an entry script's imports from the checkout, without running its body."""

import os
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.files import read_text
from cudaenv.base.log import Log
from cudaenv.base.text import digest
from cudaenv.builder.slices import slice_command
from cudaenv.diagnose.explain.first_error import final_error
from cudaenv.machine.interpreter import Interpreter
from cudaenv.project.slices import imports_program
from cudaenv.store.entries import Store


class Check(NamedTuple):
    entry: str
    error: str | None
    log: Path


def check_entry(
    store: Store, interpreter: Interpreter, environ: dict[str, str], root: Path, entry: Path, scratch: Path
) -> Check:
    log = Log(store.builds / "logs" / f"imports-{digest(entry, length=8)}.log")
    command = slice_command(interpreter, root, entry, imports_program(read_text(entry)), scratch)
    works = log.run(command, environ | {"_CUDAENV_CHECK": "1", "MPLBACKEND": environ.get("MPLBACKEND", "agg")}, root)
    text = read_text(log.path)
    # A module that reads the command line as it is imported has got past its own imports.
    if works or ("usage: " in text and "Traceback" not in text):
        return Check(_shown(entry, root), None, log.path)
    return Check(_shown(entry, root), (final_error(text) or log.last_line).replace(f"{root}{os.sep}", ""), log.path)


def _shown(entry: Path, root: Path) -> str:
    return Path(os.path.relpath(entry, root)).as_posix()
