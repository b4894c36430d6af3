"""From the options that `install`, `lock` and `download` share to a wish."""

from pathlib import Path

from cudaenv.base.errors import CudaenvError
from cudaenv.catalog import components
from cudaenv.cli.common import with_gcc
from cudaenv.install.implied import wish_for
from cudaenv.install.lockfile import find_lock
from cudaenv.install.request import Wish
from cudaenv.project import pin
from cudaenv.project.selection import select
from cudaenv.store.entries import Store


def wish_from_options(
    store: Store,
    version: str | None,
    gcc: str | None,
    minimal: bool,
    extras: tuple[str, ...],
    source: str | None,
    given: Path | None = None,
) -> Wish:
    parsed = components.parse_extras(extras)
    wish = Wish(pin.Request("")) if given and not version else wish_for(store, select(store.settings, version))
    if version:
        wish = wish._replace(newest=True, lock=_project_lock(store))
    if wish.request.version == pin.SYSTEM:
        raise CudaenvError(f"{wish.where} selects `system`, which is not ours to install", "name a version")
    request = with_gcc(wish.request, gcc)
    return wish._replace(request=request, minimal=minimal, extras=parsed, source=source, given=given, pairs=bool(gcc))


def _project_lock(store: Store) -> Path | None:
    """A broken pin must not stop an install of a version that was named."""
    try:
        return find_lock(select(store.settings))
    except CudaenvError:
        return None
