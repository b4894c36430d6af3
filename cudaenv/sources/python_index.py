"""The Python package indexes that pip or uv is configured with."""

import configparser
import functools
import io
import json
import os
import re
import zipfile
from collections.abc import Sequence
from email.parser import HeaderParser
from html.parser import HTMLParser
from pathlib import Path
from typing import IO, Any, NamedTuple
from urllib.parse import unquote, urldefrag, urljoin, urlsplit

from packaging.requirements import InvalidRequirement, Requirement
from packaging.specifiers import InvalidSpecifier, SpecifierSet
from packaging.tags import Tag, compatible_tags, cpython_tags, parse_tag
from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion, Version

from cudaenv.base import host
from cudaenv.base.context import Context
from cudaenv.base.errors import NotFoundError, UnavailableError
from cudaenv.base.files import children, parse_toml, read_text
from cudaenv.base.versions import numbers
from cudaenv.catalog import facts
from cudaenv.sources.net.downloads import Downloads

_FILE_NAME = re.compile(
    r"(?P<name>.+?)-(?P<version>\d[^-]*?)(?:-(?:\d[^-]*-)?(?P<tags>[^-]+-[^-]+-[^-]+)\.whl|\.tar\.(?:gz|bz2)|\.zip)"
)


class IndexFile(NamedTuple):
    name: str
    url: str
    version: Version
    tags: str | None  # of a wheel, such as cp38-cp38-linux_x86_64
    sha256: str | None
    size: int | None
    is_yanked: bool
    requires_python: str = ""
    date: str | None = None  # of its upload, where the index says

    def allows(self, python: str) -> bool:
        """By its Requires-Python. `python` is a minor version, and stands for its last release."""
        try:
            return SpecifierSet(self.requires_python).contains(f"{python}.99")
        except InvalidSpecifier:
            return True

    def is_wheel_for(self, python: str) -> bool:
        """Whether that Python, on this machine, can install it."""
        try:
            tags = parse_tag(self.tags) if self.tags else frozenset()
        except ValueError:  # the index once accepted such tags as py36+
            return False
        return not _tags_of(python).isdisjoint(tags) and self.allows(python)


class _Row(NamedTuple):
    url: str
    sha256: str | None = None
    size: int | None = None
    is_yanked: bool = False
    requires_python: str = ""
    date: str | None = None


@functools.cache
def _tags_of(python: str) -> frozenset[Tag]:
    """The ordinary build's, and never the free-threaded one's."""
    version = numbers(python)[:2]
    name = f"cp{version[0]}{version[1]}"
    abi = name + ("mu" if version < (3,) else "m" if version < (3, 8) else "")
    return frozenset([*cpython_tags(version, [abi]), *compatible_tags(version, name)])


def configured(context: Context, key: str) -> list[str]:
    """index-url, extra-index-url or find-links, by the variables and files of pip and then of uv."""
    environ, home = context.environ, context.home or Path("/")
    variable = key.upper().replace("-", "_")
    names = [f"PIP_{variable}", f"UV_{variable}"]
    if key == "index-url":
        names.insert(1, "UV_DEFAULT_INDEX")
    for name in names:
        if environ.get(name):
            return environ[name].split()
    own = Path(environ.get("XDG_CONFIG_HOME") or environ.get("APPDATA") or home / ".config")
    files = [Path("/etc/xdg/pip/pip.conf"), Path("/etc/pip.conf"), home / ".pip/pip.conf", home / "pip/pip.ini"]
    files += [own / "pip/pip.conf", own / "pip/pip.ini", Path(environ.get("VIRTUAL_ENV", own), "pip.conf")]
    parser = configparser.RawConfigParser(strict=False)
    try:
        named = environ.get("PIP_CONFIG_FILE", "")
        for path in [] if named == os.devnull else filter(os.path.isfile, [*files, Path(named)]):
            parser.read_string(read_text(path), str(path))
        for section in ("install", "global"):
            if value := parser.get(section, key, fallback=parser.get(section, key.replace("-", "_"), fallback=None)):
                return value.split()
        for path in filter(os.path.isfile, (own / "uv/uv.toml", Path("/etc/uv/uv.toml"))):
            settings = parse_toml(read_text(path))
            defaults = [row["url"] for row in settings.get("index", []) if row.get("default") and key == "index-url"]
            if found := defaults or settings.get(key) or settings.get("pip", {}).get(key):
                return found if isinstance(found, list) else [found]
    except (configparser.Error, ValueError, KeyError) as error:
        raise UnavailableError(
            f"the settings of pip or uv cannot be read: {error}", "set CUDAENV_PYPI_MIRROR"
        ) from None
    return []


