import click

from cudaenv.cli.common import json_option, open_store, print_json
from cudaenv.diagnose.doctor.examine import examine


@click.command("doctor")
@json_option
def doctor_command(as_json: bool) -> int:
    """Check this machine and project. Exits 1 if anything found is an error."""
    findings = examine(open_store())
    if as_json:
        print_json({"findings": [finding._asdict() for finding in findings]})
    else:
        for finding in findings:
            print(
                f"{finding.severity}: {finding.message} [{finding.id}]"
                + (f"\n  fix: {finding.fix}" if finding.fix else "")
            )
    return int(any(finding.severity == "error" for finding in findings))
