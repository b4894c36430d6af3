"""The sources of a requirement, a git URL or an archive."""

import itertools
import os
import re
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs

from packaging.requirements import InvalidRequirement, Requirement

from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.files import children, sha256_of
from cudaenv.base.text import redact
from cudaenv.builder.plan import BuildStep
from cudaenv.environments.installer import run_quietly
from cudaenv.project.extensions import BuildTarget, find_targets
from cudaenv.project.obstacles import TargetSources
from cudaenv.sources.archives.tree import Tree
from cudaenv.sources.python_index import PythonIndex, configured, main_index
from cudaenv.sources.registry import Sources
from cudaenv.store.entries import Store

_ARCHIVE = re.compile(r"\.(tar(\.\w+)?|t[gbx]z|zip|whl)([?#].*)?$")


class _Fetched(NamedTuple):
    root: Path
    source_id: str


def fetch(store: Store, step: BuildStep, arguments: list[str], place: Path) -> list[BuildStep]:
    """A step for each extension that it holds. `arguments` are the installer's, which may say where to look."""
    word = str(step.requirement)
    address, _, fragment = re.sub(r"^[\w.\[\],-]+\s*@\s*(?=\w[\w+]*://)", "", word).partition("#")
    is_git = re.match(r"git[+@]", address) or re.search(r"\.git(@.+)?/?$|^https?://[^/]+/[^/]+/[^/]+/?$", address)
    if is_git and (address.startswith("git") or not _ARCHIVE.search(address)):
        root, source_id = _clone(store, address, place / "source")
    else:
        root, source_id = _unpack(store, address, arguments, place)
    inner = parse_qs(fragment).get("subdirectory", ["."])[0]
    folder = Path(os.path.abspath(root / inner))
    if not (folder.is_relative_to(root) and folder.is_dir()):
        raise CudaenvError(f"{redact(word)} has no folder {inner}", "check what follows #subdirectory=")
    found = [target for target in find_targets(folder, root) if target.kind == "python"]
    files = [path for name in ("setup.py", "pyproject.toml") if (path := folder / name).exists()]
    # As under pip, a folder that builds by itself means that build.
    found = [target for target in found if target.folder == folder] or found
    if not (found or files):
        raise CudaenvError(f"{redact(word)} holds no Python package", "name its folder with #subdirectory=")
    targets = found or [BuildTarget(folder, "python", files[0])]
    return [step._replace(sources=TargetSources(root, target), source_id=source_id) for target in targets]


def _unpack(store: Store, address: str, arguments: list[str], place: Path) -> _Fetched:
    archive = store.context.directory / address
    if not os.path.isfile(archive):
        url, sha256 = (address, None) if "://" in address else _source_release(store, address, arguments)
        archive = place / "archive"
        Sources(store).downloads.fetch_to(url, archive, sha256)
    (place / "source").mkdir()
    tree = Tree(place / "source")
    tree.unpack(archive, lambda name: name)
    tree.finish()
    inner = children(tree.root)
    return _Fetched(inner[0] if len(inner) == 1 and inner[0].is_dir() else tree.root, sha256_of(archive))


def _clone(store: Store, address: str, folder: Path) -> _Fetched:
    address = address.removeprefix("git+")
    found = re.fullmatch(r"((?:\w+://[^/]*/|[^/]*:)[^@]*)(?:@(\w[\w./+-]*))?", address)
    url, revision = found.groups() if found else (address, None)
    environ = {**store.context.environ, "GIT_TERMINAL_PROMPT": "0"}

    def git(*arguments: str) -> str:
        return run_quietly(["git", "-C", str(folder), *arguments], environ, f"check out {redact(url)}").strip()

    run_quietly(["git", "clone", "--quiet", "--no-checkout", "--", url, str(folder)], environ, f"clone {redact(url)}")
    git("checkout", "--quiet", revision or "HEAD", "--")
    git("submodule", "update", "--quiet", "--init", "--recursive")
    git("remote", "set-url", "origin", redact(url))
    # The nearest tag too, since the version may be made from it.
    return _Fetched(folder, f"{git('rev-parse', 'HEAD')} {git('describe', '--tags', '--always', '--abbrev=40')}")


def _source_release(store: Store, word: str, arguments: list[str]) -> tuple[str, str | None]:
    try:
        requirement = Requirement(word)
    except InvalidRequirement:
        raise CudaenvError(f"{redact(word)!r} is no folder, requirement or git URL", "check its spelling") from None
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
