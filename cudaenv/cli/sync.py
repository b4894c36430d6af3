import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import click

from cudaenv.base import tasks
from cudaenv.base.versions import major, minor
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.cli.install_options import minimal_option
from cudaenv.install.request import Size
from cudaenv.selection.pin import ON
from cudaenv.workflows import sync
from cudaenv.workflows.implied import warn_if_hopeless

F = TypeVar("F", bound=Callable[..., object])


def _minor_version(_context: click.Context, _option: click.Parameter, value: str | None) -> str | None:
    if value is not None and not re.fullmatch(r"[23]\.\d+(\.\d+)?", value):
        raise click.BadParameter("give a version such as 3.10")
    return value and minor(value)


python_version_option = click.option(
    "--python-version", metavar="X.Y", callback=_minor_version, help="The Python of an environment that is made."
)
arch_option = click.option("--arch", metavar="LIST", help="The GPU architectures, such as 8.6 or '7.0;8.0+PTX'.")


def environment_options(function: F) -> F:
    """`build` takes these too."""
    python = click.option("--python", type=click.Path(path_type=Path), help="The interpreter or environment to use.")
    venv = click.option("--venv", is_flag=True, help="Also make .venv, with a Python and torch.")
    torch = click.option("--torch", metavar="VERSION", help="Use this torch, such as 2.7.1 or 2.7.1+cu128.")
    nearest = click.option("--nearest", is_flag=True, help="Accept the nearest CUDA of the same major version.")
    return python(venv(torch(nearest(python_version_option(function)))))


@click.command("sync")
@environment_options
@arch_option
@minimal_option
@click.option("--dry-run", is_flag=True, help="Show the match, with no change.")
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if the selection does not match torch.")
@json_option
def sync_command(minimal: bool, dry_run: bool, check: bool, as_json: bool, **given: Any) -> None:
    """Find the project's torch, install the matching toolkit and gcc, and pin them."""
    store, options = open_store(), sync.Options(size=Size.MINIMAL if minimal else Size.DEFAULT, **given)
    if options.venv and options.python:
        raise click.UsageError("--venv makes an environment, and --python names one; give either")
    tasks.raise_on_termination()
    match = sync.find_match(store, options)
    need, gcc = match.need, match.gcc
    if as_json:
        print_json(_report(match))
    else:
        print(f"{need} needs CUDA {need.cuda}" + (f", which needs gcc {gcc}" if gcc else ""), flush=True)
        for place in need.evidence:
            store.reporter.note(f"  {place}: {place.text}")
        if match.venv and dry_run:
            print(f".venv would have Python {match.venv.python}")
    for warning in need.warnings:
        store.reporter.warn(warning)
    if check:
        sync.check(store, match)
        return
    if need.installed:
        warn_if_hopeless(store.context, need)
    if not dry_run:
        sync.advise(store, sync.apply(store, match, options))


def _report(match: sync.Match) -> dict[str, object]:
    need = match.need
    site = need.installed and re.search(r"python(\d\.\d+)", str(need.installed.path))
    return {
        "cuda": need.cuda,
        "gcc": match.gcc and major(match.gcc),
        "torch": need.torch,
        "origin": need.origin,
        "python": match.venv.python if match.venv else site[1] if site else match.python,
        "framework": need.framework,
        "evidence": [place._asdict() for place in need.evidence],
        "warnings": list(need.warnings),
        "repair": match.request.repair == ON,
    }
