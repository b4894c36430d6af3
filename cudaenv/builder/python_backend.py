"""A Python project: build its wheel aside, prove it, and only then install it."""

import hashlib
import json
import os
import re
import shutil
import zipfile
from email.parser import HeaderParser
from pathlib import Path

from packaging.utils import canonicalize_name

import cudaenv
from cudaenv.base.files import parse_toml, read_text
from cudaenv.builder.attempt import Attempt, Built, read_journal
from cudaenv.builder.mirror import Mirror
from cudaenv.builder.process import CommandFailure
from cudaenv.builder.verify import module_name
from cudaenv.catalog import facts
from cudaenv.environments.installer import installed_versions
from cudaenv.machine.binaries import is_module
from cudaenv.project.obstacles import TargetSources
from cudaenv.store.entries import read_document, write_document
from cudaenv.store.publish import put_in_place
from cudaenv.toolchain.launcher import PAYLOAD

_FOR_THE_BUILD = re.compile(r"-C|--config-settings?|--global-option|--build-option")
# Every other variable may steer a build, and so is part of its key.
_IRRELEVANT = re.compile(
    r"(OLD)?PWD|SHLVL|_|PATH|PS\d|PROMPT\w*|TERM\w*|COLORTERM|COLUMNS|LINES|DISPLAY|LS_COLORS|HOSTNAME|TMPDIR|MAX_JOBS"
    r"|(_?CUDAENV|VIRTUAL_ENV|_?CONDA|SSH|TMUX|XDG|DBUS|SLURM|PIP|UV|VSCODE|JPY|DIRENV|STARSHIP|WINDOW|PYTEST)\w*"
    r"|CMAKE_BUILD_PARALLEL_LEVEL|CUDA_VISIBLE_DEVICES|(?i:\w+_proxy)"
)


def build_python(attempt: Attempt) -> Built:
    site, code = attempt.site, attempt.code
    building, installing = _split(site.options.arguments)
    needs = build_requirements(code)
    attempt.supply(needs, installing)
    said = "\n".join(code.scripts.values())
    reaches_out = re.search(r"""["'/]\.\.["'/]|\.parent\.parent|\.parents\[|dirname\((\w+\.)*dirname""", said)
    top = code.root if reaches_out and code.target.folder.is_relative_to(code.root) else code.target.folder
    mirror = Mirror(top, code.target.folder, attempt.scratch / "source" / (top.name or "project"))
    if code.target.file.name not in ("setup.py", "pyproject.toml"):
        os.replace(mirror.folder / code.target.file.name, mirror.folder / "setup.py")
    environ = site.build_environment(code, attempt.journal)
    kept = site.store.builds / _key(attempt, mirror, environ, building, needs)
    record = None if site.options.force else read_document(kept / "build.json")
    is_cached = bool(record and any(kept.glob("*.whl")))
    folder = kept if is_cached else attempt.scratch / "wheel"
    if not is_cached:
        attempt.log.run(site.pip.wheel(mirror.folder, folder, *building), environ, mirror.folder)
        record = {"repairs": read_journal(attempt.journal)}
        write_document(folder / "build.json", record)
    wheel, unpacked = next(folder.glob("*.whl")), attempt.scratch / "unpacked"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(unpacked)
    modules = {module_name(path, unpacked): path for path in sorted(unpacked.rglob("*")) if is_module(path)}
    sm = attempt.prove(list(modules.values()), modules)
    if not is_cached:
        put_in_place(folder, kept)
        wheel = kept / wheel.name
    if site.options.wheel_dir:
        site.options.wheel_dir.mkdir(parents=True, exist_ok=True)
        shutil.copy(wheel, site.options.wheel_dir)
    _install(attempt, wheel, unpacked, environ, installing)
    return Built(list(modules), sm, dict((record or {})["repairs"]), is_cached)


