"""What a pod asks of a node by itself, apart from claims and from other pods."""

from typing import NamedTuple

from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod, PodSpec
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.requests import effective_requests, host_ports
from taintwise_simulator.objects.selectors import NodeSelector, has_labels
from taintwise_simulator.objects.taint import NO_SCHEDULE, Taint, untolerated

_CORDON = (Taint("node.kubernetes.io/unschedulable", effect=NO_SCHEDULE),)


class NodeRestriction(NamedTuple):
    """An allocated claim that keeps a pod to some nodes."""

    selector: NodeSelector
    refusal: Reason


class PodRequirements:
    """Compared by identity: pods with the same `requirements_key` share one."""

    def __init__(self, pod: Pod) -> None:
        spec = pod.spec
        self.requests = {name: amount for name, amount in effective_requests(pod).items() if amount > 0}
        self.features = required_features(spec)
        self.ports = host_ports(pod)
        self.containers = (*spec.init_containers, *spec.containers)
        self.node_selector, self._tolerations = spec.node_selector, spec.tolerations
        self.node_affinity = (
            spec.affinity.node_affinity.required if spec.affinity and spec.affinity.node_affinity else None
        )
        self.selects_nodes = bool(self.node_selector or self.node_affinity)
        # Equal for pods that the same Nodes refuse, whatever room those have.
        self.node_key = to_json((self.node_selector, self.node_affinity, self._tolerations, self.features))
        self._taint_refusals: dict[tuple[Taint, ...], list[Reason]] = {}

    def selects(self, node: Node) -> bool:
        labels = node.metadata.labels
        return has_labels(labels, self.node_selector) and (
            not self.node_affinity or self.node_affinity.matches(node.name, labels)
        )

    def tolerates(self, node: Node) -> bool:
        return not untolerated(node.spec.taints, self._tolerations)

    def refusals(self, node: Node) -> list[Reason]:
        """From the node's cordon, labels and taints."""
        return self.cordon_refusals(node) + self.label_refusals(node) + self.taint_refusals(node)

    def cordon_refusals(self, node: Node) -> list[Reason]:
        return (
            [because(Code.CORDONED)]
            if node.spec.unschedulable and untolerated(_CORDON, self._tolerations)
            else []
        )

    def label_refusals(self, node: Node) -> list[Reason]:
        labels = node.metadata.labels
        for key, value in self.node_selector.items():
            if labels.get(key) != value:
                return [because(Code.NODE_SELECTOR, subject=f"{key}={value}")]
        if self.node_affinity and not self.node_affinity.matches(node.name, labels):
            return [because(Code.NODE_AFFINITY)]
        return []

    def taint_refusals(self, node: Node) -> list[Reason]:
        """The list is shared: do not change it."""
        taints = node.spec.taints
        known = self._taint_refusals.get(taints)
        if known is None:
            known = self._taint_refusals[taints] = [
                because(Code.NODE_TAINT, taint=str(taint)) for taint in untolerated(taints, self._tolerations)
            ]
        return known


def required_features(spec: PodSpec) -> tuple[str, ...]:
    """What a node must list in `status.declaredFeatures`."""
    features: tuple[str, ...] = ()
    for container in (*spec.init_containers, *spec.containers):
        for rule in container.restart_policy_rules:
            if rule.action == "RestartAllContainers":
                features = ("RestartAllContainersOnContainerExits",)
    if spec.host_network and spec.host_users is False:
        features += ("UserNamespacesHostNetworkSupport",)
    return features


def requirements_key(pod: Pod) -> bytes:
    """All that `PodRequirements` reads, and nothing that differs between the pods of one workload."""
    spec = pod.spec
    return to_json(
        (
            [(c.resources.requests, c.ports) for c in spec.containers],
            [(c.resources.requests, c.ports, c.restart_policy) for c in spec.init_containers],
            (spec.resources, spec.overhead, spec.host_network, spec.node_selector, spec.tolerations),
            spec.affinity and spec.affinity.node_affinity,
            required_features(spec),
            effective_requests(pod)
            if pod.status.container_statuses or pod.status.init_container_statuses or pod.status.resources
            else None,
        )
    )
