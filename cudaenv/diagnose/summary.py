"""What the user has now, so that a fix suits it and does not repeat it."""

import os
import re
import shlex
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import read_text
from cudaenv.base.host import OS
from cudaenv.base.text import redact
from cudaenv.base.versions import minor, numbers
from cudaenv.catalog import facts, torch_fit
from cudaenv.machine.gpu import read_hardware
from cudaenv.machine.packages import Package, installed_packages
from cudaenv.machine.torch import InstalledTorch, active_torch
from cudaenv.project.detect import project_root
from cudaenv.selection.select import select
from cudaenv.store.entries import Store
from cudaenv.toolchain.resolve import Toolchain, resolve


class EnvironmentSummary(NamedTuple):
    cuda: str | None = None  # the selected minor release,
    gcc: str | None = None  # and its gcc
    torch: str | None = None
    torch_cuda: str | None = None
    python: str | None = None
    gpus: tuple[int, ...] = ()
    driver: str | None = None
    uses_uv: bool = False
    is_windows: bool = False
    torch_mirror: str | None = None
    packages: tuple[Package, ...] = ()

    @classmethod
    def here(cls, store: Store) -> "EnvironmentSummary":
        toolchain = None
        with suppress(CudaenvError):
            toolchain = resolve(store, select(store.context))
        return cls.of(store, toolchain, active_torch(store.context, store.context.directory))

    @classmethod
    def of(cls, store: Store, toolchain: Toolchain | None, torch: InstalledTorch | None) -> "EnvironmentSummary":
        context, hardware = store.context, read_hardware(store.context)
        packages = installed_packages(torch.python.import_folders(context)) if torch else {}
        root = torch and torch.python.root
        has_no_pip = bool(root and packages and "pip" not in packages and "uv =" in _text(root / "pyvenv.cfg"))
        python = torch and re.search(r"python(\d\.\d+)", str(torch.path))
        return cls(
            toolchain and minor(toolchain.toolkit.version),
            toolchain and toolchain.gcc,
            torch and torch.version.partition("+")[0],
            minor(torch.cuda) if torch and torch.cuda else None,
            python[1] if python else None,
            tuple(sorted({gpu.sm for gpu in hardware.gpus})),
            hardware.driver,
            has_no_pip or os.path.exists(project_root(context) / "uv.lock"),
            not OS.USES_GCC,
            store.settings.mirror("torch_mirror"),
            tuple(packages.values()),
        )

    @property
    def pip(self) -> str:
        return "uv pip" if self.uses_uv else "pip"

    @property
    def shown_torch_mirror(self) -> str | None:
        return self.torch_mirror and redact(self.torch_mirror)

    def has_below(self, name: str, version: str) -> bool:
        return any(one.name == name and numbers(one.version) < numbers(version) for one in self.packages)

    def torch_command(self, suits: Callable[[facts.Torch, str], bool]) -> str | None:
        """Installs the torch nearest to this one that suits, and that this machine and this Python can run."""
        order = [row.version for row in facts.torch_minors()]
        own = order.index(minor(self.torch)) if self.torch and minor(self.torch) in order else len(order)
        builds = [
            (row, cuda)
            for row, cuda in torch_fit.runnable_builds(list(self.gpus), self.driver)
            if suits(row, cuda)
            and (row.version, cuda) != (minor(self.torch or "0"), self.torch_cuda)
            and (not self.python or numbers(row.python[0]) <= numbers(self.python) <= numbers(row.python[1]))
        ]
        if not builds:
            return None
        if not self.torch and self._is_on_pypi(*(newest := builds[-1])) and newest[0].version == order[-1]:
            return f"{self.pip} install --upgrade --force-reinstall torch"  # the installer knows which Python it is
        row, cuda = min(
            builds, key=lambda build: (abs(order.index(build[0].version) - own), not self._is_on_pypi(*build))
        )
        is_same = row.version == minor(self.torch or "0")
        version = self.torch if is_same else facts.newest_patch(row.version)
        words = [f"torch=={version}"]
        if any(one.name == "torchvision" for one in self.packages):
            words.append(f"torchvision=={row.torchvision}.*")
        if is_same or not self.torch:
            words.append("--force-reinstall")
        words += [] if self._is_on_pypi(row, cuda) else ["--index-url", torch_fit.index_for(cuda, self.torch_mirror)]
        return redact(f"{self.pip} install {shlex.join(words)}")

    def _is_on_pypi(self, row: facts.Torch, cuda: str) -> bool:
        return cuda == facts.pypi_cuda(row) and not self.is_windows


def _text(path: Path) -> str:
    return read_text(path) if path.is_file() else ""