def main_index(context: Context) -> str:
    from distlib.index import DEFAULT_INDEX

    named = context.settings.mirror("pypi_mirror") or next(iter(configured(context, "index-url")), None)
    return (named or urljoin(DEFAULT_INDEX, "/simple")).rstrip("/") + "/"


def is_for_this_platform(file: IndexFile) -> bool:
    return bool(file.tags and re.search(facts.load("packages")["wheel_platforms"][host.platform()], file.tags))


def requirements_in(wheel: IO[bytes], title: str) -> list[Requirement]:
    try:
        with zipfile.ZipFile(wheel) as archive:
            name = next(name for name in archive.namelist() if re.fullmatch(r"[^/]+\.dist-info/METADATA", name))
            headers = HeaderParser().parsestr(archive.read(name).decode(errors="replace"))
        return [Requirement(line) for line in headers.get_all("Requires-Dist", [])]
    except (zipfile.BadZipFile, StopIteration, InvalidRequirement):
        raise UnavailableError(f"{title} has no metadata that can be read") from None


class PythonIndex:
    def __init__(self, downloads: Downloads, indexes: Sequence[str], pages: Sequence[str] = ()) -> None:
        """`pages` are folders or pages that list files of any project, as pip's --find-links."""
        self._downloads, self._indexes, self._pages = downloads, indexes, pages
        self._known: dict[str, list[IndexFile]] = {}

    def files(self, project: str) -> list[IndexFile]:
        """Oldest first."""
        name = canonicalize_name(project)
        if name not in self._known:
            self._known[name] = self._read(name)
        return self._known[name]

    def _read(self, name: str) -> list[IndexFile]:
        found = []
        for url in [*(f"{index.rstrip('/')}/{name}/" for index in self._indexes), *self._pages]:
            try:
                found += [file for row in self._rows(url) if (file := _file(name, row))]
            except NotFoundError:
                continue
        return sorted(found, key=lambda file: file.version)

    def size(self, file: IndexFile) -> int:
        return file.size or self._downloads.remote(file.url).seek(0, io.SEEK_END)

    def opened(self, file: IndexFile) -> IO[bytes]:
        """Only the parts that are read are fetched."""
        return self._downloads.remote(file.url)

    def requirements(self, wheel: IndexFile) -> list[Requirement]:
        """From the wheel's own metadata."""
        return requirements_in(self.opened(wheel), wheel.name)

    def _rows(self, url: str) -> list[_Row]:
        url = url if "://" in url else Path(url).absolute().as_uri() + "/"
        folder = self._downloads.local_path(url)
        if folder and not (folder / "index.html").is_file() and not folder.is_file():
            return [_Row(path.as_uri(), None, path.stat().st_size) for path in children(folder)]
        text = read_text(self._downloads.page(urljoin(url, "index.html") if folder and folder.is_dir() else url))
        if not text.lstrip().startswith("{"):
            return _Links(url, text).rows
        try:
            rows: list[dict[str, Any]] = json.loads(text)["files"]
            return [
                _Row(
                    urljoin(url, row["url"]),
                    row["hashes"].get("sha256"),
                    row.get("size"),
                    bool(row.get("yanked")),
                    row.get("requires-python") or "",
                    (row.get("upload-time") or "")[:10] or None,
                )
                for row in rows
            ]
        except (ValueError, KeyError, TypeError):
            raise UnavailableError(f"{url} is not a page of a Python index") from None


class _Links(HTMLParser):
    def __init__(self, url: str, text: str) -> None:
        super().__init__()
        self._url = url
        self.rows: list[_Row] = []
        self.feed(text)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            address, fragment = urldefrag(urljoin(self._url, target))
            digest = fragment.removeprefix("sha256=") if fragment.startswith("sha256=") else None
            given = dict(attrs)
            python, date = given.get("data-requires-python") or "", (given.get("data-upload-time") or "")[:10]
            self.rows.append(_Row(address, digest, None, "data-yanked" in given, python, date or None))


def _file(project: str, row: _Row) -> IndexFile | None:
    name = unquote(urlsplit(row.url).path.rpartition("/")[2])
    found = _FILE_NAME.fullmatch(name)
    if not found or canonicalize_name(found["name"]) != project or set(name) & set("/\\"):
        return None
    try:
        return IndexFile(name, row.url, Version(found["version"]), found["tags"], *row[1:])
    except InvalidVersion:
        return None
