"""A file of NVIDIA's that the user fetched, and gave to `install --from`."""

import re
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.base.versions import is_prefix, major, minor, numbers
from cudaenv.catalog import components, facts
from cudaenv.sources import nvidia
from cudaenv.sources.archives.makeself import LONGEST_HEADER, is_makeself
from cudaenv.sources.net.downloads import hash_file
from cudaenv.store.manifest import Artifact
from cudaenv.store.parts import GIVEN, Part


class GivenFile(nvidia.Nvidia):
    name = GIVEN

    def addresses(self, path: str) -> list[str]:
        return [((self.downloads.given or self.context.directory) / path).as_uri()]


def identify(context: Context, path: Path, cuda_asked: str, wanted: frozenset[str]) -> Part:
    """A toolkit's version stays empty if only unpacking can tell it."""
    with path.open("rb") as file:
        start = file.read(LONGEST_HEADER)
    addon = next((name for name in components.addon_names() if path.name.lower().startswith(name)), None)
    if not addon and not (is_makeself(start) if nvidia.installer_is_runfile() else start.startswith(b"MZ")):
        raise CudaenvError(
            f"{path} is not a CUDA {facts.load('packages')['nvidia_installer'][OS.NAME]}"
            + (", but a web page" if b"<html" in start[:4096].lower() else ""),
            "download NVIDIA's local installer, or make a folder with `cudaenv download VERSION --to DIR`",
        )
    digest = hash_file(path)
    rows = facts.load("nvidia").get(addon, []) if addon else nvidia.installers()
    known = next((row for row in rows if row["sha256"] == digest), None)
    if known is None:
        named = next((row for row in rows if row["url"].endswith(f"/{path.name}") and row["sha256"]), None)
        differs = f"; NVIDIA's file of that name has {named['sha256']}" if named else ""
        context.reporter.note(f"notice: the sha256 of {path.name}, {digest}, is not one that cudaenv knows{differs}")
    files = (Artifact(GIVEN, path.name, addon or nvidia.INSTALLER, digest, path.stat().st_size),)
    if not addon:
        return Part("toolkits", known["version"] if known else "", GIVEN, files, wanted)
    version = re.search(r"(?:-v|_64-|sbsa-|nccl_)(\d+(?:\.\d+)*)", path.name)
    built_for = re.search(r"(?:cudnn-|cuda)(\d+(?:\.\d+)?)", path.name)
    if not (version and built_for):
        raise CudaenvError(
            f"cannot tell the versions of {path.name} from its name", "keep the name that NVIDIA gave it"
        )
    cuda = major(built_for.group(1)) if numbers(built_for.group(1)) >= (11,) else minor(built_for.group(1))
    if not is_prefix(cuda, cuda_asked):
        raise CudaenvError(f"{path.name} is for CUDA {cuda}", f"run `cudaenv install {cuda} --from {path}`")
    return Part("addons", version.group(1), GIVEN, files, addon=addon, cuda=cuda)
