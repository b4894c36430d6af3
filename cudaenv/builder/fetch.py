"""The sources of a requirement, a git URL or an archive."""

import itertools
import re
from pathlib import Path
from urllib.parse import parse_qs

from packaging.requirements import InvalidRequirement, Requirement

from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.files import children
from cudaenv.environments.installer import run_quietly
from cudaenv.sources.archives.tree import Tree
from cudaenv.sources.python_index import PythonIndex, configured, main_index
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store


def fetch_sources(store: Store, word: str, arguments: tuple[str, ...], place: Path) -> Path:
    """The folder to build. `arguments` are the installer's, which may say where to look."""
    place.mkdir(parents=True)
    address = re.sub(r"^[\w.-]+\s*@\s*(?=\w[\w+]*://)", "", word)
    if re.match(r"git[+@]", address) or re.search(r"\.git(@[^/]+)?/?$|^https?://[^/]+/[^/]+/[^/.]+/?$", address):
        return _clone(store, address, place / "clone")
    archive, downloads = store.context.directory / word, Sources(store).downloads
    if not archive.is_file():
        url, sha256 = (address, None) if "://" in address else _source_release(store, word, arguments)
        archive = place / "archive"
        downloads.fetch_to(url, archive, sha256)
    (place / "tree").mkdir()
    tree = Tree(place / "tree")
    tree.unpack(archive, lambda name: name)
    tree.finish()
    inner = children(tree.root)
    return inner[0] if len(inner) == 1 and inner[0].is_dir() else tree.root


def _clone(store: Store, address: str, folder: Path) -> Path:
    address, _, fragment = address.removeprefix("git+").partition("#")
    found = re.fullmatch(r"((?:\w+://[^/]*/|[^/]*:)[^@]*)(?:@(\w[\w./-]*))?", address)
    url, revision = found.groups() if found else (address, None)
    environ = {**store.context.environ, "GIT_TERMINAL_PROMPT": "0"}
    run_quietly(["git", "clone", "--quiet", "--", url, str(folder)], environ, f"clone {url}")
    for step in (
        *[["checkout", "--quiet", str(revision)]] * bool(revision),
        ["submodule", "update", "--quiet", "--init", "--recursive"],
    ):
        run_quietly(["git", "-C", str(folder), *step], environ, f"check out {url}")
    return folder / parse_qs(fragment).get("subdirectory", ["."])[0]


def _source_release(store: Store, word: str, arguments: tuple[str, ...]) -> tuple[str, str | None]:
    try:
        requirement = Requirement(word)
    except InvalidRequirement:
        raise CudaenvError(f"{word!r} is no folder, requirement or git URL", "check its spelling") from None
    words = [
        part for argument in arguments for part in (argument.split("=", 1) if argument[:2] == "--" else [argument])
    ]

    def given(*options: str) -> list[str]:
        return [value for option, value in itertools.pairwise(words) if option in options]

    context = store.context
    indexes = (
        (given("-i", "--index-url") or [main_index(context)])
        + given("--extra-index-url")
        + configured(context, "extra-index-url")
    )
    has_no_index = "--no-index" in words or context.environ.get("PIP_NO_INDEX", "0") not in ("0", "false", "")
    index = PythonIndex(
        Sources(store).downloads,
        [] if has_no_index else indexes,
        given("-f", "--find-links") + configured(context, "find-links"),
    )
    sources = {file.version: file for file in index.files(requirement.name) if not (file.tags or file.is_yanked)}
    version = max(requirement.specifier.filter(sources), default=None)
    if version is None:
        raise UnavailableError(
            f"the index has no source release of {word}", "give its git URL: `cudaenv build git+https://...`"
        )
    return sources[version].url, sources[version].sha256
