"""Programs that Python code runs, and that no wheel brings."""

import functools
from typing import NamedTuple

from cudaenv.base.files import parse_toml
from cudaenv.catalog import facts


class Program(NamedTuple):
    name: str
    conda: str
    commands: list[str]
    run_by: list[str]  # distributions
    only_on_request: bool


@functools.cache
def all_programs() -> dict[str, Program]:
    rows = parse_toml((facts.DATA / "programs.toml").read_text(encoding="utf-8"))["programs"]
    return {name: Program(name, **{"run_by": [], "only_on_request": False, **row}) for name, row in rows.items()}


def of_command(command: str) -> Program | None:
    return next((one for one in all_programs().values() if command in (one.name, *one.commands)), None)
