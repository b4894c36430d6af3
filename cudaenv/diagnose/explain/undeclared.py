"""From a name or a header that is lacking, to the release of torch or CUDA that brought it or dropped it."""

import re

from cudaenv.catalog import names, repairs
from cudaenv.diagnose.summary import EnvironmentSummary

# Any other name that stands without its namespace may be the project's own.
_ONLY_TORCHS = re.compile(r"(at|c10|torch)_|th[a-z]{2,}|gpuatomic|.*/")


def cause_of_name(known: dict[str, str], summary: EnvironmentSummary) -> tuple[str, dict[str, str]] | None:
    """With values for its fix.

    `known` has a `name`, or a `member` of one of torch's namespaces or classes, or a `module` of its Python.
    """
    if "module" in known:
        return _of_torch("torch_python", ".".join(filter(None, [known["module"], known.get("member")])), known, summary)
    name = known.get("member") or known["name"]
    if ("member" in known or _ONLY_TORCHS.match(name)) and (found := _of_torch("torch", name, known, summary)):
        return found
    if "member" not in known:
        nvcc, releases = known.get("nvcc", summary.cuda), names.releases_with("cuda", name)
        if releases and releases.came_after(nvcc):
            return "nvcc-too-old", {"minimum": str(releases.first)}
        if releases and releases.went_before(nvcc):
            return "source-needs-older-cuda", {"last_cuda": str(releases.last)}
    return None


def _of_torch(
    table: str, name: str, known: dict[str, str], summary: EnvironmentSummary
) -> tuple[str, dict[str, str]] | None:
    torch, releases = known.get("torch", summary.torch), names.releases_with(table, name)
    if releases and releases.came_after(torch):
        return "torch-too-old", {"first_torch": str(releases.first)}
    if releases and releases.went_before(torch):
        return "torch-api-removed", {"last_torch": str(releases.last)}
    return None


def is_repaired(lines: list[str]) -> bool:
    """Whether one of `build`'s repairs is for this error."""
    text = "\n".join(lines)
    return any(
        re.search(pattern, text) for row in repairs.header_repairs() for pattern in (row.error, row.source) if pattern
    )
