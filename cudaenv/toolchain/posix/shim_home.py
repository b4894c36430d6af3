"""`include` and `lib64` beside the shims, which torch and CMake take for a toolkit's.

The shims point these paths at the selected toolkit. The files in them are for scripts that look before they
compile, and for compilers that are not shims: links to the system's toolkit, or else placeholders that fail.
"""

import os
from pathlib import Path

from cudaenv.base.files import children, link_atomically, remove, write_atomically
from cudaenv.machine.cuda_home import include_folder, library_folder
from cudaenv.machine.programs import system_home
from cudaenv.store.entries import Store
from cudaenv.store.ownership import is_own_shim_file

_HEADER = '#error "this compiler is not one of the shims: unset CC and CXX, or build under `cudaenv exec`"\n'
_LIBRARY = 'ASSERT(0, "this linker is not run by the shims: unset CC and CXX, or build under `cudaenv exec`")\n'


def write_shim_home(store: Store) -> None:
    home = store.settings.shim_home
    write_atomically(home / "libexec/placeholder.h", _HEADER)
    write_atomically(home / "libexec/placeholder.ld", _LIBRARY)
    system = system_home(store.context)
    for name, find, suffixes, placeholder in (
        ("include", include_folder, (".h",), Path("../libexec/placeholder.h")),
        ("lib64", library_folder, (".so", ".a"), Path("../libexec/placeholder.ld")),
    ):
        folders = [entry.path / name for entry in store.entries("addons")]
        folders += [find(entry.home) for entry in store.entries("toolkits")]
        if name == "lib64":
            folders += [folder / "stubs" for folder in folders]
        wanted = {path.name: placeholder for folder in folders for path in children(folder) if path.suffix in suffixes}
        # A distribution's toolkit lies in /usr, where every compiler looks anyway.
        if system and not os.path.exists(system / "include/stdio.h"):
            wanted |= {path.name: path for path in children(find(system))}
        elif system:
            wanted = {}
        (home / name).mkdir(parents=True, exist_ok=True)
        for path in children(home / name):
            if path.name not in wanted and is_own_shim_file(home, path):
                remove(path)
        for file, target in wanted.items():
            link_atomically(home / name / file, target)
