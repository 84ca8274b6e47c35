from typing import TYPE_CHECKING

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.output import emit, with_output

if TYPE_CHECKING:
    from taintwise_simulator.reports.doctor.report import Diagnosis

_FOUND_SOMETHING = 3


@click.command("doctor", short_help="Check the set-up, and name each fix.")
@click.option(
    "--deployment",
    default="",
    metavar="[NAMESPACE/]NAME",
    help="The autoscaler's, if it is not found by itself.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "unchecked"]),
    help=f"Exit {_FOUND_SOMETHING} if a finding is at least this grave.",
)
@with_output
@with_asker
def command(deployment: str, fail_on: str | None, output: str, asker: Asker) -> None:
    """Check the autoscaler's flags, RBAC, APIs, providerIDs, groups, rules and nodes. Names each fix."""
    from taintwise.cli.views.doctor import render
    from taintwise_simulator.reports.doctor.report import Severity

    diagnosis = _examine(asker, deployment)
    emit(diagnosis, output, render)
    if fail_on and any(
        finding.severity.rank >= Severity(fail_on.upper()).rank for finding in diagnosis.findings
    ):
        raise SystemExit(_FOUND_SOMETHING)


def _examine(asker: Asker, deployment: str) -> "Diagnosis":
    from taintwise_server.api.questions.catalog import Diagnose
    from taintwise_server.app.doctor import examine_cluster

    if asker.remote.server is not None:
        return asker.ask(Diagnose(deployment))
    return asker.run_here(lambda origin: examine_cluster(asker.inputs.config_source(), origin, deployment))
