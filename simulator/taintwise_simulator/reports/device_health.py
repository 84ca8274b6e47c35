"""Which devices are sick, and who uses them: for `devices`, the metrics and the Events alike."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from functools import cache

from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.meta import Report, object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.requests import effective_requests, total
from taintwise_simulator.objects.slices import DeviceId
from taintwise_simulator.taints.classifier import TaintClass, TaintClassifier
from taintwise_simulator.taints.rules import SourcedTaint

# In the name of a driver or an extended resource. It leaves out network interfaces and licences.
_ACCELERATOR = re.compile(r"gpu|tpu|npu|xpu|neuron|gaudi|ascend|/mig-", re.IGNORECASE)
_PART_OF_ONE = re.compile(r"mem|core", re.IGNORECASE)


class PluginDevices(Report, frozen=True):
    """A device plugin only counts its devices, and does not say which of them a pod has."""

    resource: str
    total: int
    unhealthy: int
    in_use: int

    @property
    def free(self) -> int:
        return max(self.total - self.unhealthy - self.in_use, 0)


@cache
def is_accelerator(name: str) -> bool:
    return bool(_ACCELERATOR.search(name)) and not _PART_OF_ONE.search(name)


def accelerators_in(node: Node) -> dict[str, int]:
    """By extended resource, with the unhealthy ones."""
    room = node.allocatable | node.status.capacity
    return {
        name: amount.milli // 1000
        for name, amount in sorted(room.items())
        if amount.milli and is_accelerator(name)
    }


def plugin_devices(node: Node, pods: Iterable[Pod]) -> tuple[PluginDevices, ...]:
    installed = accelerators_in(node)
    if not installed:
        return ()
    users = (
        p
        for p in pods
        if any(not installed.keys().isdisjoint(c.resources.requests) for c in p.spec.containers)
    )
    used = total(effective_requests(pod) for pod in users if not pod.is_finished)
    healthy = {name: amount.milli // 1000 for name, amount in node.allocatable.items()}
    return tuple(
        PluginDevices(name, count, max(count - healthy.get(name, 0), 0), used.get(name, 0) // 1000)
        for name, count in installed.items()
    )


def is_sick(sourced: SourcedTaint, classifier: TaintClassifier) -> bool:
    """A rule that names no pool reserves devices on purpose, and a startup taint is about to go."""
    is_starting = classifier.classify(sourced.taint.key) is TaintClass.STARTUP
    return sourced.taint.blocks and not (sourced.on_every_node or is_starting)


def pods_by_device(pods: Iterable[Pod], claims: Mapping[str, ResourceClaim]) -> dict[DeviceId, list[Pod]]:
    holders: dict[DeviceId, list[Pod]] = defaultdict(list)
    for pod in pods:
        if (pod.spec.resource_claims or pod.status.extended_resource_claim_status) and not pod.is_finished:
            own = filter(None, (claims.get(object_key(pod.namespace, name)) for name in pod.claim_names))
            for id_ in {r.id for claim in own for r in claim.allocated_devices if not r.admin_access}:
                holders[id_].append(pod)
    return holders
