"""From the exception that ended a log, by `setup`'s tables, to the package that is missing or has moved on."""

import re
import shlex
from typing import NamedTuple

from cudaenv.base.versions import numbers
from cudaenv.catalog import distributions, recipes
from cudaenv.diagnose.explain.job import Job
from cudaenv.diagnose.summary import EnvironmentSummary

_EXCEPTION = re.compile(r"(?m)\b(?:ModuleNotFound|Import|Attribute|Type|Assertion)Error: [^\n]{1,600}")
_MISSING_NAME = (
    r"No module named '?(?P<module>[\w.]+)",
    r"cannot import name '(?P<name>\w+)' from (?:partially initialized module )?'(?P<module>[\w.]+)'",
    r"'(?P<module>[\w.]+)' (?:object )?has no attribute '(?P<name>\w+)'",
    r"`(?P<module>np)\.(?P<name>\w+)` was removed",
)
_STATED_RANGE = re.compile(r"[Pp]lease install ([\w-]+)((?:,? ?[<>=]=?[\w.]*\w)+)")
_COMPILED = re.compile(r"(?:^|[._])(_C|_ext|cuda|gpu|CUDA)(?:$|[._])")
_SET_UP = "cudaenv setup --nearest\nit installs the packages of the project's own time in .venv"


class Fault(NamedTuple):
    reason: str
    summary: str
    fix: str
    line: str = ""


def python_fault(text: str, job: Job, summary: EnvironmentSummary) -> Fault | None:
    line = next(reversed(_EXCEPTION.findall(text)), "").strip()
    missing = next(filter(None, (re.search(pattern, line) for pattern in _MISSING_NAME)), None)
    if stated := _STATED_RANGE.search(line):
        wanted = stated[1].lower() + stated[2].replace(" ", "")
        fault: Fault | None = Fault("dependency-drift", f"the code needs {wanted}", _installing(wanted, summary))
    elif missing:
        parts = ["numpy" if missing["module"] == "np" else missing["module"], missing.groupdict().get("name")]
        fault = _of_name(".".join(filter(None, parts)), line, job, summary)
    elif re.search(r"missing \d+ required positional|unexpected keyword argument", line) and job.program:
        fault = Fault("dependency-drift", "a call no longer fits the package that it goes to", _SET_UP)
    else:
        fault = None
    return fault and fault._replace(line=line)


def _of_name(name: str, line: str, job: Job, summary: EnvironmentSummary) -> Fault | None:
    top, is_absent = name.partition(".")[0], "No module named" in line
    for row in distributions.known_breaks():
        is_removed = any(f"{name}.".startswith(f"{one}.") for one in row.removed)
        if is_removed and not summary.has_below(row.name, row.version):
            # The project's torch or Python may allow no older one, which only `setup` can weigh.
            is_tied = distributions.comes_with_torch(row.name) or row.name == "python"
            fix = _SET_UP if is_tied else f"{summary.pip} install {shlex.quote(f'{row.name}<{row.version}')}"
            return Fault("dependency-drift", f"{row.name} {row.version} removed {name}", fix)
    having = [one for one in recipes.all_recipes().values() if top in one.imports and one.source != "companion"]
    if having and is_absent and (name == top or _COMPILED.search(name)):
        is_first_major = any(one.name == top and numbers(one.version) < (2,) for one in summary.packages)
        recipe = having[-1] if is_first_major else having[0]
        fix = _SET_UP if len(having) > 1 and name == top else f"cudaenv build {recipe.name}"
        return Fault("dependency-missing", f"{name} comes from the CUDA package {recipe.name}", fix)
    package = distributions.of_import(tuple(name.split(".")))
    if package and is_absent and name == top:
        fix = _SET_UP if distributions.comes_with_torch(package) else f"{summary.pip} install {package}"
        return Fault("dependency-missing", f"{package} is not installed", fix) if job.program else None
    if not package and _COMPILED.search(name) and "has no attribute" not in line:
        return Fault("extension-not-built", f"{name} has not been built, or not where it is imported", "cudaenv build")
    if package and job.program:
        return Fault("dependency-drift", f"this release of {package} has no {name}", _SET_UP)
    return None


def _installing(requirement: str, summary: EnvironmentSummary) -> str:
    name = re.split(r"[<>=]", requirement)[0]
    if name == "mmcv" and re.search(r">=1\.", requirement):  # its kernels were a distribution of their own
        requirement = requirement.replace("mmcv", "mmcv-full")
    command = "cudaenv build" if recipes.named(name) else f"{summary.pip} install"
    return f"{command} {shlex.quote(requirement)}"
