"""`taintwise plan`, and its table."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from functools import partial
from itertools import zip_longest

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.names import as_pods, with_namespace, with_selector
from taintwise.cli.output import VERDICT_STYLES, Part, scale_up_table, table, text, warnings
from taintwise_server.api.questions import catalog
from taintwise_simulator.scale_up.report import Plan, PodPlan


@click.command("plan")
@with_namespace("List only this namespace's pods. The scale-ups are still for all.")
@with_selector("the pods")
@with_asker
def command(namespace: str, selector: str, asker: Asker) -> None:
    """Show where each pending pod can go, which nodes to add, and why the rest cannot run."""
    asker.show(
        catalog.Plan(namespace, selector),
        partial(render, is_narrowed=bool(namespace or selector), in_full=asker.is_wide),
        lambda plan: as_pods(pod.pod for pod in plan.pods),
    )


def render(plan: Plan, is_narrowed: bool = False, in_full: bool = False) -> Iterator[Part]:
    if plan.pods:
        counts = Counter(pod.verdict for pod in plan.pods)
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICT_STYLES if counts[verdict])
        yield text(f"Pending pods: {tally}", "bold")
        yield ""
        yield table(("PODS", "VERDICT", "WHERE", "WHY"), _pod_rows(plan, in_full))
        yield ""
    else:
        yield text("No such pod is pending." if is_narrowed else "No pod is pending.")
    if plan.scale_ups:
        yield from [text("For all pending pods of the cluster:")] * is_narrowed
        yield scale_up_table(plan.scale_ups)
    else:
        yield text("No scale-up.")
    yield from warnings(plan.warnings)


def _pod_rows(plan: Plan, in_full: bool) -> Iterator[tuple[object, ...]]:
    """Pods with the same answer share their rows, one for each reason, unless `in_full`."""
    alike: dict[object, list[PodPlan]] = defaultdict(list)
    for pod in plan.pods:
        answer = pod.verdict, pod.node_group, *(reason.message for reason in pod.reasons)
        alike[pod.pod if in_full else answer].append(pod)
    for pods in alike.values():
        first = pods[0]
        head = (
            _some([pod.pod for pod in pods]),
            text(first.verdict, VERDICT_STYLES[first.verdict]),
            _where(pods),
        )
        for cells, reason in zip_longest([head], first.reasons):
            yield *(cells or ("", "", "")), reason.message if reason else ""


def _where(pods: list[PodPlan]) -> str:
    if pods[0].node_group:
        return f"group {pods[0].node_group}"
    nodes = list(dict.fromkeys(pod.node for pod in pods if pod.node))
    return f"node {_some(nodes)}" if nodes else "-"


def _some(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 2 else f"{names[0]} and {len(names) - 1} more"
