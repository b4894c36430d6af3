"""Ubuntu's archive, for the gcc of NVIDIA's oldest releases."""

from cudaenv.sources.apt_archive import AptArchive


class Ubuntu(AptArchive):
    name = "ubuntu"
