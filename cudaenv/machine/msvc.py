"""Finding Visual Studio's toolsets, and choosing one that both nvcc and Microsoft's library accept."""

import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.context import Context
from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import children
from cudaenv.base.versions import is_prefix, minor, numbers
from cudaenv.catalog import facts
from cudaenv.machine.cuda_home import msvc_limits
from cudaenv.machine.windows_paths import system_shell

UNSUPPORTED = "+unsupported"
_V140, _VCVARSALL = "14.0", "VC/Auxiliary/Build/vcvarsall.bat"
_MARK = "--cudaenv-environment--"


class Toolkit(NamedTuple):
    version: str
    home: Path | None  # None before it is installed


class Toolset(NamedTuple):
    version: str
    studio: Path


class MsvcError(CudaenvError):
    def __init__(self, cause: str, message: str, hint: str) -> None:
        super().__init__(message, hint)
        self.cause = cause


def toolsets(context: Context) -> list[Toolset]:
    """Oldest first."""
    folders = [Path(context.environ[name]) for name in ("PROGRAMFILES(X86)", "PROGRAMW6432") if name in context.environ]
    studios = [path for folder in folders for path in folder.glob("Microsoft Visual Studio/*/*")]
    for vswhere in (folder / "Microsoft Visual Studio/Installer/vswhere.exe" for folder in folders[:1]):
        listing = context.output_of(vswhere, "-products", "*", "-prerelease", "-property", "installationPath", "-utf8")
        studios += map(Path, filter(None, listing.splitlines()))
    found = {
        Toolset(folder.name, studio)
        for studio in studios
        for folder in children(studio / "VC/Tools/MSVC")
        if len(numbers(folder.name)) > 1 and (folder / "bin/Hostx64/x64/cl.exe").is_file()
    }
    # Visual Studio 2015's toolset keeps its own folder, also when a later Visual Studio installs it.
    for old in (folder / "Microsoft Visual Studio 14.0" for folder in folders):
        if (old / "VC/bin/amd64/cl.exe").is_file():
            found.add(Toolset(_V140, next((one for one in studios if (one / _VCVARSALL).is_file()), old)))
    return sorted(found, key=lambda toolset: (numbers(toolset.version), toolset.studio))


def objection(toolkit: Toolkit, version: str) -> str | None:
    cuda = minor(toolkit.version)
    limits = (toolkit.home and msvc_limits(toolkit.home)) or facts.cuda(cuda).msvc
    if limits and not limits[0] <= _msc_ver(version) <= limits[1]:
        return (
            f"CUDA {cuda} accepts MSVC up to 14.{limits[1] - 1900:02}"
            if _msc_ver(version) > limits[1]
            else (f"CUDA {cuda} needs MSVC 14.{limits[0] - 1900:02} or later")
        )
    for row in reversed(facts.load("compatibility")["msvc_library"]):
        if numbers(version)[:2] >= numbers(row["toolset"]) and numbers(cuda) < numbers(row["cuda_min"]):
            return f"the C++ library of MSVC {minor(version)} needs CUDA {row['cuda_min']} or later"
    return None


def choose(toolkit: Toolkit, asked: str | None, installed: list[Toolset]) -> Toolset:
    """`asked` is the pin's msvc=, which is taken at its word."""
    if asked:
        fitting = [toolset for toolset in installed if is_prefix(asked.removesuffix(UNSUPPORTED), toolset.version)]
    else:
        fitting = [toolset for toolset in installed if not objection(toolkit, toolset.version)]
    if fitting:
        return fitting[-1]
    rows = sorted(facts.load("compatibility")["msvc_components"], key=lambda row: numbers(row["toolset"]), reverse=True)
    component = next((row["component"] for row in rows if not objection(toolkit, row["toolset"])), None)
    add = f"add {component or 'an older C++ toolset'} in the Visual Studio Installer"
    if not installed:
        raise MsvcError("msvc-missing", "there is no cl.exe: Visual Studio's C++ build tools are not installed", add)
    newest = minor(installed[-1].version)
    if asked:
        raise MsvcError("msvc-missing", f"the pin asks for MSVC {asked}, which is not installed", f"try msvc={newest}")
    raise MsvcError(
        "msvc-unsupported",
        f"no installed MSVC fits: {objection(toolkit, installed[-1].version)}, and this machine has {newest}",
        f"{add}; if you cannot, the line msvc={newest}{UNSUPPORTED} in .cuda-version turns the version checks off",
    )


def environment_of(toolset: Toolset, inherited: Mapping[str, str]) -> dict[str, str]:
    """The environment after vcvarsall.bat, with names in upper case."""
    script, arguments = toolset.studio / _VCVARSALL, f"x64 -vcvars_ver={toolset.version}"
    if toolset.version == _V140 and not script.is_file():
        script, arguments = toolset.studio / "VC/vcvarsall.bat", "amd64"
    # A Developer Prompt's own settings would make the script keep its toolset.
    stale = ("VSCMD_", "VCTOOLS", "VCINSTALLDIR", "VSINSTALLDIR", "__VSCMD")
    start = {name: value for name, value in inherited.items() if not name.startswith(stale)}
    line = f'"{system_shell(inherited)}" /d /u /s /c ""{script}" {arguments} && echo {_MARK}&& set"'
    done = subprocess.run(line, env=start, capture_output=True, stdin=subprocess.DEVNULL, check=False)
    wide = done.stdout.partition(_MARK.encode("utf-16-le"))[2]
    if done.returncode or not wide:
        raise MsvcError(
            "msvc-missing", f"{script} failed for MSVC {toolset.version}", "repair Visual Studio in its installer"
        )
    pairs = (line.partition("=") for line in wide.decode("utf-16-le", "replace").splitlines())
    return {name.upper(): value for name, _, value in pairs if name and value}


def _msc_ver(version: str) -> int:
    return 1900 + numbers(version)[1]
