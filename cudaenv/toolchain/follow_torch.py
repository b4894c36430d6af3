"""`torch` as a version. shims/torch.sh answers the ordinary case of the same rules."""

import itertools
from collections.abc import Iterable
from pathlib import Path

from cudaenv.base import host
from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import minor
from cudaenv.catalog import gcc_rules
from cudaenv.machine.pythons import Python, ambient_environments, own_environments
from cudaenv.machine.torch import InstalledTorch, all_torches
from cudaenv.project.pin import SYSTEM, Request
from cudaenv.project.selection import Selection
from cudaenv.store.entries import Store


def first_torch(pythons: Iterable[Python]) -> InstalledTorch | None:
    return next((torch for python in pythons for torch in all_torches(python)), None)


def active_torch(directory: Path | None) -> InstalledTorch | None:
    return first_torch(itertools.chain(own_environments(directory), ambient_environments()))


def followed_request(store: Store, selection: Selection) -> Request:
    torch = active_torch(selection.directory)
    if torch and torch.cuda:
        return fitted(store, selection.request, minor(torch.cuda), torch.version)
    if selection.scope == "global":
        return Request(SYSTEM)
    if torch:
        raise no_cuda(str(torch), torch.build)
    raise CudaenvError(
        f"{selection.where} follows torch, but no torch is installed in this environment",
        "activate the project's environment, or install torch in it",
    )


def fitted(store: Store, request: Request, cuda: str, torch: str | None) -> Request:
    """The request for this release, with a gcc of its own only where torch would refuse the usual one."""
    request = request._replace(version=cuda)
    if request.gcc or not torch or host.WINDOWS:
        return request
    toolkit = store.toolkit(cuda)
    usual = (toolkit and store.pairing(toolkit.name).gcc) or gcc_rules.choose(cuda)
    if usual != SYSTEM and gcc_rules.torch_objection(torch, cuda, usual):
        return request._replace(gcc=gcc_rules.choose(cuda, torch))
    return request


def no_cuda(what: str, build: str) -> CudaenvError:
    if build == "cuda":
        return CudaenvError(f"{what} does not say which CUDA it was built for", "pin one with `cudaenv local VERSION`")
    kind = "a ROCm build, for AMD's GPUs" if build == "rocm" else "a CPU build"
    return CudaenvError(
        f"{what} is {kind}, so no CUDA toolkit matches it", "install a CUDA build of torch, then run `cudaenv sync`"
    )
