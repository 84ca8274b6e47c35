"""`taintwise template`, and its table."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

import click

from taintwise.cli.asking import Asker, group_ids, with_asker
from taintwise.cli.names import as_nodes
from taintwise.cli.output import Part, table, text, warnings
from taintwise_server.api.questions.catalog import GetTemplate
from taintwise_simulator.reports.template import TemplateReport
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.templates.template import Action, TaintDecision


@click.command("template")
@click.argument("group", shell_complete=group_ids)
@with_asker
def command(group: str, asker: Asker) -> None:
    """Show a new node of GROUP, and why each taint is dropped, kept or added."""
    asker.show(
        GetTemplate(group),
        partial(render, in_full=asker.is_wide),
        lambda report: as_nodes(node.name for node in report.nodes),
    )


_STYLES = {Action.DROPPED: "green", Action.KEPT: "yellow", Action.ADDED: "red"}


def render(report: TemplateReport, in_full: bool = False) -> Iterator[Part]:
    source = f"learned from node {report.learned_from}" if report.learned_from else "as declared"
    yield text(f"A new node of group {report.node_group}, {source}", "bold")
    yield text(f"Room:   {_pairs(report.node.get('status', {}).get('allocatable', {}))}")
    yield text(f"Labels: {_pairs(report.node['metadata']['labels'])}")
    yield ""
    yield table(("ON", "TAINT", "ACTION", "WHY"), _taint_rows(report))
    if report.nodes:
        unusual = [member for member in report.nodes if member.state is not NodeState.TYPICAL]
        yield ""
        yield text(
            f"{len(report.nodes) - len(unusual)} of the group's {len(report.nodes)} nodes are typical."
        )
        if shown := report.nodes if in_full else unusual:
            yield table(
                ("NODE", "STATE", "WHY"), ((m.name, m.state.lower(), "; ".join(m.reasons)) for m in shown)
            )
    yield from warnings(report.warnings)


def _taint_rows(report: TemplateReport) -> Iterator[tuple[object, ...]]:
    decisions: dict[tuple[str, str], list[TaintDecision]] = defaultdict(list)
    for decision in report.taints:
        decisions[decision.driver, decision.device].append(decision)
    specs = [slice_["spec"] for slice_ in report.resource_slices]
    devices = [(spec["driver"], device["name"]) for spec in specs for device in spec.get("devices", ())]
    for driver, device in dict.fromkeys([("", ""), *devices, *decisions]):
        place = f"{driver}/{device}" if device else "node"
        if not decisions[driver, device]:
            yield place, "-", "", ""
        for decision in decisions[driver, device]:
            yield (
                place,
                decision.taint,
                text(decision.action.lower(), _STYLES[decision.action]),
                decision.reason,
            )


def _pairs(mapping: dict[str, str]) -> str:
    return ", ".join(f"{key}={value}" for key, value in sorted(mapping.items()))
