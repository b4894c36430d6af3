"""Filling in a fix, from what the log shows and what the user has. Its first line is a command, where one can help."""

import os
import re
import shlex
from pathlib import Path

from cudaenv.base.versions import major, minor, numbers
from cudaenv.catalog import architectures, components, distributions, facts, gcc_rules, programs, recipes, torch_fit
from cudaenv.diagnose.explain.job import Job
from cudaenv.diagnose.summary import EnvironmentSummary

_PAST_REPAIR = (
    "no repair covers this. `cudaenv doctor` checks this machine; and if you have not run it, `cudaenv setup` "
    "takes the torch and CUDA that the project names"
)


def word(templates: list[str], known: dict[str, str], job: Job, summary: EnvironmentSummary) -> str:
    """The first wording whose values are all known."""
    values = _values(known, job, summary)
    for template in templates:
        try:
            fix = template.format_map(values)
        except KeyError:
            continue
        if job.by_build and fix.partition("\n")[0] == values["rebuild"]:
            continue
        is_a_build = "{rebuild}" in template or ("{again}" in template and not job.program)
        if is_a_build and not job.by_build and "\n" not in fix:
            fix += f"\nor, by hand: {values['by_hand']}"
        return fix
    return _PAST_REPAIR


def installing(name: str, bounds: str, summary: EnvironmentSummary) -> str:
    """The command for one package. The installer would get a CUDA package without its kernels, or a stranger's."""
    recipe = recipes.named(name)
    if distributions.comes_with_torch(name) or (recipe and (recipe.source == "companion" or recipe.loads_libraries)):
        return summary.set_up
    is_built = recipe and (recipe.source != "wheel" or recipe.per_cuda)
    return f"{'cudaenv build' if is_built else f'{summary.pip} install'} {shlex.quote(name + bounds)}"


def first_release_with(sm: str) -> str | None:
    """Of a target such as 90, 90a or 120f."""
    number, suffix = int(sm.rstrip("af")), sm.lstrip("0123456789")
    floor = facts.load("compatibility")["first_cuda_with_suffix"].get(suffix, "0")
    having = (row.version for row in facts.cuda_minors() if number in row.sm and numbers(row.version) >= numbers(floor))
    return next(having, None)


def _values(known: dict[str, str], job: Job, here: EnvironmentSummary) -> dict[str, str]:
    # What the log says comes first, since it may be from another environment.
    is_same_torch = known.get("torch", here.torch) == here.torch
    summary = here._replace(
        torch=known.get("torch", here.torch),
        torch_cuda=known.get("torch_cuda") or (here.torch_cuda if is_same_torch else None),
        python=known.get("python", here.python),
        gpus=_gpu(known.get("gpu")) or here.gpus or _gpu(known.get("target")),
        uses_uv=here.uses_uv or job.uses_uv,
        is_windows=here.is_windows or "windows" in known,
    )
    if "unobtainable" in known:
        summary = summary._replace(unobtainable=summary.unobtainable | {known["unobtainable"]})
    values = {**known, **_commands(job, summary), **_toolkits(known, summary), **_torches(known, summary)}
    if summary.root and not job.by_build and "first_torch" in known and job.program:
        values["projects_later_torch"] = f"{summary.set_up} --fresh --torch '>={known['first_torch']}'"
    if summary.root and "set_up" in values and "first_torch" not in known and not job.by_build:
        values["projects_torch"] = f"{summary.set_up} --fresh"
    headers = facts.load("building")["system_headers"]
    if row := next((one for one in headers if re.match(one["header"], known.get("header", ""), re.I)), None):
        values["system_package"] = row["conda"]
    if (program := programs.of_command(known.get("tool", "").lower())) and not summary.is_windows:
        values["with_program"] = f"{summary.set_up} --program {program.name}"
    if recipes.named(known.get("distribution", "")):
        values["from_recipe"] = installing(known["distribution"], "", summary)
    cuda = values.get("cuda")
    if cuda:
        gpus = [sm for sm in summary.gpus if sm >= min(facts.cuda(cuda).sm)]
        arch = architectures.for_gpus(cuda, gpus, None)
        if "lacking" in known and not gpus:
            arch = architectures.from_at_least(arch, int(known["lacking"]) + 1, cuda)
        if "lacking" not in known or known["lacking"] not in [name for name, _ in architectures.parse(arch)]:
            values["arch"] = shlex.quote(arch)
    if name := components.holding(f"{known.get('file', '')}.h"):
        torch = facts.torch(summary.torch or "")
        cudnn = known.get("cudnn") or (torch and torch.cudnn.get(cuda or ""))
        values["with"] = f"cudnn={major(cudnn)}" if name == "cudnn" and cudnn else name
    return values


