"""Matching a project: find its torch, install the toolkit and gcc for it, and pin them."""

import os
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.base.versions import is_number, is_prefix, minor
from cudaenv.catalog import facts, gcc_rules
from cudaenv.install.request import Contents, InstallRequest, Origin, Size
from cudaenv.machine.programs import on_path
from cudaenv.project import pin
from cudaenv.project.detect import Need, detect, project_root
from cudaenv.project.pin import LOCK_NAME, PIN_NAME, TORCH, Request
from cudaenv.project.selection import select
from cudaenv.store.entries import Store
from cudaenv.toolchain.follow_torch import fitted
from cudaenv.toolchain.resolve import resolve
from cudaenv.workflows.kept_binaries import warn_after_change


class Match(NamedTuple):
    need: Need
    pin_file: Path
    current: Request | None
    request: Request
    gcc: str | None


def find_match(store: Store, python: Path | None) -> Match:
    """It needs no network, and changes nothing."""
    need = detect(store.context, python)
    path = project_root(store.context) / PIN_NAME
    current = _current(path)
    request = _matching_request(store, current, need)
    toolkit = store.toolkit(request.version)
    gcc = InstallRequest(request).gcc(store, toolkit.name if toolkit else need.cuda, need.cuda)
    return Match(need, path, current, request, gcc)


def apply(store: Store, match: Match, size: Size) -> None:
    from cudaenv.diagnose.doctor.project_files import warn_of_old_builds
    from cudaenv.install.installer import install

    need, path, current, request, _ = match
    if not facts.is_plausible(need.cuda):
        raise CudaenvError(
            f"cudaenv has no CUDA {need.cuda}; its oldest is 8.0", "install a torch built for 8.0 or later"
        )
    lock = path.with_name(LOCK_NAME)
    origin = Origin(lock=lock if lock.is_file() and not OS.is_planted(lock) else None)
    install(store, InstallRequest(request, str(need), Contents(size), origin))
    if request != current and not (current and current.version == TORCH):
        pin.write(path, request)
        shown = PIN_NAME if path.parent == store.context.directory else path
        store.reporter.note(f"pinned {' with '.join(request.lines())} in {shown}")
        warn_of_old_builds(store.reporter, path.parent)
        if current:
            warn_after_change(store.reporter, path.parent)
    _advise(store, need)


def _current(path: Path) -> Request | None:
    return None if os.path.lexists(path) and OS.is_planted(path) else pin.read_to_change(path)


def _matching_request(store: Store, current: Request | None, need: Need) -> Request:
    """The pin's options stay. So do an exact release or a linked name, and a gcc, as long as they suit torch."""
    request = current or Request(need.cuda)
    if request.gcc and is_number(request.gcc) and _gcc_objection(need, request.gcc):
        request = request._replace(gcc=None)
    toolkit = store.toolkit(request.version)
    pinned = toolkit.version if toolkit and not is_number(request.version) else request.version
    matching = fitted(store, request, need.cuda, need.torch)
    return matching._replace(version=request.version) if is_prefix(need.cuda, pinned) else matching


def _gcc_objection(need: Need, gcc: str) -> str | None:
    by_nvcc = None if gcc_rules.may_relax(need.cuda, gcc) else gcc_rules.nvcc_objection(need.cuda, gcc)
    return by_nvcc or (need.torch and gcc_rules.torch_objection(need.torch, need.cuda, gcc))


def check(store: Store, need: Need) -> None:
    selection = select(store.context)
    toolchain = resolve(store, selection)
    if toolchain is None or minor(toolchain.toolkit.version) != need.cuda:
        chosen = f"CUDA {toolchain.toolkit.version}" if toolchain else "the system's CUDA"
        raise CudaenvError(f"{selection.where} selects {chosen}, not {need.cuda}", "run `cudaenv sync`")
    if toolchain.compiler and (objection := _gcc_objection(need, toolchain.compiler.version)):
        raise CudaenvError(objection, "run `cudaenv sync`")


def _advise(store: Store, need: Need) -> None:
    selection = select(store.context)
    if selection.scope == "shell":
        store.reporter.warn("CUDAENV_VERSION is set, and comes before the pin; `cudaenv shell --unset` removes it")
    nvcc = next(on_path(store.context, "nvcc"), None)
    has_shims = OS.HAS_LINKS and nvcc is not None and nvcc.parent == store.settings.shims
    first = "" if need.installed else "install the project's torch, then "
    store.reporter.note(f"next: {first}{'' if has_shims else 'cudaenv exec '}pip install --no-build-isolation .")
