from pathlib import Path
from typing import Any

import click

from cudaenv.base.versions import minor
from cudaenv.builder.environment import Site
from cudaenv.builder.plan import Item, Options, Plan, find_items, preview
from cudaenv.builder.run import Result, build, prepare
from cudaenv.catalog import repairs
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.cli.sync import environment_options
from cudaenv.selection.pin import ON
from cudaenv.selection.select import select
from cudaenv.workflows import sync


class _WithInstallerArguments(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["arguments"] = tuple(args[end + 1 :])
        return rest


@click.command("build", cls=_WithInstallerArguments)
@click.argument("words", metavar="[TARGET...] [-- ARGS]", nargs=-1)
@environment_options
@click.option("--arch", metavar="LIST", help="Build for these GPU targets, such as 8.6 or '7.0;8.0+PTX'.")
@click.option("--jobs", "-j", type=click.IntRange(1), help="Compile this many files at a time.")
@click.option("--editable", "-e", is_flag=True, help="Install in place, as pip -e does.")
@click.option("--wheel-dir", type=click.Path(file_okay=False, path_type=Path), help="Also copy the wheels there.")
@click.option("--no-deps", is_flag=True, help="Leave the packages' own dependencies out.")
@click.option("--no-repair", is_flag=True, help="Compile the code as it is.")
@click.option("--force", is_flag=True, help="Use no wheel from before, and try whatever the checks say.")
@click.option("--dry-run", is_flag=True, help="Show what would be built.")
@json_option
def build_command(
    words: tuple[str, ...], no_deps: bool, no_repair: bool, dry_run: bool, as_json: bool, **given: Any
) -> int:
    """Build and install the project's CUDA extensions, or the named folders, requirements and git URLs.

    ARGS go to pip or uv.
    """
    environment = sync.Options(**{name: given.pop(name) for name in ("python", "venv", "torch", "nearest")})
    if environment.venv and environment.python:
        raise click.UsageError("--venv makes an environment, and --python names one; give either")
    store, options = open_store(), Options(environment, deps=not no_deps, repair=not no_repair, **given)
    items = find_items(store, words, options)
    if dry_run:
        _print_plan(preview(store, items, options), as_json)
        return 0
    site, results = prepare(store, items, options), []
    for item in items:
        results.append(build(site, item))
        _print_result(site, results[-1], as_json)
    if as_json:
        arch = next((result.arch for result in results if result.arch), site.toolchain.arch)
        done = Plan(minor(site.toolchain.toolkit.version), site.torch and site.torch.version, arch, site.jobs, items)
        print_json(_document(done, list(map(_row, results))))
    return int(any(result.failure for result in results))


def _document(plan: Plan, rows: list[dict[str, object]]) -> dict[str, object]:
    return {"cuda": plan.cuda, "torch": plan.torch, "arch": plan.arch, "jobs": plan.jobs, "targets": rows}


def _planned(item: Item) -> dict[str, object]:
    return {"path": item.path, "kind": item.kind, "command": item.command}


def _row(result: Result) -> dict[str, object]:
    modules, sm, made, cached = result.built
    outcome = {"status": result.status, "modules": modules, "sm": sm, "repairs": list(made), "cached": cached}
    return (
        _planned(result.item)
        | outcome
        | {"cause": result.failure and result.failure.cause, "log": result.log and str(result.log)}
    )


def _print_plan(plan: Plan, as_json: bool) -> None:
    if as_json:
        print_json(_document(plan, list(map(_planned, plan.items))))
        return
    print(
        f"CUDA {plan.cuda or 'unknown'}, torch {plan.torch or 'unknown'}, "
        f"targets {plan.arch or 'unknown'}, jobs {plan.jobs}"
    )
    for item in plan.items:
        print(f"  {item.kind:<7}{item.command}")


def _print_result(site: Site, result: Result, as_json: bool) -> None:
    item, built, reporter = result.item, result.built, site.store.reporter
    if result.failure:
        reporter.note(
            f"cudaenv: {item.title} failed: {result.failure} [{result.failure.cause}]\nfix: {result.failure.hint}"
        )
        if result.log and result.log.stat().st_size:
            reporter.note(f"log: {result.log}")
        return
    if result.status == "skipped":
        text = f"{item.title} compiles at its first use, and the toolchain is ready; run it with `{item.command}`"
        text += "\n  `cudaenv local --repair` gives it the repairs too" * (
            select(site.store.context).request.repair != ON
        )
    else:
        proof = f"; it imports with torch {site.torch.version}" if site.torch and built.modules else ""
        held = ", ".join(f"sm_{sm}" for sm in built.sm)
        text = f"{'reused' if built.cached else 'built'} {item.title} for {held}{proof}"
        made = [repairs.describe(name, set(details)) for name, details in built.repairs.items()]
        text += f"\n  repaired: {', '.join(made)}" if made else ""
    if as_json:
        reporter.note(text)
    else:
        print(text, flush=True)
