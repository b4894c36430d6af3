"""`local`, `global` and `shell`: one way of choosing, kept in three places."""

from collections.abc import Callable

import click

from cudaenv.base.errors import CudaenvError
from cudaenv.cli.common import gcc_option, json_option, open_store, print_json
from cudaenv.project import pin
from cudaenv.project.pin import PIN_NAME, SYSTEM, Request
from cudaenv.project.selection import find_pin
from cudaenv.workflows.choose import checked_request, set_file


def _choice_command(name: str) -> Callable[[Callable[..., None]], click.Command]:
    unset = click.option("--unset", is_flag=True, help="Remove the choice.")
    version = click.argument("version", required=False)
    return lambda function: click.command(name)(version(unset(gcc_option(json_option(function)))))


@_choice_command("local")
def local_command(version: str | None, unset: bool, gcc: str | None, as_json: bool) -> None:
    """Show or set this directory's version, in .cuda-version."""
    store = open_store()
    directory = store.context.directory
    if not (version or unset or gcc):
        path = find_pin(directory)
        if path is None:
            raise CudaenvError("no version is pinned here", "run `cudaenv sync` or `cudaenv local VERSION`")
        _show(pin.read(path)[0], str(path), as_json)
    elif set_file(store, directory / PIN_NAME, version, unset, gcc):
        from cudaenv.diagnose.doctor.project_files import warn_of_old_builds

        warn_of_old_builds(store.reporter, directory)


@_choice_command("global")
def global_command(version: str | None, unset: bool, gcc: str | None, as_json: bool) -> None:
    """Show or set the version for directories with no pin. Plain gcc stays the system's, unless --gcc is given."""
    store = open_store()
    path = store.settings.global_file
    if version or unset or gcc:
        set_file(store, path, version, unset, gcc, keeps_gcc=False)
    else:
        _show(pin.read(path)[0] if path.is_file() else Request(SYSTEM), str(path) if path.is_file() else None, as_json)


@_choice_command("shell")
def shell_command(version: str | None, unset: bool, gcc: str | None, as_json: bool) -> None:
    """Show or set this shell's version, in CUDAENV_VERSION."""
    store = open_store()
    word = store.context.environ.get("CUDAENV_VERSION")
    if not (version or unset or gcc):
        if not word:
            raise CudaenvError("no version is set for this shell", "set one with `cudaenv shell VERSION`")
        _show(pin.parse_word(word, "CUDAENV_VERSION"), "CUDAENV_VERSION", as_json)
    elif not store.context.environ.get("_CUDAENV_HOOK"):
        raise CudaenvError("`shell` needs the hook", "run `cudaenv init`, or set CUDAENV_VERSION yourself")
    elif unset:
        print("unset")  # the hook's function does as this says
    else:
        current = pin.parse_word(word, "CUDAENV_VERSION") if word and not version else None
        print(f"set {checked_request(store, current, version, gcc).word()}")


def _show(request: Request, origin: str | None, as_json: bool) -> None:
    if as_json:
        print_json({"cuda": request.version, **dict(list(request._asdict().items())[1:]), "origin": origin})
    else:
        print("\n".join(request.lines()))
