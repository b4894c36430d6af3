"""The mirror that the user has given conda or mamba for a channel."""

import os
import re
from pathlib import Path
from string import Template
from typing import Any

from cudaenv.base.context import Context
from cudaenv.base.errors import UnavailableError
from cudaenv.base.files import read_text


def mirror_of(context: Context, channel: str) -> str | None:
    """The channel's own address. A setting for this channel comes before an alias for all, in whichever file."""
    documents = [_read(path) for path in _files(context) if os.path.isfile(path)]
    own = [url for document in documents for url in _addresses(document, channel)]
    aliases = [context.environ.get("CONDA_CHANNEL_ALIAS"), *(document.get("channel_alias") for document in documents)]
    named = [*own, *(f"{alias.rstrip('/')}/{channel}" for alias in aliases if isinstance(alias, str))]
    expanded = (Template(url).safe_substitute(context.environ) for url in named)
    return next((url.rstrip("/") + "/" for url in expanded if re.match("https?://|file://", url)), None)


def _files(context: Context) -> list[Path]:
    """The one that overrides the others comes first."""
    environ, home = context.environ, context.home
    found = [Path(environ[name]) for name in ("CONDARC", "MAMBARC") if environ.get(name)]
    found += [Path(environ["CONDA_PREFIX"], ".condarc")] if environ.get("CONDA_PREFIX") else []
    names = (".mambarc", ".condarc", ".conda/.condarc", ".conda/condarc", ".config/conda/.condarc")
    found += [home / name for name in names] if home else []
    found += [Path(environ["CONDA_EXE"]).parent.parent / ".condarc"] if environ.get("CONDA_EXE") else []
    return [*found, Path("/etc/conda/.condarc"), Path("/etc/conda/condarc")]


def _read(path: Path) -> dict[str, Any]:
    import yaml

    try:
        document = yaml.safe_load(read_text(path))
    except (yaml.YAMLError, RecursionError, OSError):
        raise UnavailableError(f"{path} cannot be read as YAML", "correct it, or set CUDAENV_CONDA_MIRROR") from None
    return document if isinstance(document, dict) else {}


def _addresses(document: dict[str, Any], channel: str) -> list[str]:
    def listed(value: object) -> list[str]:
        return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]

    def under(key: str) -> list[str]:
        return listed(document[key].get(channel)) if isinstance(document.get(key), dict) else []

    servers = [f"{url.rstrip('/')}/{channel}" for url in under("custom_channels")]
    by_address = [url for url in listed(document.get("channels")) if url.rstrip("/").endswith(f"/{channel}")]
    return [*under("mirrored_channels"), *under("custom_multichannels"), *servers, *by_address]
