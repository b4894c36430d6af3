"""What the verbs share."""

import os
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from cudaenv.base.errors import CudaenvError
from cudaenv.base.settings import SOURCES, Settings
from cudaenv.project import pin
from cudaenv.store.entries import Store

F = TypeVar("F", bound=Callable[..., object])
SHELLS = ("bash", "zsh", "fish", "powershell")

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
gcc_option = click.option("--gcc", metavar="N", help="Use this gcc, or `system`.")
minimal_option = click.option("--minimal", is_flag=True, help="Only the compiler, runtime, headers and stubs.")


def content_options(function: F) -> F:
    """What a toolkit holds and where it comes from."""
    extras = click.option(
        "--with", "extras", metavar="NAME", multiple=True, help="Add cudnn[=N], nccl, cupti, npp, ..."
    )
    source = click.option("--source", type=click.Choice(SOURCES), help="Take the toolkit from this source only.")
    return gcc_option(minimal_option(extras(source(function))))


def open_store() -> Store:
    settings = Settings.load()
    if settings.catalog:
        from cudaenv.catalog import facts

        facts.use_catalog(settings.catalog)
    return Store(settings)


def working_directory() -> Path:
    try:
        return Path(os.getcwd())
    except OSError:
        raise CudaenvError("the working directory no longer exists", "cd to one that does") from None


def with_gcc(request: pin.Request, gcc: str | None) -> pin.Request:
    return request._replace(gcc=pin.parse_option("gcc", gcc, "--gcc")) if gcc else request


def current_shell() -> str:
    """The shell that ran this command, else the login shell."""
    if os.name == "nt":
        return "powershell"
    try:
        parent = os.path.basename(os.readlink(f"/proc/{os.getppid()}/exe"))
    except OSError:
        parent = ""
    for name in (parent, os.path.basename(os.environ.get("SHELL", ""))):
        if name in (*SHELLS, "pwsh", "sh", "dash"):
            return {"pwsh": "powershell", "dash": "sh"}.get(name, name)
    return "bash"
