"""Run at each start of an environment's Python: loads the shared libraries that `setup` supplied for it.

The loader looks no further for a soname that it has loaded. LD_LIBRARY_PATH would hide the system's other libraries.
"""

import ctypes
import ctypes.util
import os
from contextlib import suppress


def supply(paths: "list[str]") -> None:
    """A machine's own library comes first, since a cluster's nodes may differ."""
    loaded = {}
    for path in paths:
        soname = os.path.basename(path)
        if not _loads(soname) and _loads(path):
            loaded[soname[len("lib") :].partition(".so")[0]] = path
    find_library = ctypes.util.find_library
    ctypes.util.find_library = lambda name: loaded.get(name) or find_library(name)


def _loads(library: str) -> bool:
    with suppress(OSError):
        ctypes.CDLL(library)
        return True
    return False
