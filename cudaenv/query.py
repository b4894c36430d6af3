"""What shims and hooks ask of Python when they cannot answer by themselves."""

import json
import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError, NotInstalledError, from_os_error
from cudaenv.base.files import write_atomically
from cudaenv.base.host import OS
from cudaenv.base.reporter import Reporter
from cudaenv.catalog import facts
from cudaenv.project import pin
from cudaenv.project.selection import Selection, select
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform
from cudaenv.toolchain.resolve import resolve
from cudaenv.toolchain.variables import ARCH_LIST, Changes


def main(folders: list[str], arguments: list[str]) -> None:
    verb, *rest = arguments
    if verb == "cli":
        from cudaenv.cli import main as cli_main

        cli_main(rest)
    try:
        context = Context.of_process(folders)
        facts.use_catalog(context.settings.catalog)
        verbs: dict[str, Callable[..., None]]
        verbs = {"resolve": _resolve, "targets": _targets, "changes": _changes, "shim": _shim}
        verbs[verb](Store(context), *rest)
    except (CudaenvError, OSError) as error:
        Reporter(sys.stderr).error(from_os_error(error) if isinstance(error, OSError) else error)
        sys.exit(127)
    except KeyboardInterrupt:
        sys.exit(130)


def _resolve(store: Store, role: str, key: str) -> None:
    """Prints PLAIN:HOME for shims/resolve.sh."""
    selection = select(store.context)
    try:
        toolchain = resolve(store, selection)
    except NotInstalledError:
        # Plain C work goes on in a repository whose toolkit nobody has installed.
        if role == "gcc" and not (selection.sets_plain_gcc and store.toolkit(selection.request.version)):
            sys.exit(1)
        raise
    home = ""
    if toolchain:
        home = str(platform.current().home_of(store, toolchain))
        with suppress(OSError):  # in a read-only store the shims stay slow, and right
            _remember(store, selection, key)
    sys.stdout.buffer.write(os.fsencode(f"{'' if selection.sets_plain_gcc else '1'}:{home}\n"))


def _remember(store: Store, selection: Selection, key: str) -> None:
    from cudaenv.store.locks import locked
    from cudaenv.toolchain.posix.index import remember

    # The shell may have read the pin differently, or just before it changed. A key must mean what it says.
    word, _, torch = key.partition("@")
    try:
        if pin.parse_word(word.replace("\ufeff", ""), "the key") != selection.request:
            return
    except CudaenvError:
        return
    if selection.request.version == pin.TORCH and torch != _torch_key(store, selection):
        return
    with locked(store, "index", "writing the shims"):
        if toolchain := resolve(store, selection):  # again, now that the store cannot change
            remember(store, key, platform.current().home_of(store, toolchain))


def _torch_key(store: Store, selection: Selection) -> str | None:
    from cudaenv.machine.torch import active_torch

    torch = active_torch(store.context, selection.directory)
    return f"{torch.version}@{torch.cuda}" if torch else None


def _targets(store: Store, path: str) -> None:
    from cudaenv.toolchain.environment import default_targets

    toolchain = resolve(store, select(store.context))
    arch = toolchain and default_targets(store, toolchain)
    write_atomically(Path(path), f"+{ARCH_LIST}={arch}\n" if arch else "")


def _changes(store: Store) -> None:
    """Prints the environment for the PowerShell hook."""
    from cudaenv.toolchain.environment import build_environment

    changes = Changes({}, [])
    try:
        selection = select(store.context)
        if toolchain := resolve(store, selection):
            changes = build_environment(store, toolchain, sets_plain_gcc=selection.sets_plain_gcc)
    except CudaenvError as error:
        store.reporter.error(error)
        changes = Changes(dict.fromkeys(("CUDA_HOME", "CUDA_PATH"), str(store.settings.shim_home)), [])
    variables = {name: value for name, value in changes.variables.items() if not name.startswith("_CUDAENV")}
    print(json.dumps({"variables": variables, "path": changes.path}))


def _shim(store: Store, tool: str, *arguments: str) -> None:
    OS.exit_as(platform.current().run_tool(store, tool, list(arguments)))
