"""What `build` will do. It needs no network and no torch, and runs none of the project's code."""

import os
import re
import shlex
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import is_number, minor
from cudaenv.catalog import architectures, facts
from cudaenv.machine import resources
from cudaenv.machine.gpu import read_hardware
from cudaenv.machine.interpreter import chosen_python
from cudaenv.machine.torch import InstalledTorch, first_torch
from cudaenv.project.detect import project_root
from cudaenv.project.extensions import BuildTarget, find_targets
from cudaenv.project.obstacles import TargetSources
from cudaenv.selection import pin
from cudaenv.selection.select import select
from cudaenv.store.entries import Store
from cudaenv.toolchain.variables import ARCH_LIST
from cudaenv.workflows import sync

CMAKE_FOLDER = "build-cudaenv"


class Options(NamedTuple):
    environment: sync.Options
    arch: str | None = None
    jobs: int | None = None
    editable: bool = False
    wheel_dir: Path | None = None
    deps: bool = True
    repair: bool = True
    force: bool = False
    arguments: tuple[str, ...] = ()  # for the installer


class Item(NamedTuple):
    """One thing to build: a folder's target, or a requirement that has yet to be fetched."""

    path: str | None
    command: str
    code: TargetSources | None
    requirement: str | None = None

    @property
    def kind(self) -> str:
        return self.code.target.kind if self.code else "python"

    @property
    def title(self) -> str:
        return self.requirement or ("the project" if self.path == "." else str(self.path))


class Arch(NamedTuple):
    targets: str
    is_a_guess: bool  # no GPU is visible and nobody named any, so a target that the code cannot have may go


class Plan(NamedTuple):
    cuda: str | None
    torch: str | None
    arch: str | None
    jobs: int | None
    items: list[Item]


def find_items(store: Store, words: tuple[str, ...], options: Options) -> list[Item]:
    root, items = project_root(store.context), []
    for word in words or (str(root),):
        folder = store.context.directory / word
        if os.path.isdir(folder):
            folder = Path(os.path.abspath(folder))
            found = find_targets(folder, root) or _plain_project(folder, is_named=bool(words))
            # A folder that is named and builds by itself means that build, and not those beneath it.
            found = [target for target in found if words and target.folder == folder] or found
            items += [_item(root, target, options) for target in found]
        elif re.match(r"[./~\\]|\w:\\", word) and not os.path.isfile(folder):
            raise CudaenvError(f"there is no folder {word}", "name a folder, a requirement or a git URL")
        else:
            items.append(Item(None, f"pip install --no-build-isolation {shlex.quote(word)}", None, word))
    return list({(item.path, item.command): item for item in items}.values())


def preview(store: Store, items: list[Item], options: Options) -> Plan:
    python = None if options.environment.venv else chosen_python(store.context, options.environment.python)
    torch = first_torch(store.context, [python]) if python else None
    selection = select(store.context)
    toolkit = store.toolkit(selection.request.version)
    cuda = (
        minor(toolkit.version if toolkit else selection.request.version)
        if toolkit or is_number(selection.request.version)
        else None
    )
    version = torch.version if torch else None
    if not (cuda and version) or options.environment.torch:
        offline = store.context.settings.with_environ({**store.context.environ, "CUDAENV_OFFLINE": "1"})
        try:
            match = sync.find_match(Store(store.context._replace(settings=offline)), options.environment)
            is_synced = needs_sync(store, options) or not cuda
            cuda, version = (match.need.cuda if is_synced else cuda), match.need.torch
            for warning in match.need.warnings:
                store.reporter.warn(warning)
        except CudaenvError as error:
            store.reporter.note(str(error))
    arch = choose_arch(store, cuda, torch, [item.code for item in items if item.code], options)
    return Plan(cuda, version, arch and arch.targets, choose_jobs(store, items, arch, options), items)


def needs_sync(store: Store, options: Options) -> bool:
    scope = select(store.context).scope
    return scope == "default" or options.environment.venv or bool(options.environment.torch)


