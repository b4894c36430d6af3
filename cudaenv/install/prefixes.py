"""Prefixes of conda-forge's packages in the store: Pythons, and the system libraries that projects need."""

import os
from pathlib import Path

from cudaenv.base.errors import UnavailableError
from cudaenv.base.files import children, read_text, remove
from cudaenv.base.text import digest
from cudaenv.base.versions import numbers
from cudaenv.sources.registry import Sources
from cudaenv.sources.source import Source
from cudaenv.store.entries import Store, read_document, write_document
from cudaenv.store.locks import installing, locked

# Written last: conda's packages name their own folder, so none can be staged.
_PYTHON_MANIFEST, _LIBRARIES_MANIFEST = "cudaenv-python.json", "cudaenv-libraries.json"


def ensure_python(store: Store, version: str) -> Path:
    """Its folder."""
    folder = store.pythons / version
    with installing(store), locked(store, f"python-{version}", f"installing Python {version}"):
        if not read_document(folder / _PYTHON_MANIFEST):
            _install(store, f"Python {version}", _python_specs(version), folder)
            write_document(folder / _PYTHON_MANIFEST, {"version": version, "environments": []})
    return folder


def ensure_libraries(store: Store, packages: list[str]) -> Path:
    """A folder with their `include`, `lib` and `bin`."""
    name = digest(sorted(packages))
    for root in store.roots():
        if read_document(root / store.libraries.name / name / _LIBRARIES_MANIFEST):
            return root / store.libraries.name / name
    folder = store.libraries / name
    with installing(store), locked(store, f"packages-{name}", "installing system libraries"):
        if not read_document(folder / _LIBRARIES_MANIFEST):
            _install(store, ", ".join(packages), packages, folder)
            write_document(folder / _LIBRARIES_MANIFEST, {"packages": packages})
    return folder


def write_prefix_mirror(store: Store, python: str, prefixes: list[list[str]], folder: Path) -> None:
    """From it, a machine with no network can get this Python and any packages of each of these prefixes."""
    _source(store, f"Python {python}").write_mirror([_python_specs(python), *filter(None, prefixes)], folder)


def record_use(python: Path, environment: Path) -> None:
    document = read_document(python / _PYTHON_MANIFEST) or {}
    environments = sorted({*document["environments"], str(environment)})
    write_document(python / _PYTHON_MANIFEST, document | {"environments": environments})


def dependent_environments(store: Store) -> dict[Path, list[Path]]:
    """For each Python that ever had one, the environments that are still where they were made."""
    found = {}
    for python in children(store.pythons):
        if listed := (read_document(python / _PYTHON_MANIFEST) or {}).get("environments"):
            settings = (Path(path, "pyvenv.cfg") for path in listed)
            found[python] = [
                path.parent for path in settings if os.path.isfile(path) and str(python) in read_text(path)
            ]
    return found


def unfinished_prefixes(store: Store) -> list[Path]:
    """All others stay: nothing can tell whether a copied environment or a built module still names one."""
    used = dependent_environments(store)
    pythons = [folder for folder in children(store.pythons) if folder not in used]
    return pythons + [folder for folder in children(store.libraries) if not read_document(folder / _LIBRARIES_MANIFEST)]


def _python_specs(version: str) -> list[str]:
    return [f"python {version}.*", *(["pip", "virtualenv"] if numbers(version) < (3,) else [])]


def _source(store: Store, title: str) -> Source:
    sources = Sources(store)
    source = next((sources[name] for name in sources.listed if sources[name].has_prefixes()), None)
    if source is None:
        raise UnavailableError(f"no source in CUDAENV_SOURCES has {title}", "add conda-forge to it")
    return source


def _install(store: Store, title: str, specs: list[str], folder: Path) -> None:
    source = _source(store, title)
    store.reporter.note(f"installing {title} from {source.name}")
    remove(folder)
    source.install_prefix(specs, folder)
