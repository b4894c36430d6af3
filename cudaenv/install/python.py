"""A Python from conda-forge, for a torch that none of the machine's can run."""

import os
from contextlib import suppress
from pathlib import Path

from cudaenv.base.errors import UnavailableError
from cudaenv.base.files import children, read_text, remove, write_atomically
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store, read_document, write_document
from cudaenv.store.locks import installing, locked

_MANIFEST = "cudaenv-python.json"  # written last: conda's packages name their own folder, so none can be staged
_TOKEN = "cudaenv-in-use"  # each environment holds a hard link to it, which outlasts a move of the project


def installed_pythons(store: Store) -> list[Path]:
    return [folder for folder in children(store.pythons) if read_document(folder / _MANIFEST)]


def ensure_python(store: Store, version: str) -> Path:
    """Its folder."""
    folder = store.pythons / version
    with installing(store), locked(store, f"python-{version}", f"installing Python {version}"):
        if folder not in installed_pythons(store):
            sources = Sources(store)
            source = next((sources[name] for name in sources.listed if sources[name].has_pythons()), None)
            if source is None:
                raise UnavailableError(f"no source in CUDAENV_SOURCES has Python {version}", "add conda-forge to it")
            store.reporter.note(f"installing Python {version} from {source.name}")
            remove(folder)
            source.install_python(version, folder)
            write_atomically(folder / _TOKEN, "")
            write_document(folder / _MANIFEST, {"version": version, "environments": []})
    return folder


def record_use(python: Path, environment: Path, staged: Path) -> None:
    """`staged` is the environment's folder while it is being made."""
    document = read_document(python / _MANIFEST) or {}
    write_document(
        python / _MANIFEST, document | {"environments": sorted({*document["environments"], str(environment)})}
    )
    with suppress(OSError):  # on another disk, its path must do
        os.link(python / _TOKEN, staged / _TOKEN)


def unused_pythons(store: Store) -> list[Path]:
    return [folder for folder in children(store.pythons) if not _is_in_use(folder)]


def _is_in_use(folder: Path) -> bool:
    document = read_document(folder / _MANIFEST) or {}
    settings = [Path(path, "pyvenv.cfg") for path in document.get("environments", [])]
    is_named = any(os.path.isfile(path) and str(folder) in read_text(path) for path in settings)
    return is_named or (os.path.exists(folder / _TOKEN) and (folder / _TOKEN).stat().st_nlink > 1)
