"""pip's requirements files and conda's environment files."""

import os
import re
from pathlib import Path
from typing import Any

from packaging.markers import InvalidMarker, Marker, UndefinedEnvironmentName
from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import read_text
from cudaenv.base.versions import minor, numbers
from cudaenv.project.constraints import CPU, Notes, build_in

_TOOLKIT_PACKAGES = ("cudatoolkit", "cudatoolkit-dev", "cuda-toolkit", "cuda-version", "cuda")
_SIBLINGS = ("torchvision", "torchaudio")


def read_requirements(path: Path, notes: Notes, seen: set[Path]) -> None:
    """`seen` gathers the files that were read, the included ones too."""
    if path.resolve() in seen or not os.path.isfile(path):
        return
    seen.add(path.resolve())
    for line in re.sub(r"\\[ \t]*\n", " ", read_text(path)).splitlines():
        read_requirement(line, path.parent, notes, seen)


def read_requirement(line: str, folder: Path, notes: Notes, seen: set[Path]) -> None:
    line = re.sub(r"(^|\s)#.*", "", line).strip()
    if included := re.fullmatch(r"(?:-r|-c|--requirement|--constraint)[\s=]*(?:file:)?(.+)", line):
        read_requirements(folder / included.group(1).strip("\"' "), notes, seen)
        return
    for url in re.findall(r"(?:^|\s)(?:-i|-f|--index-url|--extra-index-url|--find-links)[\s=]*(\S+)", line):
        notes.add_index(url.strip("\"'"))
    text = re.split(r"(?:^|\s)--?[a-z]", line)[0].strip()
    if re.fullmatch(r"[\w.-]+=[^=].*", text):  # what `conda list --export` writes
        read_conda_spec(text, notes)
        return
    try:
        requirement = Requirement(text)
    except InvalidRequirement:  # pip also takes a wheel's bare address
        address, _, marker = text.partition(";")
        if applies_here(marker):
            notes.add_wheel(address.strip())
        return
    if not applies_here(str(requirement.marker or "")):
        return
    if requirement.url and ".whl" in requirement.url:
        notes.add_wheel(requirement.url)
    else:
        add_package(requirement.name, str(requirement.specifier), notes)


def add_package(name: str, specifier: str, notes: Notes) -> None:
    name = canonicalize_name(name)
    if name == "torch":
        notes.add_torch(specifier)
    elif name in _SIBLINGS:
        notes.hints += filter(None, [build_in(specifier)])
    elif re.fullmatch(r"nvidia-cuda-runtime(-cu\d+)?", name) and (found := re.match(r"==\s*(\d+\.\d+)", specifier)):
        notes.hints.append(found.group(1))


def applies_here(marker: str) -> bool:
    """Only the platform is judged: the project's Python is not ours."""
    if not re.search(r"platform|os_name", marker):
        return True
    without_python = re.sub(r"(python\w*|extra)\s*[=<>!~]+\s*['\"][^'\"]*['\"]", "os_name != ''", marker)
    try:
        return Marker(without_python).evaluate()
    except (InvalidMarker, UndefinedEnvironmentName):
        return True


def read_environment(path: Path, notes: Notes, seen: set[Path]) -> None:
    import yaml

    text = read_text(path).replace("\t", "  ").replace("\N{NO-BREAK SPACE}", " ")  # as editors and web pages leave it
    try:
        document: Any = yaml.load(text, Loader=yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        where = getattr(error, "problem_mark", None)
        raise CudaenvError(f"{path.name}{f':{where.line + 1}' if where else ''} is not valid YAML") from None
    dependencies = document.get("dependencies") if isinstance(document, dict) else None
    for item in dependencies if isinstance(dependencies, list) else []:
        if isinstance(item, str):
            read_conda_spec(item, notes)
        elif isinstance(item, dict) and isinstance(item.get("pip"), list):
            for line in item["pip"]:
                read_requirement(str(line), path.parent, notes, seen)


def read_conda_spec(spec: str, notes: Notes) -> None:
    channel, _, rest = spec.strip().lower().rpartition("::")
    found = re.match(r"([\w.-]+)\s*(==|[<>!~]=|[<>=])?\s*([^=\s]*(?:,[<>]=?[^=\s]*)*)[=\s]*(\S*)", rest)
    if not found:
        return
    name, operator, version, build = found.groups()
    exact = operator in (None, "=", "==") and len(numbers(version)) >= 2
    if build == "pypi_0":
        add_package(name, f"=={version}", notes)
    elif name in ("pytorch", "pytorch-gpu", "pytorch-cpu"):
        specifier = (
            f"=={version.rstrip('.*')}" if exact else f"{operator}{version}" if operator not in (None, "=") else ""
        )
        notes.add_torch(specifier, by_conda=True)
        notes.tags += filter(None, [CPU if name == "pytorch-cpu" else build_in(build)])
    elif name == "pytorch-cuda" and exact:
        notes.tags.append(minor(version))
    elif name == "cpuonly":
        notes.tags.append(CPU)
    elif re.fullmatch(r"cuda\d{2,3}", name):
        notes.hints += filter(None, [build_in(name)])
    elif name in _TOOLKIT_PACKAGES:
        notes.hints += [minor(version)] if exact else re.findall(r"label/cuda-(\d+\.\d+)", channel)