def _gpu(dotted: str | None) -> tuple[int, ...]:
    return (int(dotted.replace(".", "")),) if dotted else ()


def _commands(job: Job, summary: EnvironmentSummary) -> dict[str, str]:
    build, package = f"cudaenv build{job.argument}", shlex.quote(job.package or ".")
    recipe = recipes.named(job.package)
    for_pip = shlex.quote(recipe.git_address()) if recipe and recipe.source == "git" else package
    fresh = " --no-cache-dir --force-reinstall --no-deps" if job.program or job.is_editable else ""
    installer = "uv pip" if summary.uses_uv else "pip"
    editable = "-e " if job.is_editable else ""
    is_local = not job.package or job.package.startswith((".", "/", "~"))
    may_have_submodules = is_local and not _lists_no_submodule(job, summary)
    folder = f" -C {package}" if job.package else ""
    repaired = f"cudaenv local --repair && {summary.runner} {job.program}" if job.program else build
    return {
        **({"fetch_submodules": f"git{folder} submodule update --init --recursive"} if may_have_submodules else {}),
        **({"set_up": summary.set_up} if is_local else {}),
        **({"set_up_if_unknown": summary.set_up} if not (job.package or summary.torch or summary.cuda) else {}),
        **({"set_up_here": summary.set_up} if summary.root else {}),
        "set_up_anyway": summary.set_up,
        **({} if summary.has_below("numpy", "2") else {"older_numpy": f"{summary.pip} install 'numpy<2'"}),
        "pip": summary.pip,
        "python_here": summary.running("python"),
        "runner": summary.runner,
        "package": package,
        "argument": job.argument,
        "rebuild": build,
        "again": f"{summary.runner} {job.program}" if job.program else build,
        **({} if summary.is_windows else {"repaired": repaired}),
        "by_hand": f"{summary.runner} {installer} install --no-build-isolation{fresh} {editable}{for_pip}",
        **({"program": summary.running(job.program)} if job.program else {}),
        **({"with_toolchain": f"{summary.runner} {job.program}"} if job.program else {}),
    }


def _lists_no_submodule(job: Job, summary: EnvironmentSummary) -> bool:
    """Known only for a folder of the project that `explain` is run in."""
    if not (summary.root and summary.directory):
        return False
    folder = Path(os.path.abspath(summary.directory / job.package))
    inside = [one for one in (folder, *folder.parents) if one.is_relative_to(summary.root)]
    return bool(inside) and not any(os.path.exists(one / ".gitmodules") for one in inside)


