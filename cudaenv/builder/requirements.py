"""What a build needs to run. It goes in a folder of its own, so the user's environment stays as it is."""

import re
from pathlib import Path

from packaging.utils import canonicalize_name

from cudaenv.base.files import parse_toml, read_text, remove
from cudaenv.base.text import digest
from cudaenv.base.versions import minor
from cudaenv.builder.attempt import Attempt
from cudaenv.builder.errors import CommandFailedError
from cudaenv.environments.installer import Installer, packages_of, unmet
from cudaenv.machine.programs import on_path
from cudaenv.project.metadata import setup_arguments
from cudaenv.project.obstacles import TargetSources
from cudaenv.store.locks import locked

_OFTEN_UNDECLARED = ("numpy", "Cython", "packaging", "pybind11", "psutil")


def build_system(folder: Path) -> dict[str, object]:
    try:
        return dict(parse_toml(read_text(folder / "pyproject.toml"))["build-system"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return {}  # the backend will say what is wrong with it


def python_requirements(sources: TargetSources) -> list[str]:
    """Those that it declares, and those that old scripts import without saying so."""
    text, folder = sources.script_text, sources.target.folder
    declared = build_system(folder).get("requires")
    declared = list(map(str, declared)) if isinstance(declared, list) else []
    found = ["setuptools<81" if "pkg_resources" in text else "setuptools", "wheel", "ninja"]
    found += [name for name in _OFTEN_UNDECLARED if re.search(rf"(?m)^\s*(import|from) {name}\b", text)]
    found += [line for _, line in setup_arguments(sources.scripts[sources.target.file], "setup_requires")]
    uses_cmake = re.search(r"(?i)cmake|scikit.build", text + str(declared)) and (folder / "CMakeLists.txt").exists()
    if uses_cmake and "cmake" not in str(declared):
        found.append("cmake<4")
    return [*found, *declared]


def supply(attempt: Attempt, lines: list[str]) -> Path | None:
    """The folder with those that the environment lacks; None if it has them all. torch is never among them."""
    environment, store = attempt.environment, attempt.environment.store
    missing = []
    for requirement in unmet(environment.interpreter, lines):
        name = canonicalize_name(requirement.name)
        if name == "torch" and environment.torch:
            store.reporter.warn(f"it asks for {requirement}; torch {environment.torch.version} stays")
        elif name != "torch" and not (str(requirement) == "ninja" and any(on_path(store.context, "ninja"))):
            missing.append(str(requirement))
    if not missing:
        return None
    missing, constraints = sorted(set(missing)), _constraints(attempt, missing)
    key = digest(minor(environment.interpreter.version), environment.interpreter.suffix, missing, constraints)
    shared = (root / store.builds.name / "requirements" / key for root in store.roots())
    folder = next((path for path in shared if path.is_dir()), store.builds / "requirements" / key)
    with locked(store, f"build-{key}", "installing a build's requirements"):
        if not folder.is_dir():
            store.reporter.note(f"fetching {', '.join(missing)} for the build")
            _install(attempt, missing, constraints, folder)
    return folder


def _constraints(attempt: Attempt, missing: list[str]) -> list[str]:
    """A numpy that only comes along must be the one that the module will run with."""
    numpy = packages_of(attempt.environment.interpreter).get("numpy")
    if any(re.match(r"(oldest-supported-)?numpy\b", line) for line in missing):
        return [] if numpy else [line for line in attempt.environment.constraints() if line.startswith("numpy")]
    return [f"numpy=={numpy.version}"] if numpy else []


def _install(attempt: Attempt, lines: list[str], constraints: list[str], folder: Path) -> None:
    environment, staged = attempt.environment, attempt.scratch / "requirements"
    context, arguments = environment.store.context, environment.options.installer_arguments
    installer = environment.installer if arguments else Installer.of(context, environment.interpreter)
    (attempt.scratch / "constraints.txt").write_text("\n".join(constraints))
    (attempt.scratch / "excluded.txt").write_text("torch")
    options = ["--target", str(staged), "--constraint", str(attempt.scratch / "constraints.txt"), *arguments]
    if installer.uses_uv:
        options += ["--excludes", str(attempt.scratch / "excluded.txt")]
    if not attempt.log.run(installer.install(*options, *lines), installer.environ(), context.directory):
        raise CommandFailedError
    for path in (staged / "torch", *staged.glob("torch-*.dist-info")):  # pip cannot be told to leave it out
        remove(path)
    for script in staged.glob("bin/*"):  # the folder serves every environment of this Python version
        first, _, rest = script.read_bytes().partition(b"\n")
        if first.startswith(b"#!") and b"python" in first:
            script.unlink()
            script.write_bytes(b"#!/usr/bin/env python\n" + rest)
            script.chmod(0o755)
    folder.parent.mkdir(parents=True, exist_ok=True)
    staged.rename(folder)
