"""`taintwise explain`, and its table."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.commands.history import decision_table
from taintwise.cli.inputs import BadInput
from taintwise.cli.names import NODE_KINDS, POD_KINDS, as_nodes, as_pods, with_namespace
from taintwise.cli.output import VERDICT_STYLES, Part, text, warnings
from taintwise_server.api.questions.catalog import ExplainNode, ExplainPod
from taintwise_simulator.objects.reasons import Fit
from taintwise_simulator.reports.explain import Explanation, GroupOutlook, Obstacle
from taintwise_simulator.reports.explain_node import NodeExplanation
from taintwise_simulator.reports.wording import some
from taintwise_simulator.workloads.adapters import model_named


@click.command("explain")
@click.argument("pod", metavar="POD|node/NAME")
@with_namespace("Needed only if the name is ambiguous.")
@click.option("--all", "in_full", is_flag=True, help="Show every group, however many there are.")
@with_asker
def command(pod: str, namespace: str, in_full: bool, asker: Asker) -> None:
    """Show why POD waits, group by group, and what would unblock it.

    POD is NAME, NAMESPACE/NAME, or a workload's KIND/NAME, such as job/train. For node/NAME, show why the
    node is there, what state it is in and what keeps it.
    """
    prefix, _, name = pod.rpartition("/")
    if prefix.lower() in NODE_KINDS:
        render_all = partial(render_node, in_full=in_full or asker.is_wide)
        asker.show(ExplainNode(name), render_all, lambda explanation: as_nodes([explanation.node]))
        return
    if prefix.lower() in POD_KINDS:  # as kubectl prints it
        prefix = ""
    elif model_named(prefix):
        prefix, name = "", pod
    if prefix and namespace not in ("", prefix):
        raise BadInput(f"{pod!r} and --namespace name different namespaces; give only one")
    asker.show(
        ExplainPod(name, prefix or namespace),
        partial(render, in_full=in_full or asker.is_wide),
        lambda explanation: as_pods([explanation.pod]),
    )


_MOST_ENTRIES = 10


def render_node(node: NodeExplanation, in_full: bool = False) -> Iterator[Part]:
    yield text(f"Node {node.node}" + (f" of group {node.node_group}" if node.node_group else ""), "bold")
    yield text(f"  Why it is there: {node.origin}")
    if node.state:
        yield text(f"  State: {'; '.join([node.state.lower(), *node.state_reasons])}")
    for reason in node.kept_by:
        yield text(f"  What keeps it: {reason.message}")
    if node.removable and node.workload_pods:
        yield text(
            f"  What keeps it: only the requests of its {node.workload_pods} pods, which could move. The "
            "autoscaler removes it once they have been below its utilization threshold for long enough"
        )
    elif node.removable:
        yield text(
            "  What keeps it: nothing. The autoscaler removes it once it has been unneeded for long enough"
        )
    if node.decisions:
        yield ""
        yield decision_table(node.decisions if in_full else node.decisions[-_MOST_ENTRIES:], in_full)
    yield from warnings(node.warnings)


def render(explanation: Explanation, in_full: bool = False) -> Iterator[Part]:
    state = explanation.verdict if explanation.waiting else "not waiting"
    style = f"bold {VERDICT_STYLES[explanation.verdict]}"
    yield text(f"Pod {explanation.pod}: {state}: {explanation.summary}", style)
    yield from _obstacles(explanation.obstacles, 2)
    entries = _alike(explanation.groups)
    shown = entries if in_full else entries[:_MOST_ENTRIES]
    for outlooks in shown:
        yield ""
        yield from _groups(outlooks)
    if hidden := len(explanation.groups) - sum(map(len, shown)):
        yield ""
        yield text(f"{hidden} more groups fit no better. See them with --all.", "dim")
    yield from warnings(explanation.warnings)


def _alike(outlooks: Sequence[GroupOutlook]) -> list[list[GroupOutlook]]:
    """Groups without nodes that say the same share one entry."""
    alike = defaultdict(list)
    for outlook in outlooks:
        said = [(_message(obstacle, outlook.node_group), obstacle.remedy) for obstacle in outlook.on_new_node]
        alike[outlook.node_group if outlook.nodes or outlook.outage else None, *said].append(outlook)
    return list(alike.values())


def _groups(outlooks: list[GroupOutlook]) -> Iterator[Part]:
    first, ids = outlooks[0], some([outlook.node_group for outlook in outlooks], 8)
    yield text(
        f"Group{'s' * (len(outlooks) > 1)} {ids}" if first.node_group else "Outside every group", "bold"
    )
    if first.node_with_room:
        yield text(
            f"  Existing nodes: {first.node_with_room} has room, unless other pods take it first", "green"
        )
    else:
        yield text(f"  Existing nodes: {f'no room on {first.nodes}' if first.nodes else 'none'}")
        yield from _obstacles(first.on_nodes, 4, below=first.on_new_node)
    if first.new_node is Fit.FITS and first.outage:
        yield text(f"  A new node: fits, but is the last choice, since {first.outage}", "yellow")
    elif first.new_node is Fit.FITS:
        yield text("  A new node: fits", "green")
    elif first.new_node:
        yield text(f"  A new node: {'cannot tell' if first.new_node is Fit.UNKNOWN else 'does not help'}")
        yield from _obstacles(first.on_new_node, 4, first.node_group)


def _obstacles(
    obstacles: Sequence[Obstacle], indent: int, group_id: str = "", below: Sequence[Obstacle] = ()
) -> Iterator[Part]:
    for obstacle in obstacles:
        yield text(" " * indent + _message(obstacle, group_id))
        if all(obstacle.remedy != later.remedy for later in below):
            yield text(" " * indent + f"  To unblock: {obstacle.remedy}", "cyan")


def _message(obstacle: Obstacle, group_id: str) -> str:
    return obstacle.reason.message.removeprefix(f"{group_id}: ")
