"""From what a project names to the torch that this machine should have."""

import re
from pathlib import Path
from typing import NamedTuple

from packaging.specifiers import SpecifierSet

from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import numbers
from cudaenv.catalog import architectures, facts
from cudaenv.catalog.torch_fit import driver_runs, runnable_builds, runs
from cudaenv.machine.gpu import Hardware, read_hardware
from cudaenv.project.constraints import admits, build_in
from cudaenv.project.detect import Project, detect, project_root
from cudaenv.project.extensions import find_targets
from cudaenv.project.need import Bounds, Need, NewTorchError, NoTorchError, OpenChoiceError
from cudaenv.project.obstacles import TargetSources
from cudaenv.store.entries import Store

_Build = tuple[facts.Torch, str]


class Choice(NamedTuple):
    need: Need
    needs_repair: bool = False  # its torch is newer than the project's code


def choose(store: Store, python: Path | None, torch: str | None, makes_venv: bool, pinned: str | None) -> Choice:
    """`torch` is the value of --torch, and `pinned` the minor release in the pin."""
    if torch:
        return _named(store, torch)
    try:
        need = detect(store.context, python, ambient=not makes_venv)
    except NewTorchError as error:
        need = error.need._replace(cuda=_cuda_from_index(store, str(error.need.torch)))
    except (NoTorchError, OpenChoiceError) as error:
        if not (
            makes_venv and (error.bounds.evidence or isinstance(error, OpenChoiceError) or _builds_for_torch(store))
        ):
            raise
        return _within(store, error.bounds, pinned)
    if need.installed or need.framework != "torch":
        return Choice(need)
    if need.torch is None:
        bounds = Project(store.context).bounds()
        return _within(store, bounds._replace(evidence=need.evidence), need.cuda) if makes_venv else Choice(need)
    return _for_this_machine(store, need, pinned)


def _named(store: Store, text: str) -> Choice:
    found = re.fullmatch(r"(\d+\.\d+(?:\.\d+)?)(\+cu\d{2,3})?", text.strip().lower())
    row = found and facts.torch(found[1])
    if not found or not (row or numbers(found[1]) > numbers(facts.torch_minors()[-1].version)):
        raise CudaenvError(f"--torch {text}: there is no such torch", "give a version such as 2.7.1 or 2.7.1+cu128")
    version, cuda = facts.newest_patch(found[1]), build_in(found[2] or "")
    if not cuda:
        fitting = row and _best(_builds_of(row, row.cuda, read_hardware(store.context)))
        cuda = fitting[1] if fitting else (row.pypi or row.cuda[-1]) if row else _cuda_from_index(store, version)
    try:
        stated = Project(store.context).need().torch
    except CudaenvError:
        stated = None
    return Choice(Need(cuda, version, "--torch"), bool(stated and numbers(stated)[:2] < numbers(version)[:2]))


def _cuda_from_index(store: Store, torch: str) -> str:
    from cudaenv.sources.registry import Sources
    from cudaenv.sources.torch_wheels import default_cuda

    return default_cuda(Sources(store).downloads, torch)


def _for_this_machine(store: Store, need: Need, pinned: str | None) -> Choice:
    hardware, row = read_hardware(store.context), facts.torch(str(need.torch))
    if row is None:
        return Choice(need)
    if fitting := [cuda for _, cuda in _builds_of(row, [*need.alternatives, need.cuda], hardware)]:
        return Choice(need._replace(cuda=pinned if pinned in fitting else fitting[-1]))
    named = f"{need.evidence[0] if need.evidence else need.origin} names torch {need.torch} with CUDA {need.cuda}"
    problem = f"{named}, which {_shortcoming(need.cuda, hardware)}"
    possible = _allowed_by_sources(store, problem, hardware)
    order = [one.version for one in facts.torch_minors()]
    nearest = min(possible, key=lambda build: abs(order.index(build[0].version) - order.index(row.version) - 0.1))[0]
    torch, cuda = _best([build for build in possible if build[0] == nearest]) or possible[0]
    version = need.torch if torch == row else facts.newest_patch(torch.version)
    is_newer = numbers(torch.version) > numbers(row.version)
    remark = "the nearest that this machine runs"
    if torch != row:
        remark += "; the project's Python code may need changes for it"
    if is_newer:
        remark += ". repair=on mends its C++ and CUDA where that is possible"
    warning = f"{problem}; using torch {version} with CUDA {cuda}, {remark}"
    return Choice(
        need._replace(cuda=cuda, torch=version, warnings=(*need.warnings, warning)), torch != row or cuda != need.cuda
    )


