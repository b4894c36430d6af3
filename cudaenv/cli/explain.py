import sys
from pathlib import Path

import click

from cudaenv.base.errors import CudaenvError
from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.diagnose.explain import explain
from cudaenv.diagnose.summary import EnvironmentSummary


@click.command("explain")
@click.argument("log", required=False, type=click.Path(path_type=Path, allow_dash=True, readable=False))
@json_option
def explain_command(log: Path | None, as_json: bool) -> None:
    """Name the cause in the LOG of a failed build or import. Without LOG, reads standard input."""
    hint = "save the build's output with `pip install -v ... > build.log 2>&1`, and give that file"
    summary = EnvironmentSummary.here(open_store())
    if log is None or str(log) == "-":
        if sys.stdin.isatty():
            click.echo("paste the log, then press Ctrl-D", err=True)
        verdict = explain(sys.stdin.buffer, summary)
    else:
        try:
            with log.open("rb") as file:
                verdict = explain(file, summary)
        except OSError as error:
            raise CudaenvError(f"cannot read {log}: {error.strerror}", hint) from None
    if as_json:
        print_json(verdict.document())
        return
    for one in (verdict, *verdict.further):
        print(f"{'cause' if one is verdict else 'also'}: {one.cause}: {one.summary}")
        print("".join(f"  | {line}\n" for line in one.evidence), end="")
        print(f"fix: {one.fix}".replace("\n", "\n     "))
