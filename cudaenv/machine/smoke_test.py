"""The proof that a toolchain works: a real kernel, compiled and linked."""

import os
import re
import subprocess
from collections.abc import Mapping
from pathlib import Path

from cudaenv.base.host import OS
from cudaenv.base.versions import numbers

_PROGRAM = """\
__global__ void twice(int *values) { values[threadIdx.x] *= 2; }
int main(int count, char **) { if (count > 1) twice<<<1, 1>>>(0); }
"""
# Where nvcc and a gcc that it accepts are known to fall out. They add a third to the time.
_HARD_HEADERS = "#include <functional>\n#include <tuple>\n"
_INTERFERING = ("NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS", "GCC_EXEC_PREFIX", "COMPILER_PATH", "CPATH", "LIBRARY_PATH")


def compile_failure(
    nvcc: Path, cuda: str, scratch: Path, environment: Mapping[str, str], *, installing: bool
) -> str | None:
    """nvcc's complaint, or None if all is well. An install is judged without the user's compiler settings."""
    (scratch / "check.cu").write_text(_HARD_HEADERS * installing + _PROGRAM)
    if installing:
        environment = {name: value for name, value in environment.items() if name not in _INTERFERING}
    environment = {**environment, "TMPDIR": str(scratch)}  # /tmp may be full, or closed to programs
    dialect = ["-std=c++11"] if numbers(cuda) < (10,) and OS.USES_GCC else []  # gcc 5 starts in C++98
    command = [str(nvcc), *dialect, "check.cu", "-o", f"check{OS.EXE}"]
    try:
        done = subprocess.run(command, cwd=scratch, env=environment, capture_output=True, stdin=subprocess.DEVNULL)
    except OSError as error:
        return f"{nvcc}: {error.strerror}"
    if done.returncode == 0 and os.path.isfile(scratch / f"check{OS.EXE}"):
        return None
    lines = (done.stderr + done.stdout).decode("utf-8", "replace").strip().splitlines()
    errors = [line for line in lines if re.search(r"(?i)error|fatal|undefined|cannot|not found", line)] or lines
    return "\n".join(errors[:4]) or f"nvcc exited with {done.returncode} and printed nothing"
