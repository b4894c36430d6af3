"""`local`, `global` and `shell`: one way of choosing, kept in three places."""

import os
from collections.abc import Callable
from pathlib import Path

import click

from cudaenv.base import output
from cudaenv.base.errors import CudaenvError, NotInstalledError
from cudaenv.base.versions import is_number
from cudaenv.catalog import gcc_rules
from cudaenv.cli.common import gcc_option, json_option, open_store, with_gcc, working_directory
from cudaenv.project import pin
from cudaenv.project.pin import PIN_NAME, SYSTEM, TORCH, Request
from cudaenv.project.selection import find_pin
from cudaenv.store.entries import Store
from cudaenv.toolchain.rehash import refresh_if_stale
from cudaenv.toolchain.resolve import find


def _choice_command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    unset = click.option("--unset", is_flag=True, help="Remove the choice.")
    version = click.argument("version", required=False)
    return lambda function: click.command(name)(version(unset(gcc_option(json_option(function)))))


@_choice_command("local")
def local_command(version: str | None, unset: bool, gcc: str | None, as_json: bool) -> None:
    """Show or set this directory's version, in .cuda-version."""
    store, directory = open_store(), working_directory()
    if not (version or unset or gcc):
        path = find_pin(directory)
        if path is None:
            raise CudaenvError("no version is pinned here", "run `cudaenv sync` or `cudaenv local VERSION`")
        _show(pin.read(path)[0], str(path), as_json)
    elif _set_file(store, directory / PIN_NAME, version, unset, gcc):
        from cudaenv.diagnose.doctor.project_files import warn_of_old_builds

        warn_of_old_builds(directory)


@_choice_command("global")
def global_command(version: str | None, unset: bool, gcc: str | None, as_json: bool) -> None:
    """Show or set the version for directories with no pin. Plain gcc stays the system's, unless --gcc is given."""
    store = open_store()
    path = store.settings.global_file
    if version or unset or gcc:
        _set_file(store, path, version, unset, gcc, keeps_gcc=False)
    else:
        _show(pin.read(path)[0] if path.is_file() else Request(SYSTEM), str(path) if path.is_file() else None, as_json)


@_choice_command("shell")
def shell_command(version: str | None, unset: bool, gcc: str | None, as_json: bool) -> None:
    """Show or set this shell's version, in CUDAENV_VERSION."""
    word = os.environ.get("CUDAENV_VERSION")
    if not (version or unset or gcc):
        if not word:
            raise CudaenvError("no version is set for this shell", "set one with `cudaenv shell VERSION`")
        _show(pin.parse_word(word, "CUDAENV_VERSION"), "CUDAENV_VERSION", as_json)
    elif not os.environ.get("_CUDAENV_HOOK"):
        raise CudaenvError("`shell` needs the hook", "run `cudaenv init`, or set CUDAENV_VERSION yourself")
    elif unset:
        print("unset")  # the hook's function does as this says
    else:
        current = pin.parse_word(word, "CUDAENV_VERSION") if word and not version else None
        print(f"set {_checked_request(open_store(), current, version, gcc).word()}")


def _show(request: Request, origin: str | None, as_json: bool) -> None:
    if as_json:
        output.print_json({"cuda": request.version, **dict(list(request._asdict().items())[1:]), "origin": origin})
    else:
        print("\n".join(request.lines()))


def _set_file(
    store: Store, path: Path, version: str | None, unset: bool, gcc: str | None, keeps_gcc: bool = True
) -> bool:
    """Says whether the choice changed."""
    if unset and (version or gcc):
        raise click.UsageError("--unset takes neither a version nor --gcc")
    try:
        current = pin.read(path)[0] if path.exists() else None
    except CudaenvError:
        current = None
    if unset:
        path.unlink(missing_ok=True)
        return current is not None
    kept = current._replace(gcc=None) if current and version and not keeps_gcc else current
    request = _checked_request(store, kept, version, gcc)
    refresh_if_stale(store)
    pin.write(path, request)
    return request != current


def _checked_request(store: Store, current: Request | None, version: str | None, gcc: str | None) -> Request:
    """The options of the current choice stay, except a gcc that the new version refuses."""
    given = pin.parse_word(version, "the command line") if version else current
    if given is None:
        raise click.UsageError("give a VERSION too")
    request = (current or given)._replace(**{key: value for key, value in given._asdict().items() if value})
    if request.version == SYSTEM:
        return Request(SYSTEM)
    if not (gcc or given.gcc) and (objection := _objection(request)):
        output.note(f"dropped gcc={request.gcc}: {objection}")
        request = request._replace(gcc=None)
    request = with_gcc(request, gcc)
    if request.version != TORCH:
        try:
            find(store, request, "the command line")
        except NotInstalledError as error:
            output.note(f"{str(error).removesuffix(' (set by the command line)')}; {error.hint}")
    if problem := _objection(request) or (
        _numbered(request) and gcc_rules.known_bad(request.version, str(request.gcc))
    ):
        output.warn(problem)
    return request


def _numbered(request: Request) -> bool:
    return is_number(request.version) and is_number(request.gcc or "")


def _objection(request: Request) -> str | None:
    return gcc_rules.nvcc_objection(request.version, str(request.gcc)) if _numbered(request) else None
