"""The environment of a build on this machine."""

from cudaenv.catalog import targets
from cudaenv.machine.gpu import read_hardware
from cudaenv.machine.programs import reaches_a_shim
from cudaenv.machine.torch import active_torch
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform
from cudaenv.toolchain.resolve import Toolchain
from cudaenv.toolchain.variables import ARCH_LIST, Changes, compiler_variables, fixed_variables


def build_environment(store: Store, toolchain: Toolchain, *, sets_plain_gcc: bool = True) -> Changes:
    """The whole environment for a build on this machine, given what this process has inherited."""
    home = platform.current().home_of(store, toolchain)
    variables = fixed_variables(toolchain, home)
    for name, value in compiler_variables(toolchain, home).items():
        inherited = store.context.environ.get(name)
        if sets_plain_gcc and inherited and not reaches_a_shim(store.settings, inherited):
            variables[name] = value
    # A list that the hook chose for another toolchain is not the user's own.
    own_list = store.context.environ.get(ARCH_LIST) not in (
        None,
        "",
        store.context.environ.get(f"_CUDAENV_SET_{ARCH_LIST}"),
    )
    if not toolchain.arch and not own_list:
        arch = default_targets(store, toolchain)
        if arch or store.context.environ.get(ARCH_LIST):
            variables[ARCH_LIST] = arch or ""
            variables[f"_CUDAENV_SET_{ARCH_LIST}"] = arch or ""
    return platform.current().with_host_compiler(
        store, toolchain, Changes(variables, [str(home / "bin")]), sets_plain_gcc
    )


def default_targets(store: Store, toolchain: Toolchain) -> str | None:
    gpus = sorted({gpu.sm for gpu in read_hardware(store.context).gpus})
    torch = active_torch(store.context, store.context.start) if gpus else None
    chosen = targets.default(toolchain.toolkit.version, gpus, torch.known_targets() if torch else None)
    if chosen and chosen.notice:
        _say_once(store, f"{toolchain.toolkit.name}-{max(gpus)}-{chosen.arch}", chosen.notice)
    return chosen.arch if chosen else None


def _say_once(store: Store, name: str, notice: str) -> None:
    mark = store.path / "notices" / name
    if not mark.exists():
        store.reporter.note(f"cudaenv: {notice}")
        try:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        except OSError:
            pass  # a read-only store repeats the notice
