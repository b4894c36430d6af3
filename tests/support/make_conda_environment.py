"""Usage: FOLDER SUBDIR CUDA-OF-THE-DRIVER SPEC..."""

import asyncio
import os
import sys
import tempfile

from rattler import BuildString, Gateway, GenericVirtualPackage, PackageName, Subdir, Version, install, solve


async def make(folder, subdir, cuda, *specs):
    present = {"__win": "10"} if subdir.startswith("win") else {"__unix": "0", "__linux": "5.0", "__glibc": "2.31"}
    present |= {"__cuda": cuda} if cuda else {}
    virtual = [GenericVirtualPackage(PackageName(name), Version(v), BuildString("0")) for name, v in present.items()]
    with tempfile.TemporaryDirectory(dir=os.path.dirname(folder)) as cache:
        gateway = Gateway(cache_dir=cache)
        records = await solve(["conda-forge"], specs, gateway, [subdir, "noarch"], virtual_packages=virtual)
        await install(records, folder, cache_dir=cache, platform=Subdir(subdir), show_progress=False)


if __name__ == "__main__":
    asyncio.run(make(*sys.argv[1:]))
    os._exit(0)  # py-rattler's threads can crash an orderly shutdown
