"""The checks that only Windows needs: most are ways in which nvcc fails with no message."""

from collections.abc import Iterator

from cudaenv.base.versions import minor
from cudaenv.diagnose.doctor.finding import Finding, Situation
from cudaenv.diagnose.doctor.shell import UNDER_EXEC
from cudaenv.machine import msvc, windows_paths


def check(situation: Situation) -> Iterator[Finding]:
    fix = f"build with `{UNDER_EXEC}`, which replaces it"
    if fault := windows_paths.temp_fault(situation.context.environ):
        message = f"TEMP={situation.context.environ.get('TEMP', '')} {fault}, so nvcc exits with no message"
        yield Finding("temp-unusable", "error", message, fix)
    if fault := windows_paths.comspec_fault(situation.context.environ):
        message = f"COMSPEC={situation.context.environ.get('COMSPEC', '')} {fault}, so nvcc exits with no message"
        yield Finding("comspec-broken", "error", message, fix)
    root = situation.store.settings.cache
    if not str(root).isascii():
        has_short_name = str(windows_paths.safe_path(root)).isascii()
        message = f"nvcc cannot read headers under {root}" + ("; its short name is used" if has_short_name else "")
        yield Finding(
            "root-unusable", "warning" if has_short_name else "error", message, "set CUDAENV_ROOT=C:\\cudaenv"
        )
    elif " " in str(root):
        message = f"{root} holds a space, which nvcc accepts but some build scripts do not"
        yield Finding("root-unusable", "warning", message, "set CUDAENV_ROOT=C:\\cudaenv")
    yield from _msvc(situation)
    if "_CUDAENV_NAMES" not in situation.context.environ and "_CUDAENV_HOME" not in situation.context.environ:
        yield Finding(
            "no-hook", "info", "this shell has no hook, and cmd.exe cannot have one", f"build with `{UNDER_EXEC}`"
        )


def _msvc(situation: Situation) -> Iterator[Finding]:
    toolchain, torch = situation.toolchain, situation.torch
    cuda = (torch and torch.cuda) or situation.cuda or "99.0"
    # Before anything is installed, the release that torch needs is the one to judge by.
    toolkit = msvc.Toolkit(toolchain.toolkit.version, toolchain.toolkit.home) if toolchain else msvc.Toolkit(cuda, None)
    try:
        toolset = msvc.choose(toolkit, toolchain and toolchain.msvc, msvc.toolsets(situation.context))
    except msvc.MsvcError as error:
        yield Finding(error.cause, "error", str(error), error.hint or "")
        return
    if objection := msvc.objection(toolkit, toolset.version):
        message = f"the pin asks for MSVC {minor(toolset.version)}, but {objection}"
        yield Finding("msvc-unsupported", "warning", message, "remove msvc= from .cuda-version")
    yield Finding("msvc", "info", f"builds use MSVC {toolset.version} in {toolset.studio}")
    loaded = situation.context.environ.get("VCTOOLSVERSION")
    if loaded and loaded != toolset.version and (objection := msvc.objection(toolkit, loaded)):
        yield Finding(
            "msvc-unsupported",
            "error",
            f"this shell has MSVC {loaded} loaded, but {objection}",
            f"build with `{UNDER_EXEC}`",
        )
