"""`taintwise drain`, and its table."""

from collections.abc import Iterator

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.names import as_nodes, node_names, with_selector
from taintwise.cli.output import Part, table, text, warnings
from taintwise_server.api.questions.catalog import CheckDrain
from taintwise_simulator.scale_down.report import DrainReport, NodeDrain, PodDrain


@click.command("drain")
@click.argument("nodes", nargs=-1, metavar="[NODE...]")
@with_selector("the nodes")
@with_asker
def command(nodes: tuple[str, ...], selector: str, asker: Asker) -> None:
    """Show whether these nodes could be removed together, and where their pods would go. Changes nothing."""
    asker.show(
        CheckDrain(node_names(nodes), selector),
        render,
        lambda report: as_nodes(node.node for node in report.nodes if node.removable),
    )


def render(report: DrainReport) -> Iterator[Part]:
    for index, node in enumerate(report.nodes):
        if index:
            yield ""
        yield from _node(node)
    yield from warnings(report.warnings)


def _node(node: NodeDrain) -> Iterator[Part]:
    verdict, style = ("removable", "bold green") if node.removable else ("not removable", "bold red")
    yield text(f"Node {node.node}: {verdict}", style)
    yield from (text(f"  {reason.code}: {reason.message}") for reason in node.reasons)
    for budget in node.risky_budgets:
        yield text(f"  Risky: it needs more disruptions than PodDisruptionBudget {budget} allows at once")
    if node.pods:
        rows = (row for pod in node.pods for row in _pod_rows(pod))
        yield table(("POD", "OUTCOME", "RULE", "GOES TO", "WHY"), rows)
    else:
        yield text("  It has no pods.")


def _pod_rows(pod: PodDrain) -> Iterator[tuple[object, ...]]:
    where = pod.destination or ("nowhere" if pod.needs_destination else "-")
    yield (
        pod.pod,
        pod.outcome,
        pod.rule or "-",
        where,
        f"{pod.reason}: {pod.message}" if pod.reason else pod.message,
    )
    yield from (("", "", "", "", reason.message) for reason in pod.refusals)
