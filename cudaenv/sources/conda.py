"""conda-forge: CUDA from 12.0, gcc from 7, binutils, cuDNN and NCCL."""

import asyncio
import functools
import re
import tempfile
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from cudaenv.base import tasks
from cudaenv.base.errors import CudaenvError, UnavailableError
from cudaenv.base.host import OS
from cudaenv.base.versions import is_prefix, major, minor, numbers
from cudaenv.catalog import components, facts
from cudaenv.catalog.gcc_rules import OLDEST_PACKAGED
from cudaenv.machine.programs import libstdcxx
from cudaenv.sources import condarc, toolkit_tree
from cudaenv.sources.conda_index import CHANNEL, CondaIndex, artifact, write_repodata
from cudaenv.sources.net.downloads import Downloads
from cudaenv.sources.source import GccLayout, Source
from cudaenv.store.manifest import Artifact
from cudaenv.store.parts import Part
from cudaenv.store.publish import link_or_copy

if TYPE_CHECKING:
    from rattler import RepoDataRecord

FIRST_MAJOR = 12  # the `cudatoolkit` of earlier releases has no nvcc
_NVCC = "cuda-nvcc-tools"
_UNUSED_BY_GCC = re.compile(
    r"(share/(?!licenses/)|lib/libz(std)?\.so$|man/|etc/|info/|include/|libexec/.*/(cc1obj|plugin/|install-tools/)|lib/gcc/.*/plugin/)"
    r"|.*/sysroot/((usr/)?(s?bin|libexec|share|etc|var|lib(64)?/(locale|gconv|audit))/)"
)


