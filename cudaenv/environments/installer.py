"""An environment's own pip, or uv."""

import importlib.metadata
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import minor
from cudaenv.machine.interpreter import Interpreter
from cudaenv.machine.programs import on_path


class Pip(NamedTuple):
    interpreter: Interpreter
    uv: Path | None  # None: its own pip

    @classmethod
    def of(cls, context: Context, interpreter: Interpreter) -> "Pip":
        if "pip" in installed_versions(interpreter):
            return cls(interpreter, None)
        if uv := next(on_path(context, "uv"), None):
            return cls(interpreter, uv)
        if context.output_of(interpreter.program, "-m", "ensurepip", timeout=120):
            return cls(interpreter, None)
        raise CudaenvError(f"{interpreter.program} has no pip, and uv is not on PATH", "install either")

    def install(self, *arguments: str | Path) -> list[str]:
        python = str(self.interpreter.program)
        start = [str(self.uv), "pip", "install", "--python", python] if self.uv else [python, "-m", "pip", "install"]
        return [*start, *map(str, arguments)]

    def wheel(self, source: Path, folder: Path, *arguments: str) -> list[str]:
        python = str(self.interpreter.program)
        if self.uv:
            start = [str(self.uv), "build", "--wheel", "--no-sources", "--python", python, "--out-dir", str(folder)]
        else:
            start = [python, "-m", "pip", "wheel", "--verbose", "--no-deps", "--wheel-dir", str(folder)]
        return [*start, "--no-build-isolation", *arguments, str(source)]


def installed_versions(interpreter: Interpreter) -> dict[str, str]:
    found = importlib.metadata.distributions(path=interpreter.import_folders)
    named = ((one.metadata.get_all("Name"), one.metadata.get_all("Version")) for one in found)
    return dict(reversed([(canonicalize_name(name[0]), version[0]) for name, version in named if name and version]))


def unmet(interpreter: Interpreter, lines: Iterable[str]) -> list[Requirement]:
    """The requirements that hold for this Python and are not installed."""
    have, found = installed_versions(interpreter), []
    python = {"python_version": minor(interpreter.version), "python_full_version": interpreter.version, "extra": ""}
    for line in lines:
        try:
            requirement = Requirement(line)
        except InvalidRequirement:
            continue  # the installer will say so
        version = have.get(canonicalize_name(requirement.name))
        is_met = version and requirement.specifier.contains(version, prereleases=True)
        if not is_met and (not requirement.marker or requirement.marker.evaluate(python)):
            found.append(requirement)
    return found


def run_quietly(command: list[str], environ: Mapping[str, str], what: str) -> None:
    done = subprocess.run(
        command, env=environ, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )
    if done.returncode:
        output = "".join(f"\n  {line}" for line in done.stdout.decode(errors="replace").strip().splitlines()[-8:])
        raise CudaenvError(f"cannot {what}:{output}", "mend that, and run the command again")
