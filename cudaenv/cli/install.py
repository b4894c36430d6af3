from pathlib import Path
from typing import Any

import click

from cudaenv.base.text import human_size
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.cli.install_options import content_options, request_from_options
from cudaenv.install.installer import install
from cudaenv.install.preview import Listed, Preview, list_releases, preview
from cudaenv.install.request import Reuse


@click.command("install")
@click.argument("version", required=False)
@content_options
@click.option("--from", "given", type=click.Path(path_type=Path), help="A runfile, or a folder made by `download`.")
@click.option("--force", is_flag=True, help="Install again, even if it is installed.")
@click.option("--dry-run", is_flag=True, help="Show what would be fetched.")
@click.option("--list", "listing", is_flag=True, help="List every release, its gcc and its sources.")
@json_option
def install_command(force: bool, dry_run: bool, listing: bool, as_json: bool, **options: Any) -> None:
    """Install a toolkit and its gcc. With no VERSION: what this directory selects, or what its torch needs."""
    store = open_store()
    if listing:
        _print_releases(list_releases(store, options["source"]), as_json)
        return
    request = request_from_options(store, **options)
    request = request._replace(reuse=Reuse.NONE) if force else request
    if dry_run:
        _print_plan(preview(store, request), as_json)
        return
    toolchain = install(store, request)
    gcc = f" with gcc {toolchain.compiler.version if toolchain.compiler else toolchain.gcc}" if toolchain.gcc else ""
    addons = "".join(f", {addon.manifest.addon} {addon.version}" for addon in toolchain.addons)
    if as_json:
        print_json({"cuda": toolchain.toolkit.version, "gcc": toolchain.gcc, "home": str(toolchain.home(store))})
    else:
        print(f"CUDA {toolchain.toolkit.name} is installed{gcc}{addons}")


def _print_plan(plan: Preview, as_json: bool) -> None:
    if as_json:
        print_json(plan._asdict() | {"files": [file._asdict() for file in plan.files]})
        return
    size = "unknown" if plan.download_bytes is None else human_size(plan.download_bytes)
    gcc = f" with gcc {plan.gcc}" if plan.gcc else ""
    print(f"CUDA {plan.cuda or '(release unknown)'}{gcc}, from {plan.source or 'unknown'}; download: {size}")
    for file in plan.files:
        print(f"  {human_size(file.size) if file.size else '?':>7}  {file.url}")


def _print_releases(rows: list[Listed], as_json: bool) -> None:
    if as_json:
        print_json({"releases": [row._asdict() for row in rows]})
        return
    for row in rows:
        gcc = f"gcc {row.gcc:<3} " if row.gcc else ""
        print(f"{row.cuda:<9} {gcc}{', '.join(row.sources) or '(no enabled source)'}{' (installed)' * row.installed}")
