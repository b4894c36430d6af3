"""From the options that `install`, `lock` and `download` share to an install request."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from cudaenv.base.errors import CudaenvError
from cudaenv.catalog import facts
from cudaenv.cli.common import gcc_option
from cudaenv.install.preview import newest_release
from cudaenv.install.request import Contents, InstallRequest, Origin, Reuse, Size
from cudaenv.selection import pin
from cudaenv.selection.select import select
from cudaenv.store.entries import Store
from cudaenv.store.lockfile import find_lock
from cudaenv.workflows.implied import implied_request

F = TypeVar("F", bound=Callable[..., object])

minimal_option = click.option("--minimal", is_flag=True, help="Only the compiler, runtime, headers and stubs.")


def content_options(function: F) -> F:
    """What a toolkit holds and where it comes from."""
    extras = click.option(
        "--with", "extras", metavar="NAME", multiple=True, help="Add cudnn[=N], nccl, cupti, npp, ..."
    )
    sources = click.Choice(facts.listable_sources())
    source = click.option("--source", type=sources, help="Take the toolkit from this source only.")
    return gcc_option(minimal_option(extras(source(function))))


def request_from_options(
    store: Store,
    version: str | None,
    gcc: str | None,
    minimal: bool,
    extras: tuple[str, ...],
    source: str | None,
    given: Path | None = None,
) -> InstallRequest:
    contents = Contents.parse(Size.MINIMAL if minimal else Size.DEFAULT, extras)
    if version == "latest" and not store.entry("toolkits", version):  # a linked toolkit may have that name
        version = newest_release(store, source)
    if given and not version:
        request = InstallRequest(pin.Request(""))
    else:
        request = implied_request(store, select(store.context, version))
    if request.choice.version == pin.SYSTEM:
        raise CudaenvError(f"{request.where} selects `system`, which is not ours to install", "name a version")
    choice = request.choice.with_gcc(gcc)
    origin = Origin(source, given, _project_lock(store) if version else request.origin.lock)
    reuse = Reuse.NEWEST_MATCH if version else Reuse.ANY_MATCH
    return InstallRequest(choice, request.where, contents, origin, reuse, choice.gcc if gcc else None)


def _project_lock(store: Store) -> Path | None:
    """A broken pin must not stop an install of a version that was named."""
    try:
        return find_lock(store.context, select(store.context))
    except CudaenvError:
        return None