def _within(store: Store, bounds: Bounds, cuda: str | None) -> Choice:
    """The newest torch that the bounds, the sources and the machine allow, for `cuda` if one can be."""
    hardware = read_hardware(store.context)
    possible = _allowed_by_sources(store, f"the project asks for {bounds}", hardware)
    possible = [
        build
        for build in possible
        if admits(bounds.torch, build[0].version) and numbers(build[1]) >= numbers(bounds.lowest_cuda or "0")
    ]
    possible = [build for build in possible if build[1] == cuda] or possible
    if not possible:
        raise CudaenvError(
            f"no torch within {bounds} runs on {_machine(hardware)}", "give --torch VERSION to try another"
        )
    torch, cuda = _best([build for build in possible if build[0] == possible[-1][0]]) or possible[-1]
    patches = (f"{torch.version}.{patch}" for patch in range((*numbers(torch.newest), 0, 0, 0)[2], -1, -1))
    version = next((one for one in patches if one in SpecifierSet(bounds.torch)), facts.newest_patch(torch.version))
    origin = bounds.evidence[0].file if bounds.evidence else "the newest that fits"
    warning = f"the project names no exact torch, only {bounds}; using the newest that fits this machine"
    return Choice(Need(cuda, version, origin, evidence=bounds.evidence, warnings=(warning,)), needs_repair=True)


def _builds_of(row: facts.Torch, releases: list[str], hardware: Hardware) -> list[_Build]:
    return [(row, cuda) for cuda in releases if runs(row, cuda, [gpu.sm for gpu in hardware.gpus], hardware.driver)]


def _best(builds: list[_Build]) -> _Build | None:
    """Of one torch: PyPI's build, which needs no other index; else the oldest, which asks least of the driver."""
    return next((build for build in builds if build[1] == facts.pypi_cuda(build[0])), builds[0] if builds else None)


def _allowed_by_sources(store: Store, problem: str, hardware: Hardware) -> list[_Build]:
    possible = list(runnable_builds([gpu.sm for gpu in hardware.gpus], hardware.driver))
    if not possible:
        raise CudaenvError(
            f"{problem}, and no torch that cudaenv knows runs on {_machine(hardware)}",
            "update the driver, or use another machine",
        )
    root = project_root(store.context)
    for api, place in filter(None, (TargetSources(root, target).removed_api() for target in find_targets(root))):
        possible = [build for build in possible if numbers(build[0].version) <= numbers(api.last_torch)]
        if not possible:
            raise CudaenvError(
                f"nothing can work here: {place} uses {api.name}, which torch has only up to {api.last_torch}, "
                f"and no such torch runs on {_machine(hardware)}",
                "use an older GPU, or port that code; --torch VERSION tries anyway",
            )
    return possible


def _builds_for_torch(store: Store) -> bool:
    targets = find_targets(project_root(store.context))
    return any("torch" in text for target in targets for text in target.scripts().values())


def _shortcoming(cuda: str, hardware: Hardware) -> str:
    if not driver_runs(hardware.driver, cuda):
        return f"driver {hardware.driver} cannot run"
    return (
        f"has no code for this GPU ({', '.join(dict.fromkeys(architectures.dotted(gpu.sm) for gpu in hardware.gpus))})"
    )


def _machine(hardware: Hardware) -> str:
    gpus = ", ".join(dict.fromkeys(f"compute {architectures.dotted(gpu.sm)}" for gpu in hardware.gpus))
    return (
        f"this machine ({', '.join(filter(None, (gpus, hardware.driver and f'driver {hardware.driver}'))) or 'no GPU'})"
    )
