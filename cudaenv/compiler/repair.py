"""One call of nvcc or gcc, with the repairs that it needs. A call that needs none runs as it was given."""

import os
import re
import subprocess
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.context import Context
from cudaenv.base.files import read_text
from cudaenv.catalog import architectures, facts, repairs
from cudaenv.catalog.repairs import STANDARD_FLAG, Repair
from cudaenv.machine.gpu import read_hardware
from cudaenv.project import c_code
from cudaenv.toolchain.launcher import PAYLOAD

JOURNAL = "_CUDAENV_JOURNAL"  # names a file that gets a line for each repair: its id, a tab, and a detail
HEADERS = PAYLOAD / "include"
_ASKS_FOR_STANDARD = re.compile(
    r"(?:#error|error:)[^\n]*?C\+\+(14|17|20) (?:or later|is required)|requires at least C\+\+(\d\d)"
)


class Call(NamedTuple):
    cuda: str
    arch: str  # the pin's; empty for none
    is_nvcc: bool
    program: str
    arguments: list[str]


def compile_with_repairs(context: Context, call: Call) -> tuple[int, bytes]:
    """The compiler's exit code and its complaints."""
    made: dict[str, list[str]] = {}
    arguments = _with_targets(context, call, made) if call.is_nvcc else call.arguments
    arguments = _with_absolute_includes(context, arguments, made)
    folders = [Path(folder) for folder in _include_folders(arguments)]
    torch_headers = next((folder for folder in folders if os.path.isfile(folder / "ATen/ATen.h")), None)
    torch = _torch_version(torch_headers)
    sources = [Path(word) for word in arguments if word.endswith(c_code.COMPILED) and os.path.isfile(word)]
    own = [
        folder
        for folder in folders
        if not re.search(r"/torch/(lib/)?include|/toolchains/|/include/python", str(folder))
    ]
    code = "\n".join(c_code.with_own_headers(source, own) for source in sources)

    arguments = _with_standard(arguments, _needed_standard(code, torch_headers, torch, call.cuda), made)
    possible = [repair for repair in repairs.header_repairs() if sources and repair.applies_to(torch, call.cuda)]
    needed = [repair for repair in possible if repair.is_needed_by(code)]
    while True:
        done = subprocess.run(
            [call.program, *arguments, *(flag for repair in needed for flag in _flags(repair))],
            env=context.environ,
            stderr=subprocess.PIPE,
            close_fds=False,
            check=False,
        )
        errors = _error_lines(done.stderr) if done.returncode > 0 and sources else ""
        more = [row for row in possible if row not in needed and row.error and re.search(row.error, errors)]
        asked = _ASKS_FOR_STANDARD.search(errors)
        raised = _with_standard(arguments, int(asked.group(1) or asked.group(2)), made) if asked else arguments
        if not more and raised == arguments:
            break
        arguments, needed = raised, needed + more
    _report(context, made | {repair.id: [""] for repair in needed})
    return done.returncode, done.stderr


def _error_lines(errors: bytes) -> str:
    return "\n".join(line[:600] for line in errors.decode(errors="replace").splitlines() if "error" in line)


def _flags(repair: Repair) -> list[str]:
    return ["-include", str(HEADERS / repair.header)] if repair.header else [f"-I{HEADERS / str(repair.folder)}"]


def _include_folders(arguments: list[str]) -> list[str]:
    pairs = zip(["", *arguments], arguments, strict=False)
    named = (
        word if before in ("-I", "-isystem") else re.sub(r"^(?:-I|-isystem=?)(.*)|.*", r"\1", word)
        for before, word in pairs
    )
    return list(filter(None, named))


def _with_absolute_includes(context: Context, arguments: list[str], made: dict[str, list[str]]) -> list[str]:
    """Before torch took up ninja, the compiler ran in the folder of setup.py."""
    start = context.environ.get("_CUDAENV_SETUP_FOLDER")

    def mended(word: str) -> str:
        is_lost = start and word.startswith("-I") and word[2:] and not os.path.exists(word[2:])
        return f"-I{path}" if is_lost and os.path.isdir(path := os.path.join(str(start), word[2:])) else word

    result = list(map(mended, arguments))
    if result != arguments:
        made[repairs.RELATIVE_INCLUDES] = [""]
    return result


def _torch_version(headers: Path | None) -> str | None:
    files = (folder / "version.py" for folder in headers.parents[:2]) if headers else ()
    found = (re.search(r"__version__ = .(\d[\d.]*)", read_text(file)) for file in files if file.is_file())
    return next((match.group(1) for match in found if match), None)


def _needed_standard(code: str, torch_headers: Path | None, torch: str | None, cuda: str) -> int:
    needs = (
        [repairs.lowest_standard("cccl_standard", cuda)] if re.search(r"include\s*.(thrust|cub|cuda)/", code) else []
    )
    if torch_headers and re.search(r"include\s*.(torch|ATen|c10|THC?)/", code):
        stated = re.search(r"C\+\+(\d\d) or later", read_text(torch_headers / "ATen/ATen.h"))
        needs.append(int(stated.group(1)) if stated else repairs.lowest_standard("torch_standard", torch or "0"))
    return max(needs, default=0)


def _with_standard(arguments: list[str], lowest: int, made: dict[str, list[str]]) -> list[str]:
    """In each spelling: -std=c++14, `--std c++14`, and inside -Xcompiler."""

    def raised(found: re.Match[str]) -> str:
        return found.group(1) + str(lowest) if repairs.standard_of(found.group(2)) < lowest else found.group()

    result = []
    for before, word in zip(["", *arguments], arguments, strict=False):
        start = "-std=" if before in ("-std", "--std") else ""
        result.append(word if word.startswith("-D") else STANDARD_FLAG.sub(raised, start + word).removeprefix(start))
    if result != arguments:
        made[repairs.STANDARD] = [""]
    return result


def _with_targets(context: Context, call: Call, made: dict[str, list[str]]) -> list[str]:
    """The pin's targets; with none, the call's own, less those that this nvcc does not have."""
    named = architectures.named_in(architectures.split_arguments(call.arguments)[0])
    arch = call.arch
    if not arch:
        known = [name for name in named if int(name.rstrip("af")) in facts.cuda(call.cuda).sm]
        if known == named or facts.is_beyond_catalog(call.cuda):
            return call.arguments
        gpus = sorted({gpu.sm for gpu in read_hardware(context).gpus})
        arch = architectures.joined(
            [*map(architectures.dotted_name, known), *architectures.for_gpus(call.cuda, gpus, None).split(";")]
        )
    result = architectures.retargeted(call.arguments, arch)
    if replaced := [
        name for name in named if name not in architectures.named_in(architectures.split_arguments(result)[0])
    ]:
        made[repairs.TARGETS] = replaced
    return result


def _report(context: Context, made: dict[str, list[str]]) -> None:
    if made and (journal := context.environ.get(JOURNAL)):
        with open(journal, "a", encoding="utf-8") as file:
            file.write("".join(f"{name}\t{detail}\n" for name, details in made.items() for detail in details))
    if made:
        context.reporter.note(f"cudaenv: repaired {', '.join(repairs.describe(n, set(d)) for n, d in made.items())}")
