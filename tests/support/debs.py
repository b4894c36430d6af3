"""A stand-in for Ubuntu 16.04's archive, with its gcc 5."""

import lzma

from support.machine import write
from support.replicas import gcc_script, sha256, tar_bytes

_EMPTY = ("libgcc-5-dev", "libstdc++-5-dev", "libstdc++6", "libgomp1", "libgcc1", "libc6", "linux-libc-dev")


def write_archive(folder):
    packages = {f"{name}-5": {f"./usr/bin/{name}-5": gcc_script("5.4.0", name)} for name in ("gcc", "g++", "cpp")}
    packages |= {name: {f"./usr/share/doc/{name}/copyright": ""} for name in _EMPTY}
    packages["libc6-dev"] = {"./usr/include/stdio.h": ""}
    listing = ""
    for name, files in packages.items():
        payload = tar_bytes(files, "gz")
        data = b"!<arch>\n" + f"{'data.tar.gz':<48}{len(payload):<10}`\n".encode() + payload
        path = write(folder / f"pool/main/{name}_5.4.0_amd64.deb", data).relative_to(folder)
        listing += f"Package: {name}\nVersion: 5.4.0-6\nFilename: {path}\nSize: {len(data)}\nSHA256: {sha256(data)}\n\n"
    for suite in ("xenial", "xenial-updates"):
        write(folder / f"dists/{suite}/main/binary-amd64/Packages.xz", lzma.compress(listing.encode()))
    return folder
