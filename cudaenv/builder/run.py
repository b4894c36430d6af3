"""Setting up the site, and building each target in turn."""

import re
import tempfile
import zlib
from pathlib import Path
from typing import Literal, NamedTuple

from cudaenv.base.errors import CudaenvError
from cudaenv.base.versions import is_prefix, major, minor
from cudaenv.builder import plan
from cudaenv.builder.attempt import Attempt, Built
from cudaenv.builder.environment import Site
from cudaenv.builder.fetch import fetch_sources
from cudaenv.builder.plan import Item, Options
from cudaenv.builder.process import BuildFailure, CommandFailure, Log
from cudaenv.builder.python_backend import build_python
from cudaenv.builder.script_backend import build_cmake, build_script
from cudaenv.catalog import components, facts
from cudaenv.diagnose.explain import explain
from cudaenv.diagnose.explain.job import Job
from cudaenv.diagnose.summary import EnvironmentSummary
from cudaenv.environments.installer import Pip
from cudaenv.install.installer import install
from cudaenv.install.request import Contents, InstallRequest, Size
from cudaenv.machine.interpreter import environment_to_change
from cudaenv.machine.pythons import named
from cudaenv.machine.torch import InstalledTorch, first_torch, no_cuda
from cudaenv.project.detect import project_root
from cudaenv.project.extensions import BuildTarget, find_targets
from cudaenv.project.obstacles import TargetSources, obstacles
from cudaenv.selection.select import select
from cudaenv.store.entries import Store
from cudaenv.store.locks import installing
from cudaenv.workflows import sync
from cudaenv.workflows.exec import ensure_toolchain

_BUILDERS = {"python": build_python, "script": build_script, "cmake": build_cmake}


class Result(NamedTuple):
    item: Item
    status: Literal["built", "failed", "skipped"]
    built: Built = Built([], [], {})
    failure: BuildFailure | None = None
    log: Path | None = None
    arch: str | None = None


def prepare(store: Store, items: list[Item], options: Options) -> Site:
    context, wanted = store.context, options.environment
    interpreter = None if wanted.venv else environment_to_change(context, wanted.python, "build")
    if interpreter:
        _check_torch(items, first_torch(context, [named(context, interpreter.program)]), options)
        wanted = wanted._replace(python=wanted.python or (None if interpreter.is_environment else interpreter.program))
    if plan.needs_sync(store, options):
        match = sync.find_match(store, wanted)
        store.reporter.note(f"{match.need} needs CUDA {match.need.cuda}")
        for warning in match.need.warnings:
            store.reporter.warn(warning)
        sync.apply(store, match, wanted._replace(size=Size.MINIMAL))
        if match.venv:
            sync.advise_on_requirements(store, match.pin_file.parent)
    interpreter = interpreter or environment_to_change(context, project_root(context) / ".venv", "build")
    torch = first_torch(context, [named(context, interpreter.program)])
    # A pin of `torch` means this environment's, whichever is active.
    environ = {k: v for k, v in context.environ.items() if k != "CONDA_PREFIX"} | {
        "VIRTUAL_ENV": str(interpreter.scripts.parent)
    }
    selection = select(context)
    toolchain = ensure_toolchain(Store(context._replace(environ=environ)), selection, Size.MINIMAL)
    if toolchain is None:
        raise CudaenvError(
            f"{selection.where} selects `system`, which cannot be steered",
            "adopt it with `cudaenv link --scan`, and select it by its version",
        )
    cuda = minor(toolchain.toolkit.version)
    if torch and torch.cuda and major(torch.cuda) != major(cuda):
        raise CudaenvError(
            f"{torch} needs CUDA {minor(torch.cuda)}, but {selection.where} selects {cuda}", "run `cudaenv sync`"
        )
    arch = plan.choose_arch(store, cuda, torch, [], options)
    toolchain = toolchain._replace(arch=arch and arch.targets, repair=options.repair)
    return Site(
        store, options, Pip.of(context, interpreter), torch, toolchain, plan.choose_jobs(store, items, arch, options)
    )


def build(site: Site, item: Item) -> Result:
    """A failure is a result, so that the other targets are still built."""
    readable = re.sub(r"[^A-Za-z0-9]+", "-", item.title)[-40:].strip("-")
    name = f"{readable}-{zlib.crc32(ascii((site.store.context.start, item[:2])).encode()):08x}"
    log = Log(site.store.builds / "logs" / f"{name}.log", site.store.reporter, item.title)
    # Not in /tmp, which is small on clusters.
    with (
        installing(site.store),
        tempfile.TemporaryDirectory(dir=site.store.builds, ignore_cleanup_errors=True) as scratch,
    ):
        try:
            return _build(site, item, log, Path(scratch))
        except BuildFailure as failure:
            return Result(item, "failed", failure=failure, log=log.path)
        except CudaenvError as error:
            return Result(
                item, "failed", failure=BuildFailure("not-toolchain", str(error), error.hint or ""), log=log.path
            )


