from pathlib import Path

import click

from cudaenv.base import host, output
from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import is_number, is_prefix, major, minor
from cudaenv.catalog import facts, gcc_rules
from cudaenv.cli.common import json_option, minimal_option, open_store, working_directory
from cudaenv.install.implied import warn_if_hopeless
from cudaenv.install.lockfile import LOCK_NAME
from cudaenv.install.request import Wish
from cudaenv.machine.programs import on_path
from cudaenv.project import pin
from cudaenv.project.detect import Need, detect, project_root
from cudaenv.project.pin import PIN_NAME, TORCH, Request
from cudaenv.project.selection import is_planted, select
from cudaenv.store.entries import Store
from cudaenv.toolchain.follow_torch import fitted
from cudaenv.toolchain.resolve import resolve


@click.command("sync")
@click.option("--python", type=click.Path(path_type=Path), help="The interpreter or environment whose torch to match.")
@minimal_option
@click.option("--dry-run", is_flag=True, help="Show the match, with no network and no change.")
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if the selection does not match torch.")
@json_option
def sync_command(python: Path | None, minimal: bool, dry_run: bool, check: bool, as_json: bool) -> None:
    """Find the project's torch, install the matching toolkit and gcc, and pin them."""
    store, directory = open_store(), working_directory()
    need = detect(directory, python)
    path = project_root(directory) / PIN_NAME
    current = _current(path)
    request = _matching_request(store, current, need)
    toolkit = store.toolkit(request.version)
    gcc = Wish(request).gcc(store, toolkit.name if toolkit else need.cuda, need.cuda)
    summary = f"{need} needs CUDA {need.cuda}" + (f", which needs gcc {gcc}" if gcc else "")
    if as_json:
        output.print_json({"cuda": need.cuda, "gcc": gcc and major(gcc), "torch": need.torch, "origin": need.origin})
    else:
        print(summary, flush=True)
    if check:
        _check(store, need)
        return
    warn_if_hopeless(need)
    if dry_run:
        return
    if not facts.is_plausible(need.cuda):
        raise CudaenvError(
            f"cudaenv has no CUDA {need.cuda}; its oldest is 8.0", "install a torch built for 8.0 or later"
        )

    from cudaenv.diagnose.doctor.project_files import warn_of_old_builds
    from cudaenv.install.installer import install

    lock = path.with_name(LOCK_NAME)
    install(store, Wish(request, str(need), minimal, lock=lock if lock.is_file() and not is_planted(lock) else None))
    if request != current and not (current and current.version == TORCH):
        pin.write(path, request)
        output.note(f"pinned {' with '.join(request.lines())} in {PIN_NAME if path.parent == directory else path}")
        warn_of_old_builds(path.parent)
    _advise(store, need)


def _current(path: Path) -> Request | None:
    try:
        return pin.read(path)[0] if path.exists() and not is_planted(path) else None
    except CudaenvError:
        return None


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


def _check(store: Store, need: Need) -> None:
    selection = select(store.settings)
    toolchain = resolve(store, selection)
    if toolchain is None or minor(toolchain.toolkit.version) != need.cuda:
        chosen = f"CUDA {toolchain.toolkit.version}" if toolchain else "the system's CUDA"
        raise CudaenvError(f"{selection.where} selects {chosen}, not {need.cuda}", "run `cudaenv sync`")
    if toolchain.compiler and (objection := _gcc_objection(need, toolchain.compiler.version)):
        raise CudaenvError(objection, "run `cudaenv sync`")


def _advise(store: Store, need: Need) -> None:
    selection = select(store.settings)
    if selection.scope == "shell":
        output.warn("CUDAENV_VERSION is set, and comes before the pin; `cudaenv shell --unset` removes it")
    nvcc = next(on_path("nvcc"), None)
    has_shims = not host.WINDOWS and nvcc is not None and nvcc.parent == store.settings.shims
    first = "" if need.installed else "install the project's torch, then "
    output.note(f"next: {first}{'' if has_shims else 'cudaenv exec '}pip install --no-build-isolation .")
