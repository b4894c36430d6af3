"""The proof that a build worked: its modules hold code for the targets, and import with the environment's torch."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

from cudaenv.builder.process import BuildFailure
from cudaenv.catalog import architectures
from cudaenv.machine.binaries import gpu_code
from cudaenv.machine.interpreter import Interpreter

# By its file, so that a package's own imports, which may not be installed yet, play no part.
_LOAD = """
import ctypes, sys
del sys.path[0]
try:
    ctypes.CDLL("libcuda.so.1")
except OSError:
    stub = sys.argv[1]
    stub and ctypes.CDLL(stub, ctypes.RTLD_GLOBAL)
if sys.argv[2]:
    import torch
for name, path in zip(sys.argv[3::2], sys.argv[4::2]):
    with open(path, "rb") as file:
        is_module = ("PyInit_" + name.rpartition(".")[2]).encode() in file.read()
    if is_module:
        from importlib import machinery, util
        util.module_from_spec(util.spec_from_loader(name, machinery.ExtensionFileLoader(name, path)))
    else:
        ctypes.CDLL(path)
"""


def module_name(path: Path, top: Path) -> str:
    return ".".join([*path.relative_to(top).parts[:-1], path.name.partition(".")[0]])


def check_gpu_code(files: list[Path], arch: str) -> list[int]:
    """The targets that are there."""
    code = {path: {found.sm for found in gpu_code(path)} for path in files}
    if not any(code.values()):
        raise BuildFailure(
            "built-without-cuda",
            "the build ended well, but made no GPU code",
            "its script chose a build for the CPU, or hid a failure; the log shows which, and the variable to set",
        )
    for path, found in code.items():
        if found and (
            lacking := [name for name, _ in architectures.parse(arch) if int(name.rstrip("af")) not in found]
        ):
            raise BuildFailure(
                "no-kernel-image",
                f"{path.name} has no code for sm_{lacking[0]}",
                "its build passes our nvcc by, or links objects that were shipped with it; delete those",
            )
    return sorted(set().union(*code.values()))


def check_imports(
    interpreter: Interpreter, modules: dict[str, Path], environ: Mapping[str, str], stub: Path, has_torch: bool
) -> bytes:
    """What Python said, if they do not load. With no driver, the toolkit's stub stands in."""
    named = [str(word) for pair in modules.items() for word in pair]
    command = [str(interpreter.program), "-c", _LOAD, str(stub) if stub.exists() else "", "torch" * has_torch, *named]
    done = subprocess.run(command, env=environ, stdin=subprocess.DEVNULL, capture_output=True, check=False)
    return (done.stderr or b"ImportError: Python crashed while it loaded the module\n") if done.returncode else b""