def _check_torch(items: list[Item], torch: InstalledTorch | None, options: Options) -> None:
    wanted = options.environment.torch
    if torch and wanted and not is_prefix(wanted.partition("+")[0], torch.version.partition("+")[0]):
        raise CudaenvError(
            f"this environment has {torch}, which `build` never replaces", "add --venv, or leave --torch out"
        )
    if any(
        re.search(r"(?m)^\s*(import|from) torch\b", text)
        for item in items
        if item.code
        for text in item.code.scripts.values()
    ):
        if torch is None:
            raise CudaenvError(
                "this environment has no torch", "install it, or run `cudaenv build --venv` where there is no .venv yet"
            )
        if torch.build != "cuda":
            raise no_cuda(str(torch), torch.build)


def _build(site: Site, item: Item, log: Log, scratch: Path) -> Result:
    store = site.store
    code = item.code or _fetched(site, str(item.requirement), scratch / "fetched")
    for obstacle in obstacles(store.context, code, site.torch and site.torch.version):
        if obstacle.is_certain and not site.options.force:
            raise BuildFailure(obstacle.id, obstacle.message, obstacle.fix)
        store.reporter.warn(f"{obstacle.message}; {obstacle.fix}")
    arch = plan.choose_arch(store, minor(site.toolchain.toolkit.version), site.torch, [code], site.options)
    assert arch, "the release is known by now"
    jobs = plan.choose_jobs(store, [item._replace(code=code)], arch, site.options)
    site = site._replace(toolchain=site.toolchain._replace(arch=arch.targets), jobs=jobs)
    if code.target.kind == "jit":
        try:
            Attempt(site, code, log, scratch, True).supply(["ninja", "setuptools"], list(site.options.arguments))
        except CommandFailure as error:
            raise _diagnosed(site, item, log, error) from None
        return Result(item, "skipped")
    store.reporter.note(f"building {item.title} for {arch.targets}, {jobs} at a time")
    while True:
        place = Path(tempfile.mkdtemp(dir=scratch))
        try:
            built = _BUILDERS[code.target.kind](Attempt(site, code, log, place, item.code is not None))
            return Result(item, "built", built, log=log.path, arch=site.toolchain.arch)
        except (CommandFailure, BuildFailure) as error:
            failure = _diagnosed(site, item, log, error)
        mended = _with_missing_library(site, failure) or (
            _without_lowest_target(site, failure) if arch.is_a_guess else None
        )
        if mended is None:
            raise failure
        site = mended
        log.restart()


def _fetched(site: Site, word: str, place: Path) -> TargetSources:
    site.store.reporter.note(f"fetching {word}")
    folder = fetch_sources(site.store, word, site.options.arguments, place)
    found = sorted(find_targets(folder), key=lambda target: len(target.folder.parts))
    plain = BuildTarget(folder, "python", folder / ("setup.py" if (folder / "setup.py").exists() else "pyproject.toml"))
    return TargetSources(folder, next((target for target in found if target.kind == "python"), plain))


def _diagnosed(site: Site, item: Item, log: Log, error: Exception) -> BuildFailure:
    """A script that hides a failure ends with no GPU code, and its log still holds the cause."""
    # The log names our copy of the sources.
    job = Job(
        item.requirement or ("" if item.path == "." else str(item.code and item.code.target.folder)), by_build=True
    )
    with log.path.open("rb") as file:
        verdict = explain(file, EnvironmentSummary.of(site.store, site.toolchain, site.torch), job)
    if isinstance(error, BuildFailure) and verdict.cause in ("unknown", "not-toolchain"):
        return error
    return BuildFailure(
        verdict.cause, verdict.summary + "".join(f"\n  | {line}" for line in verdict.evidence), verdict.fix
    )


def _with_missing_library(site: Site, failure: BuildFailure) -> Site | None:
    toolchain = site.toolchain
    name = components.holding(str(failure)) if failure.cause == "toolkit-file-missing" else None
    have = toolchain.toolkit.manifest.components | {addon.manifest.addon for addon in toolchain.addons}
    if name is None or name in have or (toolchain.toolkit.linked and name not in components.addon_names()):
        return None
    site.store.reporter.note(f"the build needs {name}")
    row, choice = site.torch and facts.torch(site.torch.version), toolchain.request()
    if name == "cudnn" and row and (cudnn := row.cudnn.get(minor(toolchain.toolkit.version))):
        request = InstallRequest(choice._replace(cudnn=major(cudnn)), "the build", Contents(Size.AS_INSTALLED))
    else:
        request = InstallRequest(choice, "the build", Contents.parse(Size.AS_INSTALLED, [name]))
    return site._replace(toolchain=install(site.store, request))


def _without_lowest_target(site: Site, failure: BuildFailure) -> Site | None:
    lowest, _, rest = str(site.toolchain.arch).partition(";")
    if failure.cause != "arch-unsupported-by-source" or not rest:
        return None
    site.store.reporter.note(f"the code does not compile for {lowest}, so the targets are {rest}")
    return site._replace(toolchain=site.toolchain._replace(arch=rest))
