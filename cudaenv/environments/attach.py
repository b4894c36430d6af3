"""Making a Python environment use a project's toolchain, however that Python is started."""

from pathlib import Path

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import write_atomically
from cudaenv.base.versions import numbers
from cudaenv.machine.interpreter import Interpreter
from cudaenv.selection.select import select
from cudaenv.store.entries import Store
from cudaenv.store.footprint import Footprint
from cudaenv.toolchain import record
from cudaenv.toolchain.environment import build_changes, towards_the_shims
from cudaenv.toolchain.launcher import attachment_script_path
from cudaenv.toolchain.rehash import refresh_if_stale
from cudaenv.toolchain.resolve import resolve
from cudaenv.toolchain.variables import Changes

PTH_NAME = "cudaenv-attach.pth"
_PTH = (
    "# Written by `cudaenv attach`, format 1. It does nothing once cudaenv is gone.\n"
    # A venv's .pth files are read twice.
    "import os, sys; hasattr(sys, '_cudaenv_attached') or os.access({script!a}, os.R_OK) and "
    "(lambda file: (exec(file.read(), {names!a}), file.close()))(open({script!a}, 'rb'))\n"
)


def attach(store: Store, interpreter: Interpreter, project: Path, final_site: Path | None = None) -> None:
    """`final_site` is where the packages of an environment that is still being made will lie."""
    if numbers(interpreter.version) < (3, 6):
        raise CudaenvError(f"attach needs Python 3.6 or later, not {interpreter.version}", "use `cudaenv exec COMMAND`")
    refresh_if_stale(store)
    site, footprint = final_site or interpreter.site, Footprint(store)
    footprint.attachments.add(site / PTH_NAME)
    footprint.save()
    names = {"project": str(project), "site": str(site)}
    text = _PTH.format(script=str(attachment_script_path(store.settings)), names=names)
    write_atomically(interpreter.site / PTH_NAME, text)
    if not final_site:
        store.context.output_of(interpreter.program, "-c", "")  # its first start works out the variables


def detach(store: Store, interpreter: Interpreter) -> bool:
    """Says whether it was attached."""
    path, footprint = interpreter.site / PTH_NAME, Footprint(store)
    was_there = path.exists()
    path.unlink(missing_ok=True)
    if path in footprint.attachments:
        footprint.attachments.remove(path)
        footprint.save()
    return was_there


def attached_environment(store: Store, prefix: Path) -> dict[str, str]:
    """For the Python at `prefix`, which need not have been activated. The working directory is the project."""
    clean = record.undone(store.settings, store.context.environ)
    as_if_active = {name: value for name, value in clean.items() if name != "CONDA_PREFIX"} | {
        "VIRTUAL_ENV": str(prefix)
    }
    store = Store(store.context._replace(environ=as_if_active))
    word = None
    try:
        selection = select(store.context)
        word = selection.request.word()
        toolchain = resolve(store, selection)
        changes = build_changes(store, toolchain) if toolchain else Changes({}, [])
        word = toolchain.request().word() if toolchain else word if selection.scope == "local" else None
    except CudaenvError as error:
        if word is None:  # no shim could say it later
            store.reporter.error(error)
        word, changes = word or "unreadable-pin", towards_the_shims(store)._replace(path=[str(store.settings.shims)])
    return record.applied(
        clean, changes._replace(variables=changes.variables | ({"CUDAENV_VERSION": word} if word else {}))
    )
