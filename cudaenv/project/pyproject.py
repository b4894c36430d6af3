"""pyproject.toml, and the lock files of uv and Poetry."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import parse_toml, read_text
from cudaenv.base.versions import numbers
from cudaenv.project.constraints import Notes, build_in
from cudaenv.project.requirements import add_package, applies_here, read_requirement


def read_pyproject(path: Path, notes: Notes, seen: set[Path]) -> None:
    document = _load(path)
    groups = [
        *_table(document, "project", "optional-dependencies").values(),
        *_table(document, "dependency-groups").values(),
    ]
    for group in (_table(document, "project").get("dependencies"), *groups):
        for line in _items(group):
            read_requirement(line if isinstance(line, str) else "", path.parent, notes, seen)
    _read_uv(_table(document, "tool", "uv"), notes)
    _read_poetry(_table(document, "tool", "poetry"), notes)
    for source in _tables(_table(document, "tool", "pdm").get("source")):
        notes.add_index(str(source.get("url")))
    if not notes.specifiers:
        for line in _items(_table(document, "build-system").get("requires")):
            read_requirement(str(line), path.parent, notes, seen)


def read_lock(path: Path, notes: Notes, _seen: set[Path]) -> None:
    packages = list(_tables(_load(path).get("package")))
    for package in packages:
        markers = _items(package.get("resolution-markers") or package.get("markers"))
        if package.get("name") != "torch" or (markers and not any(applies_here(str(text)) for text in markers)):
            continue
        notes.add_torch(f"=={package.get('version')}")
        source = _table(package, "source")
        notes.tags += filter(None, [build_in(str(source.get("registry") or source.get("url") or ""))])
    for package in packages if notes.specifiers and not notes.tags else []:
        if str(package.get("name")).startswith("nvidia-cuda-runtime"):
            add_package(package["name"], f"=={package.get('version')}", notes)


def _read_uv(settings: dict[str, Any], notes: Notes) -> None:
    indexes = list(_tables(settings.get("index")))
    sources = [row for row in _tables(_table(settings, "sources").get("torch")) if applies_here(row.get("marker", ""))]
    for source in sources:
        notes.add_wheel(str(source.get("url", "")))
        urls = [str(index.get("url")) for index in indexes if index.get("name") == source.get("index")]
        notes.tags += filter(None, map(build_in, urls))
    urls = [str(index.get("url")) for index in indexes if not index.get("explicit")]
    for table in (settings, _table(settings, "pip")):
        urls += [str(url) for key in ("index-url", "extra-index-url", "find-links") for url in _items(table.get(key))]
    for url in urls:
        notes.add_index(url)


def _read_poetry(settings: dict[str, Any], notes: Notes) -> None:
    sources = list(_tables(settings.get("source")))
    tables = [settings, *(group for group in _table(settings, "group").values() if isinstance(group, dict))]
    for entry in (item for table in tables for item in _items(_table(table, "dependencies").get("torch"))):
        row = entry if isinstance(entry, dict) else {"version": entry}
        platform = f"sys_platform == '{row['platform']}'" if "platform" in row else row.get("markers", "")
        if not applies_here(platform):
            continue
        notes.add_wheel(str(row.get("url") or row.get("path") or ""))
        if "version" in row:
            notes.add_torch(_poetry_specifier(str(row["version"]).strip()))
        notes.tags += filter(None, (build_in(str(s.get("url"))) for s in sources if s.get("name") == row.get("source")))
    for source in sources:
        if source.get("priority") != "explicit":
            notes.add_index(str(source.get("url")))


def _poetry_specifier(text: str) -> str:
    if found := re.fullmatch(r"([\^~])\s*(\d[\d.]*)(\+\w+)?", text):
        major, minor = (*numbers(found.group(2)), 0)[:2]
        limit = f"{major + 1}" if found.group(1) == "^" and major else f"{major}.{minor + 1}"
        return f"<{limit},>={found.group(2)}{found.group(3) or ''}"
    return "" if text == "*" else re.sub(r"^=?(?=\d)", "==", text)


def _load(path: Path) -> dict[str, Any]:
    try:
        return parse_toml(read_text(path))
    except ValueError as error:
        raise CudaenvError(f"{path.name} is not valid TOML: {error}") from None


def _table(document: dict[str, Any], *keys: str) -> dict[str, Any]:
    for key in keys:
        value = document.get(key)
        document = value if isinstance(value, dict) else {}
    return document


def _items(value: object) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _tables(value: object) -> Iterator[dict[str, Any]]:
    return (item for item in _items(value) if isinstance(item, dict))
