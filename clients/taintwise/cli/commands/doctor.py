"""`taintwise doctor`, and its table."""

from collections import Counter
from collections.abc import Iterator
from functools import partial

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.output import Part, emit, table, text
from taintwise_server.api.questions.catalog import Diagnose
from taintwise_server.app.doctor import examine_cluster
from taintwise_simulator.reports.doctor.report import Diagnosis, Finding, Severity

_FOUND_SOMETHING = 3


@click.command("doctor")
@click.option(
    "--deployment",
    default="",
    metavar="[NAMESPACE/]NAME",
    help="The autoscaler's Deployment, if it is not detected.",
)
@click.option(
    "--fail-on",
    type=click.Choice(["error", "warning", "unchecked"]),
    help=f"Exit {_FOUND_SOMETHING} if a finding is at least this severe.",
)
@with_asker
def command(deployment: str, fail_on: str | None, asker: Asker) -> None:
    """Check the autoscaler's flags, RBAC, APIs, providerIDs, groups, rules and nodes. Names each fix."""
    diagnosis = _examine(asker, deployment)
    emit(
        diagnosis,
        asker.output,
        render,
        lambda found: dict.fromkeys(f.subject for f in found.findings if f.subject),
    )
    if fail_on and any(
        finding.severity.rank >= Severity(fail_on.upper()).rank for finding in diagnosis.findings
    ):
        raise SystemExit(_FOUND_SOMETHING)


def _examine(asker: Asker, deployment: str) -> Diagnosis:
    if asker.remote.server is not None:
        return asker.ask(Diagnose(deployment))
    return asker.run_here(partial(examine_cluster, asker.inputs.config_source(), deployment))


_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "yellow",
    Severity.UNCHECKED: "dim",
    Severity.OK: "green",
}


def render(diagnosis: Diagnosis) -> Iterator[Part]:
    rows = [row for finding in diagnosis.findings for row in _rows(finding)]
    rows += [
        (text(c.severity, _STYLES[c.severity]), c.check, "")
        for c in diagnosis.checks
        if c.severity is Severity.OK
    ]
    yield table(("RESULT", "CHECK", "FINDING"), rows)
    counts = Counter(finding.severity for finding in diagnosis.findings)
    yield ""
    tally = (counts[severity] for severity in (Severity.ERROR, Severity.WARNING, Severity.UNCHECKED))
    yield text("Errors: {}. Warnings: {}. Not checked: {}.".format(*tally), "bold")


def _rows(finding: Finding) -> Iterator[tuple[object, ...]]:
    yield text(finding.severity, _STYLES[finding.severity]), finding.check, finding.message
    yield "", "", text(f"Fix: {finding.fix}", "cyan")
