"""`taintwise repairs`, and its table."""

from collections import Counter
from collections.abc import Iterator

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.names import as_nodes
from taintwise.cli.output import Part, table, text, warnings
from taintwise_server.api.questions.catalog import ListRepairs
from taintwise_simulator.repair.report import NodeRepair, RepairReport, RepairState
from taintwise_simulator.reports.wording import some


@click.command("repairs")
@click.argument("group", default="", metavar="[GROUP]")
@with_asker
def command(group: str, asker: Asker) -> None:
    """Show the nodes with dead devices: which repairs are due, under way or blocked. Changes nothing."""
    asker.show(ListRepairs(group), render, lambda report: as_nodes(each.node for each in report.repairs))


def render(report: RepairReport) -> Iterator[Part]:
    if report.repairs:
        yield table(("NODE", "GROUP", "STATE", "STEPS", "WHY"), map(_row, report.repairs))
    else:
        yield text("No node has a faulty device.")
    if idle := sorted({each.node_group for each in report.repairs if not each.acts}):
        yield text(f"Repair is off or a dry run for {some(idle)}, so this is only what it would do.")
    yield from warnings(report.warnings)


def _row(repair: NodeRepair) -> tuple[object, ...]:
    faults = [
        fault if count == 1 else f"{fault} ({count} times)" for fault, count in Counter(repair.faults).items()
    ]
    why = [*(f"{reason.code}: {reason.message}" for reason in repair.reasons), some(faults) if faults else ""]
    if repair.state is RepairState.WAITING:
        why.append(f"Due at {repair.due:%Y-%m-%d %H:%M:%S} UTC")
    if repair.spares:
        why.append(f"Spare: {some(repair.spares)}")
    steps = ", ".join(step.lower() for step in repair.steps) or "-"
    return repair.node, repair.node_group, repair.state, steps, ". ".join(filter(None, why))
