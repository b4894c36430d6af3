"""`torch` as a version."""

from cudaenv.base.errors import CudaenvError
from cudaenv.base.host import OS
from cudaenv.base.versions import minor
from cudaenv.catalog import gcc_rules
from cudaenv.machine.torch import active_torch, no_cuda
from cudaenv.selection.pin import SYSTEM, Request
from cudaenv.selection.select import Selection
from cudaenv.store.entries import Store


def followed_request(store: Store, selection: Selection) -> Request:
    torch = active_torch(store.context, selection.directory)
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
    if request.gcc or not torch or not OS.USES_GCC:
        return request
    toolkit = store.toolkit(cuda)
    usual = store.usual_gcc(toolkit and toolkit.name, cuda)
    if usual != SYSTEM and gcc_rules.torch_objection(torch, cuda, usual):
        return request._replace(gcc=gcc_rules.choose(cuda, torch))
    return request
