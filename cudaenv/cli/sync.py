from pathlib import Path

import click

from cudaenv.base.versions import major
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.cli.install_options import minimal_option
from cudaenv.install.request import Size
from cudaenv.workflows import sync
from cudaenv.workflows.implied import warn_if_hopeless


@click.command("sync")
@click.option("--python", type=click.Path(path_type=Path), help="The interpreter or environment whose torch to match.")
@minimal_option
@click.option("--dry-run", is_flag=True, help="Show the match, with no network and no change.")
@click.option("--check", is_flag=True, help="Change nothing, and exit 1 if the selection does not match torch.")
@json_option
def sync_command(python: Path | None, minimal: bool, dry_run: bool, check: bool, as_json: bool) -> None:
    """Find the project's torch, install the matching toolkit and gcc, and pin them."""
    store = open_store()
    match = sync.find_match(store, python)
    need, gcc = match.need, match.gcc
    summary = f"{need} needs CUDA {need.cuda}" + (f", which needs gcc {gcc}" if gcc else "")
    if as_json:
        print_json({"cuda": need.cuda, "gcc": gcc and major(gcc), "torch": need.torch, "origin": need.origin})
    else:
        print(summary, flush=True)
    if check:
        sync.check(store, need)
        return
    warn_if_hopeless(store.context, need)
    if not dry_run:
        sync.apply(store, match, Size.MINIMAL if minimal else Size.DEFAULT)
