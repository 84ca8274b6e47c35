"""Which DaemonSets a new node runs, and what their pods cost there."""

from collections.abc import Mapping
from dataclasses import dataclass

from msgspec.structs import replace

from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Container, Pod, Resources
from taintwise_simulator.objects.pod_requirements import PodRequirements
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.requests import Amounts, effective_requests, total
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.templates.base_template import DaemonCost
from taintwise_simulator.templates.resources import is_extended
from taintwise_simulator.workloads.pods import daemon_pods


@dataclass(frozen=True)
class Daemons:
    """DaemonSets are keyed by `namespace/name`."""

    running: frozenset[str]
    absent_holders: frozenset[str]  # those that take devices, but not on a new node: pinned or paused ones
    costs: Mapping[str, DaemonCost]

    @property
    def excess(self) -> Amounts:
        """What admission adds to the pods that the autoscaler makes from the DaemonSets' specs."""
        return total(
            {name: max(0, amount - cost.specified.get(name, 0)) for name, amount in cost.admitted.items()}
            for cost in self.costs.values()
        )


def specified_pods(daemon_sets: Mapping[str, DaemonSet]) -> dict[str, Pod]:
    return {pod.key: pod for pod in daemon_pods(Snapshot({DaemonSet: daemon_sets}))}


def daemons_on(node: Node, daemon_sets: Mapping[str, DaemonSet], costs: Mapping[str, DaemonCost]) -> Daemons:
    pods = specified_pods(daemon_sets)
    running = frozenset(key for key, pod in pods.items() if _would_run(pod, node))
    return Daemons(
        running,
        frozenset(key for key, pod in pods.items() if key not in running and _takes_devices(pod)),
        # A cost that was observed under an earlier spec no longer applies.
        {
            k: cost
            for k, cost in costs.items()
            if k in running and cost.specified == effective_requests(pods[k])
        },
    )


def daemon_set_of(pod: Pod) -> str | None:
    owner = pod.metadata.controller
    return object_key(pod.namespace, owner.name) if owner and owner.kind == "DaemonSet" else None


def as_admitted(pod: Pod, cost: DaemonCost) -> Pod:
    """The pod of a DaemonSet's spec, with the requests of its running ones in place of its own."""

    def emptied(containers: tuple[Container, ...]) -> tuple[Container, ...]:
        return tuple(replace(container, resources=Resources()) for container in containers)

    requests = {name: Quantity.from_milli(amount) for name, amount in cost.admitted.items() if name != "pods"}
    containers = (*emptied(pod.spec.containers), Container("admitted", resources=Resources(requests)))
    spec = replace(
        pod.spec,
        containers=containers,
        init_containers=emptied(pod.spec.init_containers),
        resources=None,
        overhead={},
    )
    return replace(pod, spec=spec)


def _would_run(pod: Pod, node: Node) -> bool:
    return not (pod.spec.node_name or PodRequirements(pod).refusals(node))


def _takes_devices(pod: Pod) -> bool:
    return bool(pod.spec.resource_claims) or any(map(is_extended, effective_requests(pod)))
