"""Targets that are built where they lie: scripts, CMake projects, and code that compiles at run time."""

import os
import re
from pathlib import Path

from cudaenv.base.files import read_text, remove
from cudaenv.builder.attempt import Attempt, Built, read_journal
from cudaenv.builder.plan import CMAKE_FOLDER, script_command
from cudaenv.builder.verify import module_name
from cudaenv.catalog import repairs
from cudaenv.machine.binaries import gpu_code, is_module
from cudaenv.machine.programs import on_path


def build_script(attempt: Attempt) -> Built:
    site, target = attempt.site, attempt.code.target
    environ, command, made = site.build_environment(attempt.code, attempt.journal), script_command(target), {}
    text = read_text(target.file)
    if "setup.py" in text:
        attempt.supply(["setuptools", "wheel", "ninja"], list(site.options.arguments))
    if command[0] == "bash":
        # What it runs by a fixed path is out of the shims' reach, so it is given its own text with that path replaced.
        mended = (
            re.sub(r"/usr/local/cuda(-[\d.]+)?(?![\w.-])", "${_CUDAENV_HOME}", text) if site.options.repair else text
        )
        is_run = re.search(r"(?m)^[^#\n]*(/usr/local/cuda[\d.-]*/+bin|=\W?/usr/local/cuda)", text)
        made = {repairs.CUDA_PATH: [""]} if mended != text and is_run and "'/usr/local" not in text else {}
        command = ["bash", "-c", mended if made else text, target.file.name] if len(text) < 100_000 else command
    with attempt.keeping_binaries():
        before = _times(target.folder)
        attempt.log.run(command, environ, target.folder)
        new = [path for path, stamp in _times(target.folder).items() if before.get(path) != stamp]
        return _proved(attempt, new, target.folder, made)


def build_cmake(attempt: Attempt) -> Built:
    site, target = attempt.site, attempt.code.target
    attempt.supply(
        ["ninja", *["cmake<4"] * (not any(on_path(site.store.context, "cmake")))], list(site.options.arguments)
    )
    environ, output = site.build_environment(attempt.code, attempt.journal), target.folder / CMAKE_FOLDER
    options = [*site.cmake_targets(), "-DCMAKE_BUILD_TYPE=Release"]
    options += [f"-D{name}_EXECUTABLE={site.pip.interpreter.program}" for name in ("Python", "Python3", "PYTHON")]
    options += [f"-DCMAKE_PREFIX_PATH={site.torch.path}"] if site.torch else []
    with attempt.keeping_binaries():
        # The folder is ours. CMake would keep the compilers that it found for another toolchain.
        remove(output / "CMakeCache.txt")
        before = _times(target.folder)
        configure = [
            "cmake",
            "-S",
            str(target.folder),
            "-B",
            str(output),
            "-G",
            "Ninja",
            "--no-warn-unused-cli",
            *options,
        ]
        attempt.log.run(configure, environ, target.folder)
        attempt.log.run(["cmake", "--build", str(output)], environ, target.folder)
        built = [
            path
            for path, stamp in _times(target.folder).items()
            if path.is_relative_to(output) or before.get(path) != stamp
        ]
        return _proved(attempt, [path for path in built if "CMakeFiles" not in path.parts], output, {})


def _proved(attempt: Attempt, files: list[Path], top: Path, made: dict[str, list[str]]) -> Built:
    shared = [path for path in files if is_module(path) and gpu_code(path)]
    modules = {module_name(path, top if path.is_relative_to(top) else path.parent): path for path in shared}
    return Built(list(modules), attempt.prove(files, modules), read_journal(attempt.journal) | made)


def _times(folder: Path) -> dict[Path, int]:
    """Of all that could be a compiler's output."""
    found: dict[Path, int] = {}
    for top, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".") and name != "site-packages"]
        paths = (
            Path(top, name)
            for name in names
            if name.endswith((".so", ".pyd", ".o", ".obj", ".a", ".exe")) or "." not in name
        )
        found |= {path: path.stat().st_mtime_ns for path in paths if path.is_file()}
    return found
