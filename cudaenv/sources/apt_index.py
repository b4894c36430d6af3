"""The package lists of a Debian or Ubuntu archive, read without apt."""

import gzip
import lzma
import re
import subprocess
import threading
from pathlib import Path

from cudaenv.base import host
from cudaenv.base.context import Context
from cudaenv.base.errors import NotFoundError, UnavailableError
from cudaenv.base.files import children
from cudaenv.catalog import facts
from cudaenv.machine.programs import on_path
from cudaenv.sources.net import mirrors
from cudaenv.sources.net.downloads import Downloads, hash_file
from cudaenv.store.manifest import Artifact

KEYRINGS = Path("/usr/share/keyrings")
Stanza = dict[str, str]


class AptIndex:
    def __init__(self, downloads: Downloads, source: str) -> None:
        self._downloads, self._source = downloads, source
        self._lock = threading.Lock()
        self._lists: dict[tuple[str, str], str] = {}

    def find(self, suite: str, component: str, pattern: str) -> list[Stanza]:
        """The packages whose whole name matches."""
        with self._lock:
            if (suite, component) not in self._lists:
                self._lists[suite, component] = "\n" + self._read_list(suite, component) + "\n\n"
        text = self._lists[suite, component]
        starts = (found.start() for found in re.finditer(rf"\nPackage: (?:{pattern})\n", text))
        return [dict(re.findall(r"\n([\w-]+): (.*)", text[start : text.index("\n\n", start)])) for start in starts]

    def artifact(self, stanza: Stanza) -> Artifact:
        if not {"Filename", "SHA256", "Size"} <= set(stanza):
            raise UnavailableError(f"its index has no sha256 for {stanza['Package']}")
        return Artifact(self._source, stanza["Filename"], stanza["Package"], stanza["SHA256"], int(stanza["Size"]))

    def _read_list(self, suite: str, component: str) -> str:
        architecture = facts.load("packages")["debian_architectures"].get(host.platform())
        if architecture is None:
            raise UnavailableError("its packages are for Linux")
        name = f"{component}/binary-{architecture}/Packages"
        try:
            try:
                data = lzma.decompress(self._authentic(suite, f"{name}.xz").read_bytes())
            except NotFoundError:
                data = gzip.decompress(self._authentic(suite, f"{name}.gz").read_bytes())
        except (lzma.LZMAError, gzip.BadGzipFile, EOFError):
            raise UnavailableError("its index is damaged; `cudaenv prune` removes it") from None
        return data.decode("utf-8", "replace")

    def _authentic(self, suite: str, name: str) -> Path:
        """By HTTPS; from a mirror that has only HTTP, by the archive's signature."""
        path = f"dists/{suite}/{name}"
        try:
            return self._downloads.index(self._source, path)
        except UnavailableError as error:
            url = self._downloads.addresses(self._source, path)[0]
            if isinstance(error, NotFoundError) or mirrors.is_authentic(url):
                raise
        release = _signed_text(
            self._downloads.store.context, self._downloads.index(self._source, f"dists/{suite}/InRelease", vouched=True)
        )
        listing = self._downloads.index(self._source, path, vouched=True)
        if not re.search(rf"(?m)^ {hash_file(listing)} +\d+ {re.escape(name)}$", release):
            listing.unlink()
            raise UnavailableError(f"{path} is not the one that the archive signed")
        return listing


def _signed_text(context: Context, path: Path) -> str:
    gpgv = next(on_path(context, "gpgv"), None)
    keyrings = [str(file) for file in children(KEYRINGS) if re.fullmatch(r"\w+-archive-keyring\.(gpg|pgp)", file.name)]
    if gpgv and keyrings:
        options = [word for keyring in keyrings for word in ("--keyring", keyring)]
        command = [str(gpgv), *options, "--status-fd", "2", "--output", "-", str(path)]
        done = subprocess.run(command, env=context.environ, capture_output=True, check=False)
        # An archive signs with several keys, and a machine seldom knows them all.
        if re.search(rb"(?m)^\[GNUPG:\] GOODSIG ", done.stderr) and b"[GNUPG:] BADSIG" not in done.stderr:
            return done.stdout.decode("utf-8", "replace")
    raise UnavailableError(
        "its mirror has no HTTPS, and the archive's signature cannot be verified here",
        "set the mirror to an https:// address",
    )
