import click

from cudaenv.base.errors import CudaenvError
from cudaenv.base.files import disk_size
from cudaenv.base.text import human_size
from cudaenv.cli.common import open_store
from cudaenv.workflows.implode import find_traces, implode


@click.command("implode")
@click.option("--yes", "-y", is_flag=True, help="Do not ask.")
def implode_command(yes: bool) -> None:
    """Remove all that cudaenv wrote, outside projects. Linked toolkits and shared stores stay."""
    store = open_store()
    traces = find_traces(store)
    if not any(traces):
        print("cudaenv has written nothing here")
        return
    for path in traces.startup_files:
        print(f"{'its line':>8}  {path}")
    for path in traces.paths:
        print(f"{human_size(disk_size(path)):>8}  {path}", flush=True)
    for folder, own in traces.shared_folders.items():
        print(f"{human_size(sum(map(disk_size, own))):>8}  cudaenv's files in {folder}", flush=True)
    for environment in traces.environments:
        store.reporter.warn(f"{environment} and any copy of it will stop working, since cudaenv fetched its Python")
    try:
        agreed = yes or click.confirm("Remove these?", err=True)
    except click.Abort:
        agreed = False
    if not agreed:
        raise CudaenvError("nothing was removed", "`cudaenv implode --yes` does not ask")
    implode(store, traces)
    store.reporter.note("removed; open a new shell, and uninstall cudaenv itself as you installed it")
