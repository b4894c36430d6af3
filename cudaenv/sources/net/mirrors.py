"""Where each source's files are."""

import os
import re
from pathlib import Path
from urllib.parse import urlsplit

from cudaenv.base.files import children, read_text
from cudaenv.base.settings import Settings
from cudaenv.catalog import facts

CHANNEL = "conda-forge"
APT_FOLDER = Path("/etc/apt")
_DEBIAN_FALLBACK = "https://mirrors.kernel.org/debian/"
_DEBIAN_SUITES = {"bullseye", "bookworm", "trixie", "forky", "sid", "stable", "testing", "unstable"}
_UBUNTU = "https://archive.ubuntu.com/ubuntu/"


def is_enabled(settings: Settings, source: str) -> bool:
    """Ubuntu's archive only serves the gcc of NVIDIA's oldest releases, and is allowed together with NVIDIA."""
    if source == "ubuntu":
        return settings.mirror("ubuntu") is not None or "nvidia" in settings.sources
    return source in settings.sources


def urls(settings: Settings, source: str, path: str) -> list[str]:
    """The addresses to try in turn, moving on only where a server says that it lacks the file."""
    mirror = settings.mirror(source)
    if source == CHANNEL and mirror and not mirror.endswith(f"/{CHANNEL}/"):
        return [f"{mirror}{CHANNEL}/{path}", mirror + path]  # people give the server or the channel
    return [(mirror or _default_base(source, path)) + path]


def is_authentic(url: str) -> bool:
    """Whether an index from here can be believed with no signature."""
    parts = urlsplit(url)
    local = re.fullmatch(r"localhost|::1|127(\.\d+){3}", parts.hostname or "")
    return parts.scheme.lower() in ("https", "file") or local is not None


def nvidia_path(url: str) -> str:
    """A mirror stands for both of NVIDIA's hosts, with the same paths."""
    return urlsplit(url).path.lstrip("/")


def apt_mirror(folder: Path = APT_FOLDER) -> str | None:
    """The Debian archive that this machine's apt uses, as opposed to its security archive or a vendor's."""
    for path in [folder / "sources.list", *children(folder / "sources.list.d")]:
        if path.suffix not in (".list", ".sources") or not (os.path.isfile(path) and os.access(path, os.R_OK)):
            continue
        text = re.sub(r"#.*", "", read_text(path))
        for entry in text.split("\n\n" if path.suffix == ".sources" else "\n"):
            words = entry.split()
            url = next((word for word in words if word.startswith(("http://", "https://"))), None)
            is_debian = "main" in words and _DEBIAN_SUITES.intersection(words)
            excluded = re.search(r"(?i)enabled:\s*no|signed-by[:=]\s*(?!\S*debian-archive)\S", entry)
            if url and is_debian and not excluded:
                return url.rstrip("/") + "/"
    return None


def _default_base(source: str, path: str) -> str:
    if source == CHANNEL:
        from rattler import Channel

        return Channel(CHANNEL).base_url.rstrip("/") + "/"
    if source == "debian":
        return apt_mirror() or _DEBIAN_FALLBACK
    if source == "ubuntu":
        return _UBUNTU
    catalog = facts.load("nvidia")
    known = (row["url"] for row in catalog["installers"] if row["url"].endswith(f"/{path}"))
    return "{}://{}/".format(*urlsplit(next(known, catalog["redist"]))[:2])
