"""Gathering the situation, and running every check on it."""

import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path

from cudaenv.base import host, tasks
from cudaenv.base.errors import CudaenvError, NotInstalledError
from cudaenv.diagnose.doctor import compilers, hardware, installation, project_files, shell, torch_install
from cudaenv.diagnose.doctor.finding import Finding, Situation
from cudaenv.machine.cuda_home import gcc_version, nvcc_of, nvcc_version
from cudaenv.machine.gpu import read_hardware
from cudaenv.machine.programs import on_path, system_program
from cudaenv.project.selection import select
from cudaenv.store.entries import Store
from cudaenv.toolchain import platform
from cudaenv.toolchain.follow_torch import active_torch
from cudaenv.toolchain.resolve import Toolchain, resolve

_Check = Callable[[Situation], Iterable[Finding]]
_ORDER = ("error", "warning", "info")


def examine(store: Store, directory: Path) -> list[Finding]:
    findings: list[Finding] = []
    selection = toolchain = None
    try:
        selection = select(store.settings)
        toolchain = resolve(store, selection)
    except CudaenvError as error:
        kind = "nvcc-missing" if isinstance(error, NotInstalledError) else "selection-invalid"
        findings.append(Finding(kind, "error", str(error), error.hint or "run `cudaenv sync`"))
    nvcc = _nvcc_of_a_build(store, toolchain)
    cuda, gcc = nvcc_version(nvcc) if nvcc else None, None
    situation = Situation(
        store, directory, selection, toolchain, active_torch(directory), read_hardware(), nvcc, cuda, gcc
    )
    if not host.WINDOWS:
        situation = situation._replace(gcc=_gcc_of_a_build(situation))
    checks: list[_Check] = [compilers.test_compile, project_files.check, shell.check, installation.check]
    checks += [compilers.check, torch_install.check, hardware.check]
    if host.WINDOWS:
        from cudaenv.diagnose.doctor import windows as doctor

        checks.append(doctor.check)
    for found in tasks.run_all([partial(_run, check, situation) for check in checks]):
        findings += found
    return sorted(dict.fromkeys(findings), key=lambda finding: _ORDER.index(finding.severity))


def _run(check: _Check, situation: Situation) -> list[Finding]:
    return list(check(situation))


def _nvcc_of_a_build(store: Store, toolchain: Toolchain | None) -> Path | None:
    """As torch finds it. Where neither hook nor shims are set up, the build is taken to run under `cudaenv exec`."""
    home = os.environ.get("CUDA_HOME") or os.environ.get("CUDA_PATH")
    if home and os.path.isfile(nvcc_of(Path(home))):
        return nvcc_of(Path(home))
    if toolchain and not shell.shims_on_path(store):
        return nvcc_of(platform.home_of(store, toolchain))
    return next(on_path("nvcc"), None) or system_program(store.settings, "nvcc")


def _gcc_of_a_build(situation: Situation) -> str | None:
    compiler = situation.toolchain and situation.toolchain.compiler
    if compiler and situation.own_nvcc:
        return compiler.version
    command = (os.environ.get("CC") or "gcc").partition(" -")[0].split()
    return gcc_version(command[-1]) if command else None
