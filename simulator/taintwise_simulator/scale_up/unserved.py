"""Explains the pods for which a plan has no place."""

from collections.abc import Sequence
from typing import NamedTuple

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because, judgement_of
from taintwise_simulator.scheduling.simulation import Simulation


class GroupRefusals(NamedTuple):
    reasons: list[Reason]
    open_to_it: list[str]  # the groups that could add a node that the pod fits


def ask_groups(simulation: Simulation, pods: Sequence[Pod]) -> list[GroupRefusals]:
    """What a new node of each group says to each pod."""
    cluster = simulation.cluster
    answers = [GroupRefusals([] if cluster.groups else [because(Code.NO_NODE_GROUPS)], []) for _ in pods]
    for group_id in sorted(cluster.groups) if pods else ():
        for answer, reasons in zip(answers, _ask_group(simulation, group_id, pods), strict=True):
            answer.reasons.extend(reason.in_group(group_id) for reason in reasons)
            if not reasons:
                answer.open_to_it.append(group_id)
    return answers


def _ask_group(simulation: Simulation, group_id: str, pods: Sequence[Pod]) -> list[tuple[Reason, ...]]:
    limit = because(Code.MAX_SIZE, available=str(simulation.cluster.groups[group_id].max_size))
    is_full = not simulation.headroom(group_id)
    if group_id not in simulation.cluster.templates:
        return [(limit if is_full else because(Code.NO_TEMPLATE),)] * len(pods)
    with simulation.trial():
        node = simulation.add_node(group_id)
        found = [simulation.judge(pod, node).reasons for pod in pods]
    return [
        judgement_of((*reasons, limit)).reasons if is_full and _may_fit(reasons) else reasons
        for reasons in found
    ]


def _may_fit(reasons: tuple[Reason, ...]) -> bool:
    return all(reason.is_undecided for reason in reasons)
