"""For which pods nodes have just been ordered, and why those pods fit no node that exists."""

import dataclasses
from collections.abc import Sequence
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scale_up.equivalence import equivalence_groups
from taintwise_simulator.scale_up.plan import plan, plan_pods
from taintwise_simulator.scheduling.simulation import Simulation

_KINDS_EXPLAINED, _REASONS_EACH = 2, 2


class OrderReasons(NamedTuple):
    pods: Sequence[str]
    reasons: list[str]


def explain_order(cluster: Cluster, group_id: str, offered: Sequence[str]) -> OrderReasons:
    """`offered` are the pods of the autoscaler's option. Without them, the plan says which they are."""
    keys = offered or [each.pod for each in plan(cluster).pods if each.node_group == group_id]
    if not keys:
        return OrderReasons((), ["no pending pod needs them, so they may be for the group's minimum size"])
    pods = (cluster.snapshot.of(Pod).get(key) for key in keys)
    simulation = Simulation(dataclasses.replace(cluster, groups={}))
    alike = equivalence_groups(simulation, [pod for pod in pods if pod and not pod.spec.node_name])
    samples = [each.pods[0] for each in sorted(alike, key=lambda each: -len(each.pods))[:_KINDS_EXPLAINED]]
    reasons = [f"{len(keys)} pods wait, such as {keys[0]}" if len(keys) > 1 else f"pod {keys[0]} waits"]
    for planned in plan_pods(simulation, samples).pods:
        # A taint is what an operator would not have guessed.
        on_nodes = sorted((r for r in planned.reasons if r.node), key=lambda r: not (r.taint and r.request))
        reasons += (reason.message for reason in on_nodes[:_REASONS_EACH])
    return OrderReasons(keys, list(dict.fromkeys(reasons)))