def choose_arch(
    store: Store, cuda: str | None, torch: InstalledTorch | None, code: list[TargetSources], options: Options
) -> Arch | None:
    named = pin.parse_option("arch", options.arch, "--arch") if options.arch else select(store.context).request.arch
    environ = store.context.environ
    if named and (lacking := _lacking_target(cuda, named)):
        known = facts.cuda(str(cuda))
        raise CudaenvError(
            f"CUDA {cuda} cannot build for {lacking}",
            f"it has {architectures.dotted(min(known.sm))} to {architectures.dotted(max(known.sm))}; "
            f"try --arch '{known.blind_arch}'",
        )
    if not named and environ.get(ARCH_LIST) not in (None, "", environ.get(f"_CUDAENV_SET_{ARCH_LIST}")):
        with suppress(CudaenvError):  # torch also takes names, such as Ampere
            named = pin.parse_option("arch", environ[ARCH_LIST], ARCH_LIST)
        if named and (lacking := _lacking_target(cuda, named)):
            if code:  # else it is asked again for each target
                store.reporter.note(f"{ARCH_LIST} is passed over, since CUDA {cuda} cannot build for {lacking}")
            named = None
    if named or not cuda:
        return Arch(named, False) if named else None
    gpus = sorted({gpu.sm for gpu in read_hardware(store.context).gpus})
    arch = architectures.for_gpus(cuda, gpus, torch.known_targets() if torch else None)
    lowest = None if gpus else max(filter(None, (one.lowest_target() for one in code)), default=None)
    if lowest and (raised := architectures.from_at_least(arch, lowest[0], cuda)) != arch:
        store.reporter.note(
            f"{lowest[1]} needs compute {architectures.dotted(lowest[0])}, so the targets are {raised}, not {arch}"
        )
        arch = raised
    return Arch(arch, not gpus)


def choose_jobs(store: Store, items: list[Item], arch: Arch | None, options: Options) -> int:
    given = store.context.environ.get("MAX_JOBS", "")
    if options.jobs or (given.isdigit() and int(given)):
        return options.jobs or int(given)
    said = "\n".join(text for item in items if item.code for text in item.code.scripts.values())
    asked = re.findall(
        r"""(?:--threads|NVCC_THREADS)\D{0,30}(\d+)""", said + store.context.environ.get("NVCC_APPEND_FLAGS", "")
    )
    given = store.context.environ.get("NVCC_THREADS", "")
    threads = int(given) if asked and given.isdigit() else max((int(number) or 99 for number in asked), default=1)
    # nvcc's threads each take one target, and so as much memory as a job does.
    threads = max(1, min(threads, len(arch.targets.split(";")) if arch else threads))
    compilers = resources.memory(store.context) // facts.load("building")["memory_per_compiler"]
    return int(max(1, min(resources.cores(store.context), compilers // threads)))


def _lacking_target(cuda: str | None, arch: str) -> str | None:
    if not cuda or facts.is_beyond_catalog(cuda):
        return None
    names = (name for name, _ in architectures.parse(arch) if int(name.rstrip("af")) not in facts.cuda(cuda).sm)
    return next(map(architectures.dotted_name, names), None)


def _plain_project(folder: Path, is_named: bool) -> list[BuildTarget]:
    files = [folder / name for name in ("setup.py", "pyproject.toml") if is_named and os.path.isfile(folder / name)]
    if not files:
        raise CudaenvError(
            f"found no CUDA extension in {folder}",
            "name its folder, a requirement or a git URL: `cudaenv build TARGET`",
        )
    return [BuildTarget(folder, "python", files[0])]


def _item(root: Path, target: BuildTarget, options: Options) -> Item:
    path = Path(os.path.relpath(target.folder, root)).as_posix()
    place = shlex.quote(path if path.startswith(".") else f"./{path}")
    if target.kind == "jit":
        command = "cudaenv exec python YOUR_SCRIPT.py"
    elif target.kind == "cmake":
        output = shlex.quote(f"{path}/{CMAKE_FOLDER}".removeprefix("./"))
        command = f"cmake -S {place} -B {output} && cmake --build {output}"
    elif target.kind == "script":
        command = f"cd {place} && {shlex.join(script_command(target))}"
    elif target.file.name in ("setup.py", "pyproject.toml"):
        command = f"pip install --no-build-isolation {'--editable ' * options.editable}{place}"
    else:
        command = f"cd {place} && python {shlex.quote(target.file.name)} install"
    return Item(path, command, TargetSources(root, target))


def script_command(target: BuildTarget) -> list[str]:
    name = target.file.name
    return {".sh": ["bash", name], ".py": ["python", name]}.get(target.file.suffix, ["make", "--always-make"])