def build_requirements(code: TargetSources) -> list[str]:
    """Those that it declares, and those that old scripts import without saying so."""
    said, path = "\n".join(code.scripts.values()), code.target.folder / "pyproject.toml"
    try:
        declared = parse_toml(read_text(path))["build-system"]["requires"]
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        declared = []  # the installer will say what is wrong with it
    found = ["setuptools<81" if "pkg_resources" in said else "setuptools", "wheel", "ninja"]
    found += [
        name
        for name in ("numpy", "Cython", "packaging", "pybind11")
        if re.search(rf"(?m)^\s*(import|from) {name}\b", said)
    ]
    found += re.findall(r"""["']([^"']+)["']""", "".join(re.findall(r"setup_requires\s*=\s*\[([^]]*)\]", said)))
    uses_cmake = (
        re.search(r"(?i)cmake|scikit.build", said + str(declared)) and (code.target.folder / "CMakeLists.txt").exists()
    )
    return [*found, *["cmake<4"] * bool(uses_cmake and "cmake" not in str(declared)), *map(str, declared)]


def _install(attempt: Attempt, wheel: Path, unpacked: Path, environ: dict[str, str], arguments: list[str]) -> None:
    site, folder = attempt.site, attempt.code.target.folder
    if site.options.deps:
        metadata = HeaderParser().parsestr(read_text(next(unpacked.glob("*.dist-info/METADATA"))))
        try:
            attempt.supply(metadata.get_all("Requires-Dist", []), arguments)
        except CommandFailure:
            site.store.reporter.warn(
                f"its dependencies could not be installed beside this torch; see {attempt.log.path}"
            )
    if site.options.editable and attempt.is_the_users:
        command = site.pip.install("--no-deps", "--no-build-isolation", *site.options.arguments, "--editable", folder)
        with attempt.keeping_binaries():
            attempt.log.run(command, environ | {"_CUDAENV_PREBUILT": str(unpacked)}, folder)
        return
    command = site.pip.install("--no-deps", "--force-reinstall", *arguments, wheel)
    attempt.log.run(command, site.environment(), site.store.context.directory)
    packages = {path.relative_to(unpacked).parts[0] for path in unpacked.glob("*/**/*") if is_module(path)}
    for name in (name for name in packages if attempt.is_the_users and (folder / name / "__init__.py").exists()):
        site.store.reporter.note(
            f"a Python started in {folder} finds {name}/ first, which lacks the module; --editable puts it there"
        )


def _split(arguments: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The installer's arguments: those that steer the build, and the others."""
    building: list[str] = []
    others: list[str] = []
    for before, word in zip(("", *arguments), arguments, strict=False):
        (building if _FOR_THE_BUILD.match(word) or _FOR_THE_BUILD.fullmatch(before) else others).append(word)
    return building, others


def _key(attempt: Attempt, mirror: Mirror, environ: dict[str, str], arguments: list[str], needs: list[str]) -> str:
    site, interpreter = attempt.site, attempt.site.pip.interpreter
    have, said = installed_versions(interpreter), "\n".join(attempt.code.scripts.values())
    # The packages that it may compile against.
    used: set[str] = {str(canonicalize_name(re.split(r"[^\w.-]", line)[0])) for line in needs} - {
        "setuptools",
        "wheel",
        "ninja",
    }
    used |= {name for name in have if re.search(rf"(?m)^\s*(import|from) {name.replace('-', '_')}\b", said)} - {
        "setuptools",
        "wheel",
    }
    entries = (site.toolchain.toolkit, site.toolchain.compiler, *site.toolchain.addons)
    rules = [facts.DATA / "repairs.toml", *sorted(PAYLOAD.rglob("*.h")), PAYLOAD / "site/cudaenv_build.py"]
    parts = [
        [cudaenv.__version__, mirror.digest, attempt.code.target.file.name, interpreter.suffix, arguments],
        site.torch and [read_text(site.torch.path / "version.py"), have.get("torch")],
        [
            site.toolchain.name,
            [entry and (entry.manifest.nvcc, entry.manifest.source, str(entry.home)) for entry in entries],
        ],
        site.toolchain.compiler is None and site.store.context.output_of("c++", "--version"),
        [read_text(path) for path in (*rules, *attempt.code.target.helpers)],
        sorted((name, have.get(name)) for name in used),
        sorted((name, value) for name, value in environ.items() if not _IRRELEVANT.fullmatch(name)),
    ]
    return hashlib.sha256(json.dumps(parts).encode()).hexdigest()[:24]