class CondaForge(Source):
    name = CHANNEL
    gcc_layout = GccLayout("bin/*-linux-gnu-{tool}", "*-linux-gnu/sysroot", "*-linux-gnu/bin/ld")

    def __init__(self, downloads: Downloads) -> None:
        super().__init__(downloads)
        self.index = CondaIndex(downloads)

    def addresses(self, path: str) -> list[str]:
        from rattler import Channel

        if not self.mirror and self._conda_mirror:
            return [self._conda_mirror + path]
        if self.mirror and not self.mirror.endswith(f"/{CHANNEL}/"):
            return [f"{self.mirror}{CHANNEL}/{path}", self.mirror + path]  # people give the server or the channel
        return [(self.mirror or Channel(CHANNEL).base_url.rstrip("/") + "/") + path]

    @functools.cached_property
    def _conda_mirror(self) -> str | None:
        return condarc.mirror_of(self.context, CHANNEL)

    def has_compiler(self, gcc: str) -> bool:
        return numbers(gcc)[0] >= int(OLDEST_PACKAGED)

    def has_addons(self) -> bool:
        return True

    def releases(self) -> list[str]:
        """A mirror can have a release's nvcc and lack the rest."""
        packages = components.packages(CHANNEL, components.wanted(minimal=True))
        needed = [name.format(subdir=self.index.subdir) for name, optional in packages if not optional]
        compilers = {str(record.version) for record in self.index.records(_NVCC)}
        whole = [nvcc for nvcc in compilers if all(_exists_for(self.index, name, nvcc) for name in needed)]
        runtimes = {None, *(str(record.version) for record in self.index.records(f"cuda-cudart_{self.index.subdir}"))}
        rows = (row for nvcc in whole for row in _candidates(self.index, nvcc))
        return sorted({release for release, _, cudart in rows if cudart in runtimes}, key=numbers)

    def may_have(self, release: str) -> bool:
        return numbers(release)[0] >= FIRST_MAJOR

    def plan_toolkit(self, version: str, wanted: frozenset[str], have: frozenset[str]) -> Part:
        if numbers(version)[0] < FIRST_MAJOR:
            raise UnavailableError(f"it has no nvcc before CUDA {FIRST_MAJOR}.0")
        packages = [
            p._replace(name=p.name.format(subdir=self.index.subdir)) for p in components.packages(CHANNEL, wanted, have)
        ]
        failure = None
        for release, nvcc, cudart in _candidates(self.index, version):
            names = [name for name, optional in packages if not optional or _exists_for(self.index, name, nvcc)]
            pins = [f"cuda-version {minor(nvcc)}.*", f"{_NVCC} =={nvcc}"]
            pins += [f"cuda-cudart_{self.index.subdir} =={cudart}"] if cudart else []
            # These carry the release's own number, and the solver would accept a later release's.
            pins += [f"{name} {minor(nvcc)}.*" for name in names if name.startswith("libnvjitlink")]
            try:
                if lacking := [name for name in names if not _exists_for(self.index, name, nvcc)]:
                    raise UnavailableError(f"it has no {lacking[0]} for CUDA {minor(nvcc)}")
                if "static" in wanted - have and not any(name.endswith("-static") for name in names):
                    raise UnavailableError(f"it has no static libraries for CUDA {minor(nvcc)}")
                solved = self.index.solve([*pins, *names], OS.glibc())
            except UnavailableError as error:
                failure = failure or error
                continue
            borrowed = [file for name, _ in packages if name not in names for file in _borrowed(self.index, name, nvcc)]
            return Part("toolkits", release, CHANNEL, (*_files(solved, names), *borrowed), wanted)
        raise failure or UnavailableError(f"it has no CUDA {version}")

    def plan_compiler(self, gcc: str) -> Part:
        name = f"gxx_impl_{self.index.subdir}"
        if not any(is_prefix(gcc, str(record.version)) for record in self.index.records(name)):
            raise UnavailableError(f"it has no gcc {gcc}")
        # Solved for the oldest glibc, so that one copy serves every host that shares the store.
        sysroot = facts.load("packages")["conda_sysroot"]
        solved = self.index.solve([f"{name} {gcc}.*", f"sysroot_{self.index.subdir} {sysroot}.*"], sysroot)
        version = next(str(record.version) for record in solved if record.name.normalized == name)
        return Part("compilers", version, CHANNEL, _tool_files(solved))

    def plan_binutils(self) -> tuple[Artifact, ...]:
        solved = self.index.solve([f"binutils_impl_{self.index.subdir}"], facts.load("packages")["conda_sysroot"])
        return tuple(file for file in _tool_files(solved) if not file.package.startswith(("sysroot", "kernel-headers")))

    def plan_addon(self, name: str, version: str | None, cuda: str) -> Part:
        """Header and library come in one package, or in packages that the first one pins exactly."""
        from rattler import MatchSpec

        family = facts.load("packages")["addons"][name]
        records = [
            record for record in self.index.records(name) if not version or is_prefix(version, str(record.version))
        ]
        # conda-forge compiles NCCL itself, and a recent build needs a libstdc++ that this machine may lack.
        records.sort(key=lambda record: (record.version, record.build_number), reverse=True)
        if name in facts.load("packages")["conda_compiled"]:
            present = _gcc_of_system_libstdcxx()
            records.sort(key=lambda record: max(present, _gcc_of_needed_libstdcxx(record)))
        for record in records:
            suits = _suited_cuda(record, cuda)
            if not suits or not _depends_allow(record, "__glibc", OS.glibc() or "99"):
                continue
            chosen = [record]
            for parent in chosen:
                for spec in (MatchSpec(text) for text in parent.depends if text.split()[0] in family):
                    chosen += [other for other in self.index.records(str(spec).split()[0]) if spec.matches(other)][-1:]
            if len(chosen) == 1 + sum(text.split()[0] in family for parent in chosen for text in parent.depends):
                return Part(
                    "addons", str(record.version), CHANNEL, tuple(map(artifact, chosen)), addon=name, cuda=suits
                )
        raise UnavailableError(f"it has no {name}{f' {version}' if version else ''} for CUDA {minor(cuda)}")

    def has_prefixes(self) -> bool:
        return True

    def install_prefix(self, specs: list[str], folder: Path) -> None:
        """py-rattler links these, since they must be told where they lie. No script of theirs is run."""
        import rattler
        from rattler.exceptions import InstallerError

        solved = self.index.solve(specs, OS.glibc())
        paths = tasks.run_all([partial(self.downloads.fetch, artifact(record)) for record in solved])
        records = [
            rattler.RepoDataRecord(record, path.name, path.as_uri(), rattler.Channel(CHANNEL).base_url)
            for record, path in zip(solved, paths, strict=True)
        ]
        folder.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder.parent) as cache:
            linking = rattler.install(records, folder, Path(cache), execute_link_scripts=False, show_progress=False)
            try:
                asyncio.run(linking)
            except InstallerError as error:
                hint = "if the disk is full, `cudaenv prune` makes room; then run this again"
                raise CudaenvError(f"cannot unpack {', '.join(specs)}: {error}", hint) from error

    def write_mirror(self, environments: list[list[str]], folder: Path) -> None:
        records = [record for specs in environments for record in self.index.solve(specs, OS.glibc())]
        for subdir in (self.index.subdir, "noarch"):
            (place := folder / subdir).mkdir(parents=True)
            held = {record.file_name: record for record in records if record.subdir == subdir}
            paths = tasks.run_all([partial(self.downloads.fetch, artifact(record)) for record in held.values()])
            for name, path in zip(held, paths, strict=True):
                link_or_copy(path, place / name)
            write_repodata(place, list(held.values()))

    def place_in_toolkit(self, package: str, member: str) -> str | None:
        is_licence = re.fullmatch(r"info/licenses/(.*/)?(NVIDIA_SLA\w*|LICENSE)(\.txt)?", member)
        path = toolkit_tree.LICENCE if is_licence else toolkit_tree.place(member.removeprefix("Library/"))
        return None if path == toolkit_tree.LICENCE and "cccl" in package else path  # CCCL's is not NVIDIA's own

    def place_in_compiler(self, part: Part, package: str, member: str) -> str | None:
        if _UNUSED_BY_GCC.match(member):
            return None
        path = re.sub(r"(/sysroot/(?:usr/)?lib)/", r"\g<1>64/", member)  # `lib` is a link there
        return path if part.source == self.name else f"binutils/{path}"

    def complete_toolkit(self, home: Path) -> None:
        toolkit_tree.write_profile(home)

    def growth(self, part: Part) -> float:
        return 2  # its packages are kept whole


