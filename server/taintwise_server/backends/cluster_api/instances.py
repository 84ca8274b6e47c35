"""A Machine as an instance: its state, its error and its Node."""

import re
from collections.abc import Container

from taintwise_server.backends.backend import Instance, InstanceError, InstanceState
from taintwise_server.backends.cluster_api.objects import Machine
from taintwise_server.backends.provider_ids import NodeFinder, ending
from taintwise_simulator.objects.node import Node

# Cluster API's own reason, and the clouds' words for a lack of stock or quota.
_SHORTAGE = re.compile(
    r"insufficient\w*(resources|capacity)|insufficient (\w+ ){0,2}(resources|capacity)"
    r"|quota_?exceeded|exceed\w* .{0,80}quota|quota .{0,80}exceeded|(vcpu|instance|count)(limit)?exceeded"
    r"|skunotavailable|allocationfailed|out of (host )?(capacity|stock)|stockout|no available host"
    r"|resource_pool_exhausted",
    re.IGNORECASE,
)


def node_of(machine: Machine, finder: NodeFinder, known_ids: Container[str], api_group: str) -> Node | None:
    provider_id = machine.spec.provider_id
    if node := finder.find(provider_id, known_ids):
        return node
    node = finder.nodes.get(machine.status.node_ref.name)
    if node is None or node.spec.provider_id in known_ids:
        return None
    # Names repeat, in time and across the clusters that one management cluster runs.
    notes = node.metadata.annotations
    if named := notes.get(f"{api_group}/machine"):
        namespace = notes.get(f"{api_group}/cluster-namespace", machine.namespace)
        return node if f"{namespace}/{named}" == machine.key else None
    endings = {ending(provider_id), ending(node.spec.provider_id)} - {""}
    return node if len(endings) <= 1 else None


def instance_of(machine: Machine, node: Node | None, *, leaving: bool) -> Instance:
    id_ = machine.spec.provider_id or (node.spec.provider_id if node else "")
    id_ = id_ or f"pending-machine-{machine.namespace}_{machine.name}"
    name = node.name if node else ""
    if leaving or machine.is_deleting:
        return Instance(id_, InstanceState.DELETING, name, _failure(machine, "DeletingFailed"), machine.key)
    if node or machine.status.node_ref.name:
        # Never with an error: the autoscaler would delete it at once, and undrained.
        return Instance(id_, InstanceState.RUNNING, name, None, machine.key)
    error = _failure(machine, "ProvisioningFailed") or _shortage(machine)
    return Instance(id_, InstanceState.CREATING, "", error, machine.key)


def _failure(machine: Machine, code: str) -> InstanceError | None:
    status = machine.status
    # v1beta2 has no phase Failed any more, and keeps terminal failures under `deprecated`.
    failure = status if status.phase == "Failed" and status.failure_message else status.deprecated.v1beta1
    if not failure.failure_message:
        return None
    shortage = _SHORTAGE.search(f"{failure.failure_reason} {failure.failure_message}")
    return InstanceError(code, failure.failure_message, out_of_resources=bool(shortage))


def _shortage(machine: Machine) -> InstanceError | None:
    """Newer infrastructure providers retry for ever, and say why only in a condition."""
    for condition in machine.status.conditions:
        said = f"{condition.reason}: {condition.message}"
        if (condition.type, condition.status) == ("InfrastructureReady", "False") and _SHORTAGE.search(said):
            return InstanceError("ProvisioningFailed", said, out_of_resources=True)
    return None
