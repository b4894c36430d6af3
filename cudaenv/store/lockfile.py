"""The parts that cudaenv.lock and the bundles of `download` list."""

import json
import os
from pathlib import Path
from typing import Any

from cudaenv.base import host
from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import read_text, write_atomically
from cudaenv.base.host import OS
from cudaenv.selection.pin import LOCK_NAME
from cudaenv.selection.select import Selection
from cudaenv.store.entries import NewerFormatError
from cudaenv.store.parts import Part

BUNDLE_NAME = "cudaenv-bundle.json"
FORMAT = 1


def lock_path(context: Context, selection: Selection) -> Path:
    """Beside the pin."""
    beside_pin = selection.scope == "local" and selection.origin
    return (Path(str(selection.origin)).parent if beside_pin else context.directory) / LOCK_NAME


def find_lock(context: Context, selection: Selection) -> Path | None:
    path = lock_path(context, selection) if selection.directory else None
    return path if path and os.path.isfile(path) and not OS.is_planted(path) else None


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
