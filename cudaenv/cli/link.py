from pathlib import Path

import click

from cudaenv.base.errors import CudaenvError
from cudaenv.cli.common import gcc_option, json_option, open_store, print_json
from cudaenv.install.installer import install
from cudaenv.install.link import link, scan
from cudaenv.install.request import InstallRequest
from cudaenv.selection.pin import Request
from cudaenv.store.entries import Store


@click.command("link")
@click.argument("path", required=False, type=click.Path(path_type=Path))
@click.argument("name", required=False)
@click.option("--scan", "scanning", is_flag=True, help="Adopt every toolkit in the usual places.")
@gcc_option
@json_option
def link_command(path: Path | None, name: str | None, scanning: bool, gcc: str | None, as_json: bool) -> int:
    """Adopt the toolkit at PATH and pair it with a gcc. Select it by its version, or by NAME."""
    if scanning == bool(path):
        raise click.UsageError("give either PATH or --scan")
    store = open_store()
    rows, failed = [], False
    for home in [path] if path else scan(store):
        try:
            rows.append(_adopt(store, home, name, gcc))
        except CudaenvError as error:
            store.reporter.error(error)
            failed = True
    if as_json:
        print_json({"linked": rows})
    elif not rows and not failed:
        store.reporter.note("found no toolkit; give its folder with `cudaenv link PATH`")
    for row in [] if as_json else rows:
        print(
            f"{row['name']} is CUDA {row['cuda']} in {row['path']}" + (f", with gcc {row['gcc']}" if row["gcc"] else "")
        )
    return int(failed)


def _adopt(store: Store, home: Path, name: str | None, gcc: str | None) -> dict[str, str | None]:
    entry = link(store, home, name)
    choice = Request(entry.name).with_gcc(gcc)
    toolchain = install(store, InstallRequest(choice, default_gcc=choice.gcc))
    return {"name": entry.name, "cuda": entry.version, "gcc": toolchain.gcc, "path": str(entry.origin)}
