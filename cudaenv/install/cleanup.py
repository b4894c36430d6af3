"""Removing toolkits, and whatever nothing uses."""

import os
from pathlib import Path

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children, disk_size, remove
from cudaenv.base.versions import is_prefix
from cudaenv.catalog import facts
from cudaenv.install.prefixes import unfinished_prefixes
from cudaenv.store.entries import IN_USE, KINDS, SET_ASIDE, Store
from cudaenv.store.locks import removing
from cudaenv.store.ownership import own_downloads
from cudaenv.store.publish import discard
from cudaenv.toolchain.rehash import changing


def uninstall(store: Store, version: str) -> tuple[str, int]:
    """The toolkit's name and the bytes freed. A linked toolkit's own files are never touched."""
    with removing(store):
        path = _one_toolkit(store, version)
        name, size = path.name.removesuffix(SET_ASIDE), disk_size(path)
        with changing(store):
            discard(store, path.with_name(name))
            store.pairing_file(name).unlink(missing_ok=True)
    return name, size


def prune(store: Store, *, dry_run: bool) -> list[tuple[Path, int]]:
    if dry_run:
        return [(path, disk_size(path)) for path in _unused(store)]
    with removing(store), changing(store):
        found = [(path, disk_size(path)) for path in _unused(store)]
        for path, _ in found:
            if path.parent.name in KINDS:
                discard(store, path)
            else:
                remove(path)
    return found


def _one_toolkit(store: Store, version: str) -> Path:
    entries = store.toolkits(version)
    own = [entry.path for entry in entries if not entry.shared]
    own += [path for path in store.damaged("toolkits") if is_prefix(version, path.name)]
    own = [path for path in own if path.name == version] or own
    if len(own) > 1:
        names = ", ".join(path.name for path in own)
        raise CudaenvError(f"{version} matches {names}", f"name one, as in `cudaenv uninstall {own[0].name}`")
    if own:
        return own[0]
    if entries:
        raise CudaenvError(f"CUDA {entries[-1].name} is in a shared store, {entries[-1].path}", "ask its owner")
    if version[0].isdigit() and not facts.is_plausible(version):
        raise facts.unknown_version(version, "the command line")
    raise CudaenvError(f"CUDA {version} is not installed", "`cudaenv versions` lists those that are")


def _unused(store: Store) -> list[Path]:
    used = {name for toolkit in store.entries("toolkits") for name in _used_by(store, toolkit.name)}
    found = [*own_downloads(store), *children(store.staging), *unfinished_prefixes(store)]
    found += [path for path in children(store.builds) if not os.path.exists(path / IN_USE)]
    for kind in KINDS:
        entries = store.entries(kind)
        found += store.damaged(kind)
        replaced = [path for path in children(store.path / kind) if path.name.endswith(SET_ASIDE)]
        found += [path for path in replaced if path not in [entry.path for entry in entries]]
        for entry in entries if kind != "toolkits" else []:
            if not entry.shared and entry.name not in used:
                found.append(entry.path)
    return found


def _used_by(store: Store, toolkit: str) -> set[str]:
    pairing = store.pairing(toolkit)
    names = {name.partition("/")[2] for name in pairing.uses}
    # A pin can ask for a gcc or an add-on that was installed for another toolkit. Its toolchain shows that.
    for folder in children(store.toolchains):
        names |= (
            set(folder.name.removeprefix(f"{toolkit}_").split("_")) if folder.name.startswith(f"{toolkit}_") else set()
        )
    abandoned = {name for name in names if store.mark_file(toolkit, name, "abandoned").exists()}
    pinned = {name for name in abandoned if store.mark_file(toolkit, name, "pinned").exists()}
    return (names - abandoned) | pinned | store.own_entries(toolkit, pairing)
