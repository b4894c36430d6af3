"""One try at one target, and the steps that every kind of target shares."""

import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from packaging.utils import canonicalize_name

from cudaenv.base.files import read_text
from cudaenv.builder.environment import Site
from cudaenv.builder.process import CommandFailure, Log
from cudaenv.builder.verify import check_gpu_code, check_imports
from cudaenv.environments.installer import unmet
from cudaenv.machine.binaries import is_module
from cudaenv.machine.cuda_home import library_folder
from cudaenv.project.obstacles import TargetSources
from cudaenv.project.tree import source_files


class Built(NamedTuple):
    modules: list[str]
    sm: list[int]
    repairs: dict[str, list[str]]  # each one's id and details
    cached: bool = False


class Attempt(NamedTuple):
    site: Site
    code: TargetSources
    log: Log
    scratch: Path
    is_the_users: bool  # else its sources were fetched

    @property
    def journal(self) -> Path:
        return self.scratch / "journal"

    def supply(self, lines: Iterable[str], arguments: list[str]) -> None:
        """Installs those that are missing, but never torch."""
        site, missing = self.site, []
        for requirement in unmet(site.pip.interpreter, lines):
            if canonicalize_name(requirement.name) != "torch":
                requirement.marker = None
                missing.append(str(requirement))
            elif site.torch and site.torch.version.partition("+")[0] not in requirement.specifier:
                site.store.reporter.warn(f"it asks for {requirement}; torch {site.torch.version} stays")
        if missing:
            site.store.reporter.note(f"installing {', '.join(dict.fromkeys(missing))}")
            mirror = site.store.settings.mirror("pypi_mirror")
            options = [*site.constraints(self.scratch), *["--index-url", str(mirror)] * bool(mirror), *arguments]
            self.log.run(site.pip.install(*options, *missing), site.environment(), site.store.context.directory)

    def prove(self, files: list[Path], modules: dict[str, Path]) -> list[int]:
        """The targets that `files` hold."""
        site = self.site
        sm = check_gpu_code(files, str(site.toolchain.arch))
        stub = library_folder(site.toolchain.toolkit.home) / "stubs/libcuda.so"
        if modules and (
            said := check_imports(site.pip.interpreter, modules, site.environment(), stub, bool(site.torch))
        ):
            self.log.add(said)
            raise CommandFailure
        return sm

    @contextmanager
    def keeping_binaries(self) -> Iterator[None]:
        """A build in the project's own folder may delete the modules that worked. A failure brings them back."""
        paths = [path for path in source_files(self.code.target.folder) if is_module(path)]
        copies = {path: Path(shutil.copy2(path, self.scratch / f"kept-{number}")) for number, path in enumerate(paths)}
        try:
            yield
        except BaseException:
            for path, copy in copies.items():
                path.parent.mkdir(parents=True, exist_ok=True)
                path.unlink(missing_ok=True)
                shutil.copy2(copy, path)
            raise


def read_journal(path: Path) -> dict[str, list[str]]:
    rows = sorted({tuple(line.split("\t")) for line in read_text(path).splitlines()}) if path.exists() else []
    return {name: [detail for other, detail in rows if other == name] for name, _ in rows}
