"""The driver against the toolkit, and the GPU against the toolkit and torch."""

from collections.abc import Iterator

from cudaenv.base.host import OS
from cudaenv.base.versions import minor, numbers
from cudaenv.catalog import architectures, facts
from cudaenv.catalog.torch_fit import has_code_for
from cudaenv.diagnose.doctor.finding import Finding, Situation
from cudaenv.machine.gpu import Gpu


def check(situation: Situation) -> Iterator[Finding]:
    (driver, gpus), torch, cuda = situation.hardware, situation.torch, situation.cuda
    names = ", ".join(dict.fromkeys(f"{gpu.name} (compute {architectures.dotted(gpu.sm)})" for gpu in gpus))
    yield Finding("gpu", "info", f"{names}, driver {driver}" if gpus else "no GPU is visible")
    for release in {minor(version) for version in (cuda, torch and torch.cuda) if version} if driver else ():
        yield from _driver(str(driver), release)
    if torch and torch.cuda:
        yield from torch_against_gpu(torch.version, torch.cuda, gpus)
    if cuda:
        yield from _toolkit_against_gpu(situation, cuda, gpus)


def torch_against_gpu(torch: str, cuda: str, gpus: list[Gpu]) -> Iterator[Finding]:
    """No toolkit can give torch's own kernels a GPU that its build does not cover."""
    row = facts.torch(torch)
    for gpu in {gpu.sm: gpu for gpu in gpus}.values() if row else ():
        if row and not has_code_for(row, cuda, gpu.sm):
            fitting = [(t, c) for t in facts.torch_minors() for c in t.cuda if has_code_for(t, c, gpu.sm)]
            too_new = gpu.sm > min(facts.cuda(cuda).sm)
            best = fitting[0 if too_new else -1] if fitting else None
            fix = "no torch that cudaenv knows supports this GPU"
            if best:
                which = "oldest" if too_new else "newest"
                fix = f"the {which} torch that supports it is {best[0].version}, built for CUDA {best[1]}"
            message = (
                f"torch {torch} for CUDA {minor(cuda)} has no code for {gpu.name} "
                f"(compute {architectures.dotted(gpu.sm)}) and is unlikely to run on it, whatever toolkit is installed"
            )
            yield Finding("no-kernel-image", "error", message, fix)


def _driver(driver: str, cuda: str) -> Iterator[Finding]:
    system = OS.NAME
    row = facts.cuda(cuda)
    floor, full = row.driver_floor[system], row.driver[system]
    if floor and numbers(driver) < numbers(floor):
        fits = [r.version for r in facts.cuda_minors() if numbers(r.driver_floor[system] or "9999") <= numbers(driver)]
        older = f", or use a torch for CUDA {fits[-1]} or earlier and run `cudaenv sync`" if fits else ""
        message = f"driver {driver} cannot run CUDA {cuda}, which needs {floor}"
        yield Finding("driver-too-old", "error", message, f"update the driver{older}")
    elif full and numbers(driver) < numbers(full):
        message = f"driver {driver} runs machine code from CUDA {cuda}, but not its PTX, which needs {full}"
        yield Finding("driver-too-old", "warning", message, "build for this GPU itself, with arch= in .cuda-version")


def _toolkit_against_gpu(situation: Situation, cuda: str, gpus: list[Gpu]) -> Iterator[Finding]:
    known = facts.cuda(cuda).sm
    for sm in sorted({gpu.sm for gpu in gpus}):
        having = [row.version for row in facts.cuda_minors() if sm in row.sm]
        compute = f"compute {architectures.dotted(sm)}"
        if sm < min(known):
            fix = f"use CUDA {having[-1] if having else '8.0'} or earlier, with a torch to match"
            yield Finding("arch-too-old-for-nvcc", "error", f"CUDA {minor(cuda)} has dropped this GPU's {compute}", fix)
        elif sm not in known and not facts.is_beyond_catalog(cuda):
            message = f"CUDA {minor(cuda)} does not know this GPU's {compute}; kernels run through older code or PTX"
            native = f"; CUDA {having[0]} is the first that knows it" if having else ""
            yield Finding("arch-too-new-for-nvcc", "warning", message, f"build with the hook or `cudaenv exec`{native}")
