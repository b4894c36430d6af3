"""NVIDIA's own downloads: component archives from 11.4.2, installers before that, and cuDNN."""

import json
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from cudaenv.base import host
from cudaenv.base.errors import NotFoundError, UnavailableError
from cudaenv.base.host import OS
from cudaenv.base.versions import is_prefix, major, minor, numbers
from cudaenv.catalog import components, facts
from cudaenv.sources import toolkit_tree
from cudaenv.sources.archives import seven_zip
from cudaenv.sources.archives.members import NESTED
from cudaenv.sources.archives.tree import Tree
from cudaenv.sources.net import mirrors
from cudaenv.sources.net.downloads import Downloads, OfflineError, hash_file
from cudaenv.sources.source import Source
from cudaenv.store.manifest import Artifact
from cudaenv.store.parts import Part

SOURCE = "nvidia"
INSTALLER = "installer"  # the package name of a runfile or a Windows installer
# Of a runfile's `builds`. The rest is taken, since the folder that holds Thrust has changed its name.
_NOT_TOOLKIT = re.compile(r"(?i)nsight|nvvp|samples|demo_suite|integration|driver|nvidia|kernel|fabric|^bin$")


class Nvidia(Source):
    name = SOURCE

    def addresses(self, path: str) -> list[str]:
        catalog = facts.load("nvidia")
        known = (row["url"] for row in catalog["installers"] if row["url"].endswith(f"/{path}"))
        return [(self.mirror or "{}://{}/".format(*urlsplit(next(known, catalog["redist"]))[:2])) + path]

    def has_addons(self) -> bool:
        return True

    def releases(self) -> list[str]:
        found = {row.version for row in facts.releases() if row.redist}
        return sorted(found | {row["version"] for row in installers() if row["sha256"] or row["md5"]}, key=numbers)

    def plan_toolkit(self, version: str, wanted: frozenset[str], have: frozenset[str]) -> Part:
        known = facts.matching_releases(version)
        labels = {row.version: row.manifest_sha256 for row in known if row.redist}
        if not known:
            labels = dict.fromkeys(_listed_releases(self.downloads, version))
        for label, pinned in labels.items():
            try:
                return plan_components(_manifest(self.downloads, label, pinned), label, wanted, have)
            except (NotFoundError, OfflineError):
                continue  # a mirror may hold only some manifests, or only runfiles
        rows = [row for release in known for row in installers() if row["version"] == release.version]
        if row := next((row for row in rows if row["sha256"] or row["md5"]), None):
            return Part("toolkits", row["version"], SOURCE, (installer_artifact(row),), wanted)
        if labels and self.downloads.settings.offline:
            raise OfflineError(f"redistrib_{next(iter(labels))}.json")
        raise UnavailableError(
            f"no installer of CUDA {version} for {host.platform()} has a known hash"
            if known and not labels
            else f"it has no CUDA {version}",
            "download the local installer yourself, and run `cudaenv install --from FILE`",
        )

    def plan_addon(self, name: str, version: str | None, cuda: str) -> Part:
        def suits(row: dict[str, Any]) -> bool:
            # From 11.1 on, a build serves the later minor releases too.
            later = numbers(row["cuda"]) >= (11, 1) and major(row["cuda"]) == major(cuda)
            fits = is_prefix(row["cuda"], cuda) or (later and numbers(row["cuda"]) <= numbers(cuda))
            only_last_minor = row["cuda"] == "10" and minor(cuda) != "10.2"
            return fits and not only_last_minor and row["platform"] == host.platform()

        rows = [row for row in facts.load("nvidia").get(name, []) if suits(row)]
        rows = [row for row in rows if not version or is_prefix(version, row["version"])]
        if not rows:
            raise UnavailableError(
                f"no {name}{f' {version}' if version else ''} for CUDA {minor(cuda)} has a known hash"
            )
        row = max(rows, key=lambda row: (numbers(row["version"]), numbers(row["cuda"])))
        file = Artifact(SOURCE, path_of(row["url"]), name, row["sha256"], row["size"])
        suited = row["cuda"] if numbers(row["cuda"]) >= (11,) and "." not in row["cuda"] else minor(cuda)
        return Part("addons", row["version"], SOURCE, (file,), addon=name, cuda=suited)

    def place_in_toolkit(self, package: str, member: str) -> str | None:
        return place_from_runfile(member) if package == INSTALLER else place_from_archive(package, member)

    def unpack(self, part: Part, file: Artifact, tree: Tree) -> None:
        if file.package == INSTALLER and not installer_is_runfile():
            program = seven_zip.find(self.context)  # its absence should be known before the download
            keep = components.file_filter(part.components)
            seven_zip.unpack(
                self.context, program, self.downloads.fetch(file), tree, lambda name: _place_from_exe(name, keep)
            )
        else:
            super().unpack(part, file, tree)

    def growth(self, part: Part) -> float:
        return 0.1 if any(file.package == INSTALLER for file in part.files) else super().growth(part)


