"""Running a slice of one of the project's Python files."""

import json
import re
from pathlib import Path

from cudaenv.machine.interpreter import Interpreter
from cudaenv.toolchain.launcher import PAYLOAD


def slice_command(interpreter: Interpreter, root: Path, path: Path, program: str, scratch: Path) -> list[str]:
    """The file sees what it would as a script, or as a module of its package. `scratch/answer` gets what it loaded."""
    top = next((folder for folder in path.parents if not (folder / "__init__.py").exists()), path.parent)
    top = top if top.is_relative_to(root) else root  # a project's root may have an __init__.py too
    is_relative = re.search(r"(?m)^\s*from \.", program)
    name = ".".join(path.relative_to(top if top != path.parent else root).with_suffix("").parts)
    (scratch / "program").write_text(program, encoding="utf-8")
    job = {
        "file": str(path),
        "name": name if is_relative else "cudaenv_slice",
        "path": [str(top), str(root)] if is_relative else [str(path.parent)],
        "program": str(scratch / "program"),
        "answer": str(scratch / "answer"),
    }
    return [str(interpreter.program), str(PAYLOAD / "run_slice.py"), json.dumps(job)]
