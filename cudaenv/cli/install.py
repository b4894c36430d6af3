from pathlib import Path
from typing import Any

import click

from cudaenv.base import host, output
from cudaenv.base.errors import UnavailableError
from cudaenv.base.versions import numbers
from cudaenv.catalog import facts, gcc_rules
from cudaenv.cli.common import content_options, json_option, open_store
from cudaenv.cli.install_options import wish_from_options
from cudaenv.install.installer import install
from cudaenv.install.planner import Sources
from cudaenv.install.preview import preview
from cudaenv.sources.net.downloads import Downloads
from cudaenv.store.entries import Store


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
        _list_releases(store, options["source"], as_json)
        return
    wish = wish_from_options(store, **options)._replace(force=force)
    if dry_run:
        _print_plan(preview(store, wish), as_json)
        return
    toolchain = install(store, wish)
    gcc = f" with gcc {toolchain.compiler.version if toolchain.compiler else toolchain.gcc}" if toolchain.gcc else ""
    addons = "".join(f", {addon.manifest['addon']} {addon.version}" for addon in toolchain.addons)
    if as_json:
        output.print_json({"cuda": toolchain.toolkit.version, "gcc": toolchain.gcc, "home": str(toolchain.home(store))})
    else:
        print(f"CUDA {toolchain.toolkit.name} is installed{gcc}{addons}")


def _print_plan(plan: dict[str, Any], as_json: bool) -> None:
    if as_json:
        output.print_json(plan)
        return
    size = "unknown" if plan["download_bytes"] is None else output.human_size(plan["download_bytes"])
    gcc = f" with gcc {plan['gcc']}" if plan["gcc"] else ""
    print(f"CUDA {plan['cuda'] or '(release unknown)'}{gcc}, from {plan['source'] or 'unknown'}; download: {size}")
    for file in plan["files"]:
        print(f"  {output.human_size(file['size']) if file['size'] else '?':>7}  {file['url']}")


def _list_releases(store: Store, only: str | None, as_json: bool) -> None:
    sources = Sources(Downloads(store), only)
    found: dict[str, list[str]] = {row.version: [] for row in facts.releases()}
    for source in (only,) if only else store.settings.sources:
        try:
            for release in sources.releases(source):
                found.setdefault(release, []).append(source)
        except UnavailableError as error:
            output.warn(f"{source} is left out: {error}")
    installed = {entry.version for entry in store.entries("toolkits")}
    rows: list[dict[str, Any]] = [
        {
            "cuda": release,
            "gcc": None if host.WINDOWS else gcc_rules.choose(release),
            "sources": found[release],
            "installed": release in installed,
        }
        for release in sorted(found, key=numbers)
    ]
    if as_json:
        output.print_json({"releases": rows})
        return
    for row in rows:
        gcc = f"gcc {row['gcc']:<3} " if row["gcc"] else ""
        origins = ", ".join(row["sources"]) or "(no enabled source)"
        print(f"{row['cuda']:<9} {gcc}{origins}{' (installed)' * row['installed']}")
