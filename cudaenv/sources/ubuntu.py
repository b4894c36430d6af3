"""Ubuntu's archive, for the gcc of NVIDIA's oldest releases."""

from cudaenv.sources.apt_archive import AptArchive

_ARCHIVE = "https://archive.ubuntu.com/ubuntu/"


class Ubuntu(AptArchive):
    name = "ubuntu"

    def addresses(self, path: str) -> list[str]:
        return [(self.mirror or _ARCHIVE) + path]
