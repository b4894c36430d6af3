"""Reading a CUDA home, whoever laid it out."""

import json
import os
import re
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.files import children, read_text
from cudaenv.base.host import OS


def nvcc_of(home: Path) -> Path:
    return home / "bin" / f"nvcc{OS.EXE}"


def include_folder(home: Path) -> Path:
    candidates = [*(target / "include" for target in children(home / "targets")), home / "include"]
    return next((folder for folder in candidates if os.path.exists(folder / "cuda_runtime.h")), candidates[-1])


def library_folder(home: Path) -> Path:
    candidates = [*(target / "lib" for target in children(home / "targets")), home / "lib64", home / "lib"]
    holds_runtime = (folder for folder in candidates if any(p.name.startswith("libcudart") for p in children(folder)))
    return next(holds_runtime, home / "lib64")


def nvcc_version(context: Context, nvcc: Path | str) -> str | None:
    found = re.search(r"release [0-9.]+, V([0-9]+\.[0-9]+\.[0-9]+)", context.output_of(nvcc, "--version"))
    return found.group(1) if found else None


def gcc_version(context: Context, gcc: Path | str) -> str | None:
    """None if the program is not gcc."""
    macros = dict(re.findall(r"#define (\w+) (\d+)", context.output_of(gcc, "-dM", "-E", "-x", "c", os.devnull)))
    if "__GNUC__" not in macros or "__clang__" in macros:
        return None
    return ".".join(macros[name] for name in ("__GNUC__", "__GNUC_MINOR__", "__GNUC_PATCHLEVEL__"))


def stated_version(home: Path) -> str | None:
    """The release that version.json or version.txt names."""
    try:
        text = str(json.loads(read_text(home / "version.json"))["cuda"]["version"])
    except (OSError, ValueError, KeyError, TypeError):
        text = read_text(home / "version.txt") if (home / "version.txt").is_file() else ""
    found = re.search(r"\b[0-9]{1,2}\.[0-9]{1,2}\.[0-9]{1,4}\b", text)
    return found.group() if found else None


def gcc_limit(home: Path) -> int | None:
    """The newest gcc that this toolkit's nvcc accepts."""
    found = re.search(r"#if\s+__GNUC__\s*>\s*(\d+)", _host_config(home))
    return int(found.group(1)) if found else None


def msvc_limits(home: Path) -> tuple[int, int] | None:
    """The lowest and highest _MSC_VER that this toolkit's nvcc accepts."""
    found = re.search(r"#if\s+_MSC_VER\s*<\s*(\d+)\s*\|\|\s*_MSC_VER\s*>(=?)\s*(\d+)", _host_config(home))
    return (int(found.group(1)), int(found.group(3)) - bool(found.group(2))) if found else None


def _host_config(home: Path) -> str:
    paths = [include_folder(home) / name for name in ("crt/host_config.h", "host_config.h")]
    return next((read_text(path) for path in paths if path.is_file()), "")
