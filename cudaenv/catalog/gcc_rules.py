"""Which gcc goes with which CUDA and torch."""

from cudaenv.base.versions import minor, numbers
from cudaenv.catalog import facts

OLDEST_PACKAGED = "7"  # conda-forge has nothing older


def choose(cuda: str, torch: str | None = None) -> str:
    """The major version to use: the release's own choice, moved only as far as this torch requires."""
    row = facts.cuda(cuda)
    by_distance = sorted(range(row.gcc_min, row.gcc_max + 1), key=lambda major: abs(major - row.gcc))
    fitting = (major for major in by_distance if not known_bad(cuda, str(major)))
    return str(next((major for major in fitting if not (torch and torch_objection(torch, cuda, str(major)))), row.gcc))


def known_bad(cuda: str, gcc: str) -> str | None:
    """Why a pair that nvcc accepts fails in practice."""
    for row in facts.load("compatibility")["bad_pairs"]:
        if _within(cuda, *row["cuda"]) and _within(gcc, *row["gcc"]):
            return f"gcc {gcc} is known to fail with CUDA {minor(cuda)}: {row['why']}"
    return None


def nvcc_objection(cuda: str, gcc: str, newest: int | None = None) -> str | None:
    """Why nvcc refuses this gcc. `newest` is the limit in the toolkit's own host_config.h, once that is known."""
    row, major = facts.cuda(cuda), numbers(gcc)[0]
    if newest is None and not facts.is_beyond_catalog(cuda):
        newest = row.gcc_max
    if newest is not None and major > newest:
        return f"CUDA {minor(cuda)} accepts gcc up to {newest}, not {gcc}"
    if major < row.gcc_min:
        return f"CUDA {minor(cuda)} needs gcc {row.gcc_min} or later, not {gcc}"
    return None


def may_relax(cuda: str, gcc: str) -> bool:
    """Whether this is the last resort for a release that needs an older gcc than conda-forge has."""
    return facts.cuda(cuda).gcc_max < int(OLDEST_PACKAGED) == numbers(gcc)[0]


def torch_objection(torch: str, cuda: str, gcc: str) -> str | None:
    row = facts.torch(torch) or (facts.torch_minors()[-1] if numbers(torch) > (2,) else None)
    if row is None:
        return None
    if (*numbers(gcc), 99) < numbers(row.gcc_min):  # a bare major stands for its last release
        return f"torch {torch} needs gcc {row.gcc_min} or later, not {gcc}"
    newest = row.gcc_max.get(minor(cuda))
    if newest is not None and numbers(gcc)[0] > newest:
        return f"torch {torch} accepts gcc up to {newest} with CUDA {minor(cuda)}, not {gcc}"
    return None


def predated_flags(gcc: str) -> list[str]:
    """Shell patterns of the hardening and debugging flags that a Python may pass, and this gcc does not know."""
    return [flag for flag, first in facts.load("compatibility")["first_gcc_with"].items() if numbers(gcc)[0] < first]


def glibcxx(gcc: str) -> str | None:
    """The newest symbol version that code from this gcc can need of libstdc++."""
    known: dict[str, str] = facts.load("compatibility")["glibcxx"]
    return known.get(str(numbers(gcc)[0]))


def _within(version: str, low: str, high: str) -> bool:
    first, last = numbers(low), numbers(high)
    return first <= numbers(version)[: len(first)] <= last
