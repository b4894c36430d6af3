"""The cores and memory that this process may really use, under cgroups or Slurm."""

import os
from collections.abc import Iterator
from pathlib import Path

from cudaenv.base.context import Context
from cudaenv.base.host import OS

_CGROUPS = Path("/sys/fs/cgroup")


def cores(context: Context) -> int:
    limits = [len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1]
    for folder in _control_groups("cpu"):
        quota = _numbers(folder / "cpu.max") or _numbers(folder / "cpu.cfs_quota_us") + _numbers(
            folder / "cpu.cfs_period_us"
        )
        limits += [max(1, quota[0] // quota[1])] if len(quota) == 2 else []
    return min(limits + (_setting(context, "SLURM_CPUS_PER_TASK") or _setting(context, "SLURM_CPUS_ON_NODE")))


def memory(context: Context) -> int:
    """In bytes."""
    limits = [OS.available_memory()]
    for folder in _control_groups("memory"):
        limits += _numbers(folder / "memory.max") + _numbers(folder / "memory.limit_in_bytes")
    limits += [megabytes << 20 for megabytes in _setting(context, "SLURM_MEM_PER_NODE")]
    limits += [megabytes * cores(context) << 20 for megabytes in _setting(context, "SLURM_MEM_PER_CPU")]
    return min(limits)


def _control_groups(controller: str) -> Iterator[Path]:
    """Ours and those above it, whose limits hold too."""
    try:
        rows = [line.split(":", 2) for line in Path("/proc/self/cgroup").read_text().splitlines()]
    except OSError:
        return
    for _, names, path in rows:
        if not names or controller in names.split(","):
            own = Path(path.lstrip("/"))
            yield from (_CGROUPS / names / folder for folder in (own, *own.parents))


def _numbers(path: Path) -> list[int]:
    """None for a limit that is not set, which is written as max or -1."""
    try:
        words = path.read_text().split()
    except OSError:
        return []
    return list(map(int, words)) if all(map(str.isdigit, words)) else []


def _setting(context: Context, name: str) -> list[int]:
    value = context.environ.get(name, "")
    return [int(value)] if value.isdigit() and int(value) else []
