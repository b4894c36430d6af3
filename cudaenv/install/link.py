"""Adopting a toolkit that is already on the machine. Nothing in it is ever changed."""

import os
import re
from pathlib import Path

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children, same_file
from cudaenv.base.host import OS
from cudaenv.base.versions import minor, parse_cuda
from cudaenv.catalog import facts
from cudaenv.machine.cuda_home import gcc_limit, include_folder, library_folder, nvcc_of, nvcc_version, stated_version
from cudaenv.machine.programs import is_ours, system_home
from cudaenv.selection import pin
from cudaenv.sources import driver_stubs, toolkit_tree
from cudaenv.store.entries import MENDED, Entry, Store
from cudaenv.store.locks import locked
from cudaenv.store.manifest import Manifest
from cudaenv.store.publish import publish, staging
from cudaenv.toolchain.rehash import changing


def scan(store: Store) -> list[Path]:
    found = OS.usual_toolkits(store.context.environ)
    found += [
        Path(value) for name, value in store.context.environ.items() if re.fullmatch(r"CUDA_(HOME|PATH(_V\w+)?)", name)
    ]
    found += filter(None, [system_home(store.context)])
    homes = (
        path.resolve() for path in found if os.path.isfile(nvcc_of(path)) and not is_ours(store.settings, path / "bin")
    )
    return [path for path in dict.fromkeys(homes) if not path.is_relative_to(store.settings.cache.resolve())]


def link(store: Store, path: Path, name: str | None) -> Entry:
    # The real folder: a link such as /usr/local/cuda may come to mean another release.
    home = path.resolve()
    nvcc = _checked_nvcc(store, home)
    stated = stated_version(home)
    release = facts.release_of(stated if stated and minor(stated) == minor(nvcc) else nvcc)
    name = name.lower() if name else _free_name(store, home, release)
    reserved = name in (pin.SYSTEM, pin.TORCH) or parse_cuda(name)
    if not re.fullmatch(pin.NAME, name) or reserved:
        raise CudaenvError(
            f"{name!r} cannot be a name", f"use letters first, as in `cudaenv link {path} cluster-{minor(nvcc)}`"
        )
    with locked(store, f"link-{name}", f"linking {name}"), staging(store, f"link-{name}") as folder:
        taken = store.entry("toolkits", name)
        if taken and not same_file(taken.origin, home):
            raise CudaenvError(
                f"{name} already names {taken.origin}", f"choose another, or run `cudaenv uninstall {name}`"
            )
        manifest = Manifest(release, "link", nvcc=nvcc, gcc_max=gcc_limit(home), linked=str(home))
        if OS.HAS_LINKS and home.match("nvidia/cu[0-9]*") and not (library_folder(home) / "libcudart.so").exists():
            _mend(home, folder / MENDED)
        with changing(store):
            return publish(store, "toolkits", name, folder, manifest)


def _mend(home: Path, mended: Path) -> None:
    """pip's wheels have no lib64, no libfoo.so and no stubs. nvcc takes the folder of its link for its own."""
    files = {f"bin/{path.name}": path for path in children(home / "bin") if path.name != "nvcc.profile"}
    files |= {f"lib64/{path.name}": path for path in children(library_folder(home)) if path.is_file()}
    for name, target in (files | {"include": include_folder(home), "nvvm": home / "nvvm"}).items():
        (mended / name).parent.mkdir(parents=True, exist_ok=True)
        (mended / name).symlink_to(target)
    toolkit_tree.write_profile(mended)
    toolkit_tree.link_libraries(mended)
    driver_stubs.write_missing(mended)


def _free_name(store: Store, home: Path, release: str) -> str:
    linked = {entry.name: entry.origin for entry in store.entries("toolkits") if entry.linked}
    names = [name for name, other in linked.items() if same_file(other, home)]
    names += [f"linked-{release}{f'-{n}' if n > 1 else ''}" for n in range(1, len(linked) + 2)]
    return next(name for name in names if name not in linked or same_file(linked[name], home))


def _checked_nvcc(store: Store, home: Path) -> str:
    instead = "run `cudaenv sync` or `cudaenv install VERSION` to get a whole toolkit"
    if not home.is_dir():
        raise CudaenvError(f"there is no folder {home}", "`cudaenv link --scan` finds the toolkits on this machine")
    if is_ours(store.settings, home / "bin"):
        raise CudaenvError(f"{home} is cudaenv's own", "select it by its version with `cudaenv local VERSION`")
    if not nvcc_of(home).is_file():
        if (home / "conda-meta").is_dir():
            raise CudaenvError(
                f"{home} is a conda environment with no nvcc: `cudatoolkit` is only the runtime", instead
            )
        above = f"give the folder above it: `cudaenv link {home.parent}`"
        raise CudaenvError(f"{home} has no bin/nvcc", above if nvcc_of(home.parent).is_file() else instead)
    has_runtime = not OS.USES_GCC or any(library_folder(home).glob("libcudart*"))
    if not (include_folder(home) / "cuda_runtime.h").exists() or not has_runtime:
        raise CudaenvError(f"{home} has nvcc, but not cuda_runtime.h and libcudart", instead)
    version = nvcc_version(store.context, nvcc_of(home))
    if version is None:
        raise CudaenvError(f"{nvcc_of(home)} does not run here", instead)
    return version
