from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import zip_longest

from rich.console import RenderableType

from taintwise.cli.tables import table, text, warnings
from taintwise.cli.views.scale_ups import scale_up_table
from taintwise_simulator.scale_up.report import Plan, PodPlan, Verdict

VERDICT_STYLES = {
    Verdict.FITS_NOW: "green",
    Verdict.NEEDS_NODES: "cyan",
    Verdict.CANNOT_FIT: "red",
    Verdict.UNKNOWN: "yellow",
    Verdict.IGNORED: "dim",
}


def render(plan: Plan) -> Iterator[RenderableType]:
    if plan.pods:
        counts = Counter(pod.verdict for pod in plan.pods)
        tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in VERDICT_STYLES if counts[verdict])
        yield text(f"Pending pods: {tally}", "bold")
        yield ""
        yield table(("PODS", "VERDICT", "WHERE", "WHY"), _pod_rows(plan))
        yield ""
    else:
        yield text("No pod is pending.")
    if plan.scale_ups:
        yield scale_up_table(plan.scale_ups)
    else:
        yield text("No scale-up.")
    yield from warnings(plan.warnings)


def _pod_rows(plan: Plan) -> Iterator[tuple[object, ...]]:
    """Pods with the same answer share their rows, one for each reason."""
    alike: dict[object, list[PodPlan]] = defaultdict(list)
    for pod in plan.pods:
        alike[pod.verdict, pod.node_group, *(reason.message for reason in pod.reasons)].append(pod)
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
