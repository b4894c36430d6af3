"""Setting a choice, in a pin, the global file or a shell."""

from pathlib import Path

from cudaenv.base.errors import CudaenvError, NotInstalledError, UsageError
from cudaenv.base.versions import is_number
from cudaenv.catalog import gcc_rules
from cudaenv.project import pin
from cudaenv.project.pin import SYSTEM, TORCH, Request
from cudaenv.store.entries import Store
from cudaenv.toolchain.rehash import refresh_if_stale
from cudaenv.toolchain.resolve import find


def set_file(
    store: Store, path: Path, version: str | None, unset: bool, gcc: str | None, keeps_gcc: bool = True
) -> bool:
    """Says whether the choice changed."""
    if unset and (version or gcc):
        raise UsageError("--unset takes neither a version nor --gcc")
    try:
        current = pin.read(path)[0] if path.exists() else None
    except CudaenvError:
        current = None
    if unset:
        path.unlink(missing_ok=True)
        return current is not None
    kept = current._replace(gcc=None) if current and version and not keeps_gcc else current
    request = checked_request(store, kept, version, gcc)
    refresh_if_stale(store)
    pin.write(path, request)
    return request != current


def checked_request(store: Store, current: Request | None, version: str | None, gcc: str | None) -> Request:
    """The options of the current choice stay, except a gcc that the new version refuses."""
    given = pin.parse_word(version, "the command line") if version else current
    if given is None:
        raise UsageError("give a VERSION too")
    request = (current or given)._replace(**{key: value for key, value in given._asdict().items() if value})
    if request.version == SYSTEM:
        return Request(SYSTEM)
    if not (gcc or given.gcc) and (objection := _objection(request)):
        store.reporter.note(f"dropped gcc={request.gcc}: {objection}")
        request = request._replace(gcc=None)
    request = request.with_gcc(gcc)
    if request.version != TORCH:
        try:
            find(store, request, "the command line")
        except NotInstalledError as error:
            store.reporter.note(f"{str(error).removesuffix(' (set by the command line)')}; {error.hint}")
    if problem := _objection(request) or (
        _numbered(request) and gcc_rules.known_bad(request.version, str(request.gcc))
    ):
        store.reporter.warn(problem)
    return request


def _numbered(request: Request) -> bool:
    return is_number(request.version) and is_number(request.gcc or "")


def _objection(request: Request) -> str | None:
    return gcc_rules.nvcc_objection(request.version, str(request.gcc)) if _numbered(request) else None