def installer_is_runfile() -> bool:
    return bool(facts.load("packages")["nvidia_installer"][OS.NAME] == "runfile")


def path_of(url: str) -> str:
    """A mirror stands for both of NVIDIA's hosts, with the same paths."""
    return urlsplit(url).path.lstrip("/")


def installers() -> list[dict[str, Any]]:
    return [row for row in facts.load("nvidia")["installers"] if row["platform"] == host.platform()]


def installer_artifact(row: dict[str, Any]) -> Artifact:
    return Artifact(SOURCE, path_of(row["url"]), INSTALLER, row["sha256"], row["size"], row["md5"])


def plan_components(manifest: dict[str, Any], label: str, wanted: frozenset[str], have: frozenset[str]) -> Part:
    offered = {name: row[host.platform()] for name, row in manifest.items() if host.platform() in _fields(row)}
    files = []
    for pattern, optional in components.packages(SOURCE, wanted, have):
        names = [name for name in offered if re.fullmatch(pattern, name)]
        if not names and not optional:
            raise UnavailableError(f"CUDA {label} has no {pattern} for {host.platform()}")
        for name in names:
            leaf = offered[name].get(f"cuda{major(label)}", offered[name])
            try:
                files.append(
                    Artifact(SOURCE, _redist() + leaf["relative_path"], name, leaf["sha256"], int(leaf["size"]))
                )
            except (KeyError, ValueError, TypeError):
                raise UnavailableError(f"the manifest of CUDA {label} has no usable entry for {name}") from None
    return Part("toolkits", label, SOURCE, tuple(files), wanted)


def _redist() -> str:
    return path_of(facts.load("nvidia")["redist"])


def _fields(row: object) -> dict[str, Any]:
    return row if isinstance(row, dict) else {}


def _manifest(downloads: Downloads, label: str, pinned: str | None) -> dict[str, Any]:
    path = f"{_redist()}redistrib_{label}.json"
    # NVIDIA has amended manifests, so a pin is insisted on only where nothing else vouches for the file.
    by_pin = pinned is not None and not mirrors.is_authentic(downloads.addresses(SOURCE, path)[0])
    file = downloads.index(SOURCE, path, vouched=by_pin)
    if by_pin and (digest := hash_file(file)) != pinned:
        file.unlink()
        raise UnavailableError(f"redistrib_{label}.json has sha256 {digest}, but should have {pinned}")
    try:
        return _fields(json.loads(file.read_bytes()))
    except ValueError:
        file.unlink()
        raise UnavailableError(f"redistrib_{label}.json is not JSON") from None


def _listed_releases(downloads: Downloads, version: str) -> list[str]:
    """For a release that the catalog lacks. A mirror that lists no folders is asked for the likely names."""
    if len(numbers(version)) == 3:
        return [version]
    try:
        listing = downloads.index(SOURCE, _redist()).read_text(errors="replace")
    except NotFoundError:
        return [".".join(map(str, (*numbers(version), 0)[:2])) + f".{patch}" for patch in range(4, -1, -1)]
    found = {label for label in re.findall(r"redistrib_(\d+\.\d+\.\d+)\.json", listing) if is_prefix(version, label)}
    return sorted(found, key=numbers, reverse=True)


def place_from_archive(package: str, name: str) -> str | None:
    """A component archive or an add-on's has one folder at its top."""
    inner = name.partition("/")[2]
    if inner.startswith("visual_studio_integration/"):
        return f"extras/{inner}"
    if inner.startswith("NVIDIA_SLA"):
        return toolkit_tree.LICENCE
    return (
        None if inner == toolkit_tree.LICENCE and "cccl" in package else toolkit_tree.place(inner)
    )  # CCCL's is not NVIDIA's own


def place_from_runfile(name: str) -> str | None:
    """The three layouts: a nested runfile (to 10.0), builds/cuda-toolkit (10.1, 10.2) and builds/COMPONENT."""
    if name.startswith(NESTED):
        return toolkit_tree.place(name.removeprefix(NESTED))
    top, _, rest = name.partition("/")
    component, _, inner = rest.partition("/")
    if top != "builds":
        return toolkit_tree.LICENCE if name == "EULA.txt" else None
    if not inner:
        return toolkit_tree.place(component) if component in ("EULA.txt", "version.json") else None
    return None if _NOT_TOOLKIT.search(component) else toolkit_tree.place(inner)


def _place_from_exe(name: str, keep: Callable[[str], bool]) -> str | None:
    """Each component is a slice of the home: one folder down until 10.2, and two from 11.0."""
    if name.endswith("EULA.txt"):
        return toolkit_tree.LICENCE
    found = re.fullmatch(r"[^/]+/(?:[^/]+/)??((?:bin|include|lib|nvvm|extras)/.+|version\.(?:txt|json))", name)
    path = toolkit_tree.place(found.group(1)) if found and "/Win32/" not in name else None
    return path if path and keep(path) else None