def _toolkits(known: dict[str, str], summary: EnvironmentSummary) -> dict[str, str]:
    """`select`, `upgrade` and `pair` each end in `&& `, or are empty where the user has that already."""
    nvcc, wanted = known.get("nvcc") or summary.cuda, summary.torch_cuda
    suits = summary.cuda and (not wanted or major(summary.cuda) == major(wanted)) and not known.get("exact")
    cuda = summary.cuda if suits else wanted or nvcc
    cuda = cuda if cuda and facts.is_plausible(cuda) else None
    values = {"select": _selecting(cuda, summary) if cuda and (wanted or suits) else "cudaenv sync && "}
    if cuda in summary.unobtainable:
        # Another of its major version will do, unless the build insists, and then it is torch that must change.
        insists = known.get("exact") and major(cuda or "") == major(nvcc or "")
        other_torch = summary.torch_command(lambda _, built_for: built_for not in summary.unobtainable)
        if insists and not other_torch:
            return {"only_cuda": str(cuda)}
        change = f"{other_torch} && " if insists else ""
        return {"select": f"{change}cudaenv sync --nearest && "}
    if cuda:
        gcc = gcc_rules.choose(cuda, summary.torch)
        if known.get("own_gcc") == gcc and int(gcc) > int(gcc_rules.OLDEST_PACKAGED):
            gcc = str(int(gcc) + (1 if known.get("newer_gcc") else -1))  # our usual one is what failed
        is_present = (cuda, gcc) == (summary.cuda, summary.gcc)
        pair = f"cudaenv install {cuda} --gcc {gcc} && cudaenv local {cuda} --gcc {gcc} && "
        values |= {"cuda": cuda, "pair": "" if is_present else pair}
    if minimum := _minimum(known, nvcc):
        values["minimum"] = minimum
        candidates = [one for one in (summary.cuda, wanted) if one and numbers(one) >= numbers(minimum)]
        better = next((one for one in candidates if major(one) == major(wanted or one)), minimum)
        uses_torch = summary.torch or wanted or "uses_torch" in known
        if not (wanted or summary.cuda) and known.get("feature", "").startswith("c++"):
            values["upgrade"] = "cudaenv sync && "  # it is torch that asks for a standard, and its own CUDA has that
        elif major(better) == major(wanted or nvcc or better) or not uses_torch:
            values["upgrade"] = _selecting(better, summary)
    return values


def _selecting(cuda: str, summary: EnvironmentSummary) -> str:
    return "" if cuda == summary.cuda else f"cudaenv install {cuda} && cudaenv local {cuda} && "


def _minimum(known: dict[str, str], nvcc: str | None) -> str | None:
    first = facts.load("compatibility")["first_cuda_with"].get(known.get("feature", ""))
    found = known.get("minimum") or first or ("sm" in known and first_release_with(known["sm"]))
    if "past" in known and nvcc:
        found = next((row.version for row in facts.cuda_minors() if numbers(row.version) > numbers(nvcc)), None)
    return minor(found) if found and facts.is_plausible(minor(found)) else None


def _torches(known: dict[str, str], summary: EnvironmentSummary) -> dict[str, str]:
    """`new_torch` installs one that is within what the log asks for."""
    lowest_cuda = numbers(major(_minimum(known, None) or "0"))
    highest_cuda = numbers(known.get("last_cuda") or known.get("driver_cuda", "99")[:2].rstrip(".") + ".99")
    lowest_torch = numbers(known.get("first_torch", "0"))
    if "newer_torch" in known and not lowest_torch[0]:
        lowest_torch = (
            numbers(facts.torch_minors()[-1].version) if not summary.torch else (*numbers(summary.torch)[:2], 99)
        )

    def suits(row: facts.Torch, cuda: str) -> bool:
        return lowest_cuda <= numbers(cuda) <= highest_cuda and numbers(row.version) >= lowest_torch[:3]

    def keeps_the_toolkit(row: facts.Torch, cuda: str) -> bool:
        return suits(row, cuda) and cuda == summary.cuda and row.version == minor(summary.torch or "0")

    command = summary.torch_command(keeps_the_toolkit) or summary.torch_command(suits)
    values = {"new_torch": command} if command else {}
    runnable = {(row.version, cuda) for row, cuda in torch_fit.runnable_builds(list(summary.gpus), None)}
    is_known = summary.torch and summary.torch_cuda and facts.torch(summary.torch)
    if command and summary.gpus and is_known and (minor(str(summary.torch)), summary.torch_cuda) not in runnable:
        values["torch_for_gpu"] = command
    if command and summary.torch and not summary.torch_cuda:
        values["torch_with_cuda"] = command
    if "last_torch" in known:
        having = [row.version for row in facts.torch_minors() if numbers(row.version) <= numbers(known["last_torch"])]
        values |= {"old_torch": shlex.quote(bounds)} if (bounds := torch_fit.torch_range(having)) else {}
    if summary.torch and (row := facts.torch(summary.torch)):
        values |= {"torch": summary.torch, "torchvision": row.torchvision}
    return values
