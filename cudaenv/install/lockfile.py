"""Plans that were made earlier: cudaenv.lock, the bundles of `download`, and files that the user fetched."""

import json
import os
import re
from pathlib import Path
from typing import Any

from cudaenv.base import host, output
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import read_text, write_atomically
from cudaenv.base.versions import is_prefix, major, minor, numbers
from cudaenv.catalog import components, facts
from cudaenv.install.planner import FixedParts, Sources, Supplier
from cudaenv.install.request import Wish
from cudaenv.project.selection import Selection, is_planted
from cudaenv.sources import nvidia
from cudaenv.sources.archives.makeself import is_makeself
from cudaenv.sources.net.downloads import Downloads, hash_file
from cudaenv.store.entries import NewerFormatError, Store
from cudaenv.store.parts import Artifact, Part

LOCK_NAME = "cudaenv.lock"
BUNDLE_NAME = "cudaenv-bundle.json"
FORMAT = 1


def lock_path(selection: Selection) -> Path:
    """Beside the pin."""
    beside_pin = selection.scope == "local" and selection.origin
    return (Path(str(selection.origin)).parent if beside_pin else Path.cwd()) / LOCK_NAME


def find_lock(selection: Selection) -> Path | None:
    path = lock_path(selection) if selection.directory else None
    return path if path and os.path.isfile(path) and not is_planted(path) else None


def write_parts(path: Path, parts: list[Part]) -> None:
    """Other platforms' entries stay."""
    try:
        platforms = _platforms(path) if path.exists() else {}
    except NewerFormatError:
        raise
    except CudaenvError:
        platforms = {}
    platforms[host.platform()] = [part.to_json() for part in parts]
    write_atomically(path, json.dumps({"format": FORMAT, "platforms": platforms}, indent=1, sort_keys=True) + "\n")


def read_parts(path: Path) -> list[Part]:
    rows = _platforms(path).get(host.platform(), [])
    try:
        parts = [Part.from_json(row) for row in rows]
        if parts and [part.kind for part in parts].index("toolkits") != 0:
            raise ValueError("the toolkit must come first")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise _unusable(path, str(error)) from None
    return parts


def prepare(store: Store, wish: Wish) -> tuple[Wish, Downloads, Supplier]:
    """Settle where the files come from, and make the wish say what a lock file, a bundle or a file holds."""
    given = wish.given and wish.given.absolute()
    if given and not given.exists():
        raise CudaenvError(f"there is no {given}", "give --from a runfile, or the folder of `cudaenv download`")
    downloads = Downloads(store, given and (given if given.is_dir() else given.parent))
    sources = Sources(downloads, wish.source)
    if given and given.is_file():
        part = _identify(given, wish)
        origin, parts = given.name, [part]
    elif given:
        if not (given / BUNDLE_NAME).is_file():
            raise CudaenvError(
                f"{given} has no {BUNDLE_NAME}", "make the folder with `cudaenv download VERSION --to DIR`"
            )
        origin, parts = str(given), read_parts(given / BUNDLE_NAME)
        if not parts:
            raise CudaenvError(
                f"{given} holds nothing for {host.platform()}", "run `cudaenv download` on such a machine"
            )
    elif wish.lock and (parts := read_parts(wish.lock)):
        origin = str(wish.lock)
        if not _matches(wish.request.version, parts[0].version) and wish.newest:
            return wish, downloads, sources  # another version was asked for by name
    else:
        return wish, downloads, sources
    return _narrowed(wish, origin, parts), downloads, FixedParts(origin, parts, sources)


def _narrowed(wish: Wish, origin: str, parts: list[Part]) -> Wish:
    request, addons = wish.request, dict(wish.extras.addons)
    for part in parts:
        if part.kind == "toolkits" and part.version:
            if request.version and not _matches(request.version, part.version):
                raise CudaenvError(
                    f"{origin} holds CUDA {part.version}, but {wish.where} asks for {request.version}",
                    "leave the version out" if wish.given else "run `cudaenv lock` again",
                )
            if lacking := sorted(wish.extras.components - part.components):
                raise CudaenvError(f"{origin} does not hold {lacking[0]}", f"make it again, using --with {lacking[0]}")
            request = request._replace(version=part.version)
        elif part.kind == "compilers" and is_prefix(request.gcc or part.version, part.version):
            wish = wish._replace(pairs=wish.pairs or not request.gcc)
            request = request._replace(gcc=part.version)
        elif part.kind == "addons":
            addons[part.addon] = part.version
    return wish._replace(request=request, extras=wish.extras._replace(addons=tuple(addons.items())), newest=False)


def _matches(version: str, release: str) -> bool:
    return is_prefix(version, release) or any(row.version == release for row in facts.matching_releases(version))


def _identify(path: Path, wish: Wish) -> Part:
    """A toolkit's version stays empty if only unpacking can tell it."""
    with path.open("rb") as file:
        start = file.read(4096)
    addon = next((name for name in components.addon_names() if path.name.lower().startswith(name)), None)
    if not addon and not (start.startswith(b"MZ") if host.WINDOWS else is_makeself(start)):
        raise CudaenvError(
            f"{path} is not a CUDA {'installer' if host.WINDOWS else 'runfile'}"
            + (", but a web page" if b"<html" in start.lower() else ""),
            "download NVIDIA's local installer, or make a folder with `cudaenv download VERSION --to DIR`",
        )
    digest = hash_file(path)
    rows = facts.load("nvidia").get(addon, []) if addon else nvidia.installers()
    known = next((row for row in rows if row["sha256"] == digest), None)
    if known is None:
        named = next((row for row in rows if row["url"].endswith(f"/{path.name}") and row["sha256"]), None)
        differs = f"; NVIDIA's file of that name has {named['sha256']}" if named else ""
        output.note(f"notice: the sha256 of {path.name}, {digest}, is not one that cudaenv knows{differs}")
    files = (Artifact("file", path.name, addon or nvidia.INSTALLER, digest, path.stat().st_size),)
    if not addon:
        return Part("toolkits", known["version"] if known else "", "file", files, wish.components())
    version = re.search(r"(?:-v|_64-|sbsa-|nccl_)(\d+(?:\.\d+)*)", path.name)
    built_for = re.search(r"(?:cudnn-|cuda)(\d+(?:\.\d+)?)", path.name)
    if not (version and built_for):
        raise CudaenvError(
            f"cannot tell the versions of {path.name} from its name", "keep the name that NVIDIA gave it"
        )
    cuda = major(built_for.group(1)) if numbers(built_for.group(1)) >= (11,) else minor(built_for.group(1))
    if not is_prefix(cuda, wish.request.version):
        raise CudaenvError(f"{path.name} is for CUDA {cuda}", f"run `cudaenv install {cuda} --from {path}`")
    return Part("addons", version.group(1), "file", files, addon=addon, cuda=cuda)


def _platforms(path: Path) -> dict[str, Any]:
    try:
        if path.stat().st_size > 4 * 2**20:
            raise ValueError("it is too large")
        document = json.loads(read_text(path))
        if document["format"] > FORMAT:
            raise NewerFormatError(path)
        return dict(document["platforms"])
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        raise _unusable(path, str(error)) from None


def _unusable(path: Path, reason: str) -> CudaenvError:
    command = "lock" if path.name == LOCK_NAME else "download"
    return CudaenvError(f"{path} cannot be used: {reason}", f"write it again with `cudaenv {command}`")
