"""What the checks are given, and what they give back."""

from pathlib import Path
from typing import Literal, NamedTuple

from cudaenv.base.context import Context
from cudaenv.machine.gpu import Hardware
from cudaenv.machine.programs import is_ours
from cudaenv.machine.torch import InstalledTorch
from cudaenv.selection.select import Selection
from cudaenv.store.entries import Store
from cudaenv.toolchain.resolve import Toolchain


class Finding(NamedTuple):
    id: str
    severity: Literal["error", "warning", "info"]
    message: str
    fix: str = ""


class Situation(NamedTuple):
    store: Store
    directory: Path
    selection: Selection | None  # None if it cannot be read
    toolchain: Toolchain | None
    torch: InstalledTorch | None
    hardware: Hardware
    nvcc: Path | None  # the one that a build started here would run
    cuda: str | None  # its version
    gcc: str | None  # the version of the gcc that it would run

    @property
    def context(self) -> Context:
        return self.store.context

    @property
    def own_nvcc(self) -> bool:
        """Whether that nvcc is a shim or a toolchain's."""
        return self.nvcc is not None and is_ours(self.store.settings, self.nvcc.parent)