def _candidates(index: CondaIndex, version: str) -> list[tuple[str, str, str | None]]:
    """Release, nvcc and runtime, newest first. Two releases can share an nvcc."""
    found = []
    for nvcc in sorted({str(record.version) for record in index.records(_NVCC)}, key=numbers, reverse=True):
        known = [(row.version, nvcc, row.cudart) for row in reversed(facts.releases()) if row.nvcc == nvcc]
        found += [row for row in known or [(nvcc, nvcc, None)] if is_prefix(version, row[0]) or version == nvcc]
    return found


def _exists_for(index: CondaIndex, name: str, cuda: str) -> bool:
    return any(_suited_cuda(record, cuda) for record in index.records(name))


def _borrowed(index: CondaIndex, name: str, cuda: str) -> list[Artifact]:
    """Headers that hold no release's code, from the next release that has them. A mirror may lack this one's."""
    if name not in facts.load("packages")["conda_borrowable"]:
        return []
    same_major = [record for record in index.records(name) if major(str(record.version)) == major(cuda)]
    later = [record for record in same_major if numbers(str(record.version)) > numbers(cuda)]
    return [artifact(min(later, key=lambda record: record.version))] if later else []


def _gcc_of_needed_libstdcxx(record: "RepoDataRecord") -> int:
    found = (re.match(r"libstdcxx(?:-ng)? >=(\d+)", text) for text in record.depends)
    return max((int(match.group(1)) for match in found if match), default=0)


def _gcc_of_system_libstdcxx() -> int:
    found = libstdcxx([])
    known = facts.load("compatibility")["glibcxx"].items()
    return max((int(gcc) for gcc, needs in known if found and numbers(needs) <= numbers(found[1])), default=0)


def _suited_cuda(record: "RepoDataRecord", cuda: str) -> str | None:
    """The major version if the package suits all of it, the minor if it suits only some, and None if not this one."""
    names = ("cuda-version", "cudatoolkit")
    if not any(text.split()[0] in names for text in record.depends):
        return None
    tried = (minor(cuda), f"{major(cuda)}.0", f"{major(cuda)}.9")
    allowed = [all(_depends_allow(record, name, version) for name in names) for version in tried]
    return major(cuda) if all(allowed) else minor(cuda) if allowed[0] else None


def _depends_allow(record: "RepoDataRecord", name: str, version: str) -> bool:
    from rattler import Version, VersionSpec

    ranges = [words[1] for words in map(str.split, record.depends) if words[0] == name and len(words) > 1]
    return all(VersionSpec(text).matches(Version(version)) for text in ranges)


def _files(solved: "list[RepoDataRecord]", names: list[str]) -> tuple[Artifact, ...]:
    return tuple(sorted(artifact(record) for record in solved if record.name.normalized in names))


def _tool_files(solved: "list[RepoDataRecord]") -> tuple[Artifact, ...]:
    return tuple(sorted(artifact(record) for record in solved if record.name.normalized != "tzdata"))
