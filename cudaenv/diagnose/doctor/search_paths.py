"""Another CUDA's headers and libraries, on the paths that compilers and the loader search."""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from cudaenv.base.files import children, read_text, same_file
from cudaenv.base.versions import major, minor, numbers
from cudaenv.diagnose.doctor.finding import Finding, Situation
from cudaenv.machine.programs import is_ours
from cudaenv.machine.torch import InstalledTorch

_LISTS = ("CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH")
_FLAGS = ("CFLAGS", "CXXFLAGS", "CPPFLAGS", "NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS")
_HIDDEN = {"libnccl": "NCCL", "libnvJitLink": "nvJitLink", "libcudnn": "cuDNN", "libcublas": "cuBLAS"}


def check(situation: Situation) -> Iterator[Finding]:
    if situation.cuda:
        yield from _headers(situation, situation.cuda)
    for folder in map(Path, situation.context.search_path("LD_LIBRARY_PATH")) if situation.torch else ():
        is_libs = situation.toolchain and situation.toolchain.libs and is_ours(situation.store.settings, folder)
        fix = "run `cudaenv local --no-libs`" if is_libs else "take that folder off LD_LIBRARY_PATH"
        if folder.name == "stubs" and os.path.exists(folder / "libcuda.so.1"):
            message = f"LD_LIBRARY_PATH holds {folder}, whose stub hides the driver"
            yield Finding("mixed-cuda-installs", "error", message, fix)
        if situation.torch and (hidden := list(_hidden(folder, situation.torch))):
            message = f"LD_LIBRARY_PATH holds {folder}, with {'; '.join(hidden)}"
            yield Finding("mixed-cuda-installs", "warning", message, fix)


def _headers(situation: Situation, cuda: str) -> Iterator[Finding]:
    context = situation.context
    folders = [(name, folder) for name in _LISTS for folder in context.search_path(name)]
    for name in _FLAGS:
        folders += [(name, found) for found in re.findall(r"(?:-I|-isystem) *(\S+)", context.environ.get(name, ""))]
    for name, folder in folders:
        header = Path(folder, "cuda_runtime_api.h")
        found = re.search(r"#define CUDART_VERSION\s+(\d+)", read_text(header)) if os.path.isfile(header) else None
        if found and (release := f"{int(found[1]) // 1000}.{int(found[1]) % 1000 // 10}") != minor(cuda):
            message = f"{name} holds {folder}, with the headers of CUDA {release}; nvcc is {minor(cuda)}"
            yield Finding("mixed-cuda-installs", "warning", message, f"take that folder out of {name}")


def _hidden(folder: Path, torch: InstalledTorch) -> Iterator[str]:
    """The loader takes these in place of torch's own, which have the same names."""
    runtime = re.search(r"libcudart\.so\.(\d+\.\d+)\.\d+", " ".join(path.name for path in children(folder)))
    if runtime and torch.cuda and runtime[1] != minor(torch.cuda) and major(runtime[1]) == major(torch.cuda):
        yield f"CUDA {runtime[1]}, where torch's own libraries are {torch.cuda}"
    site = torch.path.parent
    for own in [*site.glob("nvidia/*/lib/lib*.so.*"), *torch.path.glob("lib/lib*.so.*")]:
        stem, other = own.name.partition(".")[0], folder / own.name
        if stem in _HIDDEN and other.is_file() and not same_file(other, own):
            records = site.glob(f"nvidia_{stem[3:].lower()}*.dist-info")
            wanted = next((record.stem.partition("-")[2] for record in records), "")
            version = other.resolve().name.partition(".so.")[2]
            is_known = wanted and len(numbers(version)) > 1
            if numbers(version)[:2] < numbers(wanted)[:2] if is_known else other.stat().st_size != own.stat().st_size:
                yield f"{_HIDDEN[stem]} {version}, which can hide torch's own {wanted}".strip()
