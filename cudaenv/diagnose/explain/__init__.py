"""Naming the cause in a failed build's log."""

from typing import BinaryIO, NamedTuple

from cudaenv.base.versions import major, minor, numbers, parse_cuda
from cudaenv.catalog import components, facts, gcc_rules
from cudaenv.diagnose.explain import rules
from cudaenv.diagnose.explain.excerpt import excerpt
from cudaenv.diagnose.explain.scan import Hit, scan

# With another torch in pip's own environment, these are only symptoms.
_CAUSED_BY_ISOLATION = ("torch-cuda-major-mismatch", "torch-cuda-minor-mismatch", "torch-cpu-only")


class Verdict(NamedTuple):
    cause: str
    summary: str
    evidence: list[str]
    fix: str


def explain(log: BinaryIO, *more: object) -> Verdict:
    """The surest rule wins, and among equally sure ones the earliest in the log."""
    book = rules.load()
    hits = scan(excerpt(log, book.signs), book.patterns())
    found = {name: next((hits[p] for p in patterns if p in hits), None) for name, patterns in book.context.items()}
    known = {name: hit.groups.get("v", "yes") for name, hit in found.items() if hit}
    known |= {name: minor(parse_cuda(known[name]) or "") for name in ("nvcc", "torch_cuda") if name in known}
    matches = [
        (rule.rank, hits[pattern].position, number)
        for number, rule in enumerate(book.rules)
        for pattern in rule.match
        if pattern in hits and _applies(rule, hits, known)
    ]
    if not matches:
        return _verdict("unknown", [], {}, None)
    _, position, number = min(matches)
    rule = book.rules[number]
    hit = next(hits[pattern] for pattern in rule.match if pattern in hits and hits[pattern].position == position)
    known |= hit.groups
    cause = rule.cause or (_mismatch(known) if rule.decide == "mismatch" else _arch(known))
    if found["isolated"] and cause in _CAUSED_BY_ISOLATION:
        fix = "pip fetched another torch to build against; use yours: cudaenv exec pip install --no-build-isolation ."
        return _verdict(cause, found["isolated"].lines + hit.lines, known, fix)
    return _verdict(cause, hit.lines, known, rule.fix)


def _applies(rule: rules.Rule, hits: dict[rules.Pattern, Hit], known: dict[str, str]) -> bool:
    if rule.only_if == "majors-differ" and len({major(known[n]) for n in ("nvcc", "torch_cuda") if n in known}) < 2:
        return False
    required = not rule.requires or any(pattern in hits for pattern in rule.requires)
    return required and not any(pattern in hits for pattern in rule.unless)


def _mismatch(known: dict[str, str]) -> str:
    both = "nvcc" in known and "torch_cuda" in known
    same_major = both and major(known["nvcc"]) == major(known["torch_cuda"])
    return "torch-cuda-minor-mismatch" if same_major else "torch-cuda-major-mismatch"


def _arch(known: dict[str, str]) -> str:
    sm, newest = int(known["sm"]), facts.cuda_minors()[-1]
    if "nvcc" in known and sm not in facts.cuda(known["nvcc"]).sm:
        earlier = [row for row in facts.cuda_minors() if numbers(row.version) < numbers(known["nvcc"])]
        dropped = sm < min(facts.cuda(known["nvcc"]).sm) or any(sm in row.sm for row in earlier)
    else:
        # An nvcc that is not named is taken to be recent, unless the Python beside it is very old.
        dropped = sm < 60 or (sm < min(newest.sm) and "old_python" not in known)
    return "arch-too-old-for-nvcc" if dropped else "arch-too-new-for-nvcc"


def _verdict(cause: str, evidence: list[str], known: dict[str, str], fix: str | None) -> Verdict:
    entry = rules.load().causes[cause]
    values = _values(known)
    for template in [fix] if fix else entry["fix"]:
        try:
            return Verdict(entry.get("id", cause), entry["summary"], evidence, template.format_map(values))
        except KeyError:
            continue  # the log does not give a version that this wording needs
    raise AssertionError(f"the last fix of {cause} must need no version")


def _values(known: dict[str, str]) -> dict[str, str]:
    """What the wording of a fix may refer to."""
    values = dict(known)
    cuda = next((known[name] for name in ("torch_cuda", "nvcc") if facts.matching_releases(known.get(name, "?"))), None)
    if cuda:
        values |= {"cuda": cuda, "gcc": gcc_rules.choose(cuda)}
    values["cuda_option"] = f" --cuda {cuda}" if cuda and "torch_cuda" in known else ""
    values["cuda_argument"] = f" {cuda}" if cuda else ""
    extra = next((name for name in components.extra_names() if known.get("file", "").startswith(name)), None)
    values["with_option"] = f" --with {extra}" if extra and extra not in components.wanted(minimal=False) else ""
    values["arch"] = facts.cuda(known.get("nvcc") or cuda or "11.8").blind_arch
    having = [row.version for row in facts.cuda_minors() if int(known.get("sm", 0)) in row.sm]
    if having:
        values |= {"first_with_sm": having[0], "last_with_sm": having[-1]}
    return values
