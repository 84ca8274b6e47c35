from collections import Counter
from collections.abc import Iterator

from rich.console import RenderableType

from taintwise.cli.tables import table, text
from taintwise_simulator.reports.doctor.report import Diagnosis, Finding, Severity

_STYLES = {
    Severity.ERROR: "bold red",
    Severity.WARNING: "yellow",
    Severity.UNCHECKED: "dim",
    Severity.OK: "green",
}


def render(diagnosis: Diagnosis) -> Iterator[RenderableType]:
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
