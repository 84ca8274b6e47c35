"""`taintwise history`, and its table."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.inputs import BadInput
from taintwise.cli.names import NODE_KINDS, POD_KINDS, as_nodes, as_pods, with_namespace
from taintwise.cli.output import Part, table, text, warnings
from taintwise_server.api.questions.catalog import ListDecisions
from taintwise_server.common.clock import system_clock
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.reports.history import Decision, DecisionHistory
from taintwise_simulator.reports.wording import some


@click.command("history")
@click.argument("subject", default="", metavar="[node/NAME | pod/NAME | GROUP]")
@click.option("--since", metavar="2h|TIME", help="Only what is newer: a duration, or a time in RFC 3339.")
@with_namespace("Only the decisions for pods of this namespace.")
@with_asker
def command(subject: str, since: str | None, namespace: str, asker: Asker) -> None:
    """Show what was ordered, deleted, vetoed, refused and learned, for which nodes and pods, and why."""
    # A group's id may hold a slash too.
    kind, slash, name = subject.partition("/")
    node = name if slash and kind.lower() in NODE_KINDS else ""
    pod = name if slash and kind.lower() in POD_KINDS else ""
    own_namespace, _, pod = pod.rpartition("/")
    group = "" if node or pod else subject
    question = ListDecisions(_time(since) if since else None, group, node, pod, own_namespace or namespace)
    asker.show(question, lambda history: render(history, asker.is_wide), _names)


def _time(since: str) -> datetime:
    try:
        return system_clock() - Duration(since).span
    except (ValueError, OverflowError):
        pass
    try:
        time = datetime.fromisoformat(since)
    except ValueError:
        raise BadInput(
            f"--since {since!r}: write a duration such as 36h, or a time such as 2026-03-01T08:00Z"
        ) from None
    return time if time.tzinfo else time.replace(tzinfo=UTC)


def _names(history: DecisionHistory) -> list[str]:
    named = (name for each in history.decisions for name in (*as_nodes(each.nodes), *as_pods(each.pods)))
    return list(dict.fromkeys(named))


def render(history: DecisionHistory, in_full: bool = False) -> Iterator[Part]:
    yield (
        decision_table(history.decisions, in_full)
        if history.decisions
        else text("There is no such decision.")
    )
    yield from warnings(history.warnings)


def decision_table(decisions: Sequence[Decision], in_full: bool) -> Part:
    return table(
        ("TIME (UTC)", "ACTION", "GROUP", "WHAT AND WHY"),
        (
            (f"{d.time:%Y-%m-%d %H:%M:%S}", d.action, d.node_group or "-", _story(d, in_full))
            for d in decisions
        ),
    )


def _story(decision: Decision, in_full: bool) -> str:
    parts = [message := decision.message.removeprefix(f"group {decision.node_group}: ")]
    for label, names in (("Nodes", decision.nodes), ("Pods", decision.pods)):
        if any(name not in message for name in names):
            parts.append(f"{label}: {some(names, len(names) if in_full else 3)}")
    if decision.hourly_cost is not None:
        parts.append(f"Hourly cost: {decision.hourly_cost:+.2f}")
    if decision.count > 1:
        parts.append(f"{decision.count:,} times, until {decision.last_time:%Y-%m-%d %H:%M:%S}")
    return ". ".join(parts)
