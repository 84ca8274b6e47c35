"""The DaemonSets' pods that a new node starts with."""

from collections.abc import Hashable
from typing import NamedTuple

from taintwise_simulator.cluster.node_info import NodeUsage
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.scheduling.claim_binder import ClaimBinder
from taintwise_simulator.templates.daemons import as_admitted
from taintwise_simulator.templates.template import Cause, Template
from taintwise_simulator.workloads.pods import daemon_pods


class Daemons(NamedTuple):
    pods: list[tuple[Pod, bool]]  # each with whether it has yet to get devices
    usage: NodeUsage


class NewNodeDaemons:
    def __init__(self, snapshot: Snapshot, binder: ClaimBinder) -> None:
        self._binder, self._pods = binder, [pod for pod in daemon_pods(snapshot) if not pod.spec.node_name]
        self._known: dict[Hashable, tuple[Daemons, Node | None]] = {}  # Each entry keeps its id in use.

    def on(self, template: Template, node: Node, like: Node | None) -> Daemons:
        """`node` is a copy of `like`, or else of the template. All such copies run the same."""
        key = (template.group_id, id(like))
        if key not in self._known:
            self._known[key] = self._find(template, node), like
        return self._known[key][0]

    def _find(self, template: Template, node: Node) -> Daemons:
        # The devices that these were seen to hold are tainted in the template.
        holders = {decision.source for decision in template.decisions if decision.cause is Cause.DAEMON_SET}
        pods, usage = [], NodeUsage((), {}, ())
        for written in self._pods:
            cost = template.daemons.costs.get(written.key)
            pod = as_admitted(written, cost) if cost else written
            pod_class = self._binder.prepare(pod).pod_class
            if not pod_class.requirements.refusals(node):
                pods.append((pod, pod_class.may_need_devices and pod.key not in holders))
                usage = usage.plus((), pod_class.requirements.requests, pod_class.requirements.ports)
        return Daemons(pods, usage)
