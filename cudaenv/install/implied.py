"""What a directory needs installed, for the commands that work that out by themselves."""

from pathlib import Path

from cudaenv.base import output
from cudaenv.base.errors import CudaenvError
from cudaenv.install.lockfile import find_lock
from cudaenv.install.request import Wish
from cudaenv.project.detect import Need, detect
from cudaenv.project.pin import TORCH
from cudaenv.project.selection import Selection
from cudaenv.store.entries import Store
from cudaenv.toolchain.follow_torch import active_torch, fitted
from cudaenv.toolchain.resolve import concrete_request


def wish_for(store: Store, selection: Selection) -> Wish:
    """The selection; with none, the project's torch."""
    if selection.scope == "default":
        need = detect(selection.directory or Path.cwd())
        request = fitted(store, selection.request, need.cuda, need.torch)
        if not store.toolkit(need.cuda):
            output.note(f"{need} needs CUDA {need.cuda}")
            warn_if_hopeless(need)
        return Wish(request, str(need), lock=find_lock(selection))
    try:
        request = concrete_request(store, selection)
    except CudaenvError:
        if selection.request.version != TORCH or active_torch(selection.directory):
            raise
        need = detect(selection.directory or Path.cwd())  # torch is not installed yet, but the files may name it
        request = fitted(store, selection.request, need.cuda, need.torch)
    return Wish(request, selection.where, lock=find_lock(selection) if selection.scope == "local" else None)


def warn_if_hopeless(need: Need) -> None:
    """Before a long download, say if this torch cannot run on this machine's GPU whatever is installed."""
    from cudaenv.diagnose.doctor.hardware import torch_against_gpu
    from cudaenv.machine.gpu import read_hardware

    for finding in torch_against_gpu(need.torch, need.cuda, read_hardware().gpus) if need.torch else []:
        output.warn(f"{finding.message}; {finding.fix}")
