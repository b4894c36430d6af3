"""Windows, as toolchain/platform.py describes it."""

from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError, ToolMissingError
from cudaenv.base.host import OS
from cudaenv.catalog import architectures
from cudaenv.machine import msvc
from cudaenv.machine.cuda_home import nvcc_of
from cudaenv.machine.programs import on_path, system_program
from cudaenv.machine.smoke_test import compile_failure
from cudaenv.machine.windows_paths import safe_path
from cudaenv.selection.select import select
from cudaenv.store.entries import Store
from cudaenv.toolchain.resolve import Toolchain, resolve
from cudaenv.toolchain.variables import Changes
from cudaenv.toolchain.windows.environment import usable_temp_and_shell, with_msvc
from cudaenv.toolchain.windows.shims import write_shims as write_shims

SHELLS: tuple[str, ...] = ("powershell",)


def home_of(store: Store, toolchain: Toolchain) -> Path:
    return safe_path(toolchain.home(store))


def completed(store: Store, toolchain: Toolchain, changes: Changes, plain_gcc: bool) -> Changes:
    return with_msvc(store, toolchain, changes)


def smoke_test(store: Store, toolchain: Toolchain, scratch: Path) -> str | None:
    try:
        changes = with_msvc(store, toolchain, Changes({}, []))
    except msvc.MsvcError as error:
        return f"{error}; {error.hint}"
    environ = {**store.context.environ, **changes.applied(store.context.environ)}
    nvcc = nvcc_of(safe_path(toolchain.toolkit.home))
    return compile_failure(nvcc, toolchain.toolkit.version, scratch, environ, installing=False)


def startup_file(context: Context, shell: str) -> Path:
    import platformdirs

    return (
        platformdirs.user_documents_path()
        / ("PowerShell" if _is_core(context) else "WindowsPowerShell")
        / "profile.ps1"
    )


def check_startup(context: Context, shell: str) -> None:
    # A policy that was given to this window alone will not hold in the next.
    lasting = context._replace(environ={k: v for k, v in context.environ.items() if k != "PSEXECUTIONPOLICYPREFERENCE"})
    program = next(on_path(context, "pwsh" if _is_core(context) else "powershell"), None)
    policy = lasting.output_of(program, "-NoProfile", "-Command", "Get-ExecutionPolicy").strip() if program else ""
    if policy in ("Restricted", "AllSigned"):
        raise CudaenvError(
            f"PowerShell's execution policy is {policy}, so it would refuse the profile in every new window",
            "run `Set-ExecutionPolicy -Scope CurrentUser RemoteSigned`, then this again; `cudaenv exec` needs no hook",
        )


def _is_core(context: Context) -> bool:
    return "powershell\\7" in context.environ.get("PSMODULEPATH", "").lower()


def run_tool(store: Store, tool: str, arguments: list[str]) -> int:
    toolchain = resolve(store, select(store.context))
    if toolchain is None:
        program = system_program(store.context, tool)
        if program is None:
            raise ToolMissingError(f"there is no {tool} on PATH, and none is selected here", "run `cudaenv sync`")
        return OS.run_to_end([str(program), *arguments], store.context.environ)
    program = home_of(store, toolchain) / "bin" / f"{tool}.exe"
    if not program.is_file():
        raise ToolMissingError(f"CUDA {toolchain.toolkit.name} has no {tool}", "`cudaenv install` adds the usual tools")
    if tool == "nvcc" and toolchain.arch:
        arguments = architectures.retargeted(arguments, toolchain.arch, toolchain.toolkit.version)
    return OS.run_to_end([str(program), *arguments], {**store.context.environ, **usable_temp_and_shell(store)})
