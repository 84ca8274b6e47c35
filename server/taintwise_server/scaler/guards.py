"""The checks before a machine is deleted. Each raises Refused.

The autoscaler drains the nodes that it scales down. But a machine whose id it finds on no Node, it deletes
with no drain at all.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from taintwise_server.backends.backend import Instance, InstanceState
from taintwise_server.backends.provider_ids import NodeFinder, ending
from taintwise_server.errors import Grounds, Refused
from taintwise_server.fleet.fleet import Fleet
from taintwise_server.sources.source import ClusterSource
from taintwise_simulator.objects.node import Node


class NodeRef(NamedTuple):
    """How the autoscaler names a node. For a machine without a Node, both hold the instance's id."""

    provider_id: str
    name: str


class DeletionGuard:
    def __init__(self, fleet: Fleet, source: ClusterSource) -> None:
        self._fleet, self._source = fleet, source
        self._finder = NodeFinder(source.store)

    def deletable(self, group_id: str, ref: NodeRef) -> Instance:
        found = self._fleet.membership.instance_of(*ref)
        if found is None or found[0] != group_id:
            raise Refused(
                Grounds.INVALID_ARGUMENT, f"{ref.name or ref.provider_id!r} is not in group {group_id}"
            )
        instance = found[1]
        if instance.state is not InstanceState.DELETING:
            node = self._fleet.node_of(instance)
            self._check_identity(ref, instance, node)
            self._check_legible(node)
            self._check_drained(instance, node)
        return instance

    def recheck(self, group_id: str, refs: Iterable[NodeRef]) -> None:
        """A machine that has gone meanwhile is no objection."""
        for ref in refs:
            if self._fleet.membership.instance_of(*ref):
                self.deletable(group_id, ref)

    def _check_identity(self, ref: NodeRef, instance: Instance, node: Node | None) -> None:
        if rival := self._fleet.membership.rival_of(instance):
            both = " and ".join(machine.handle or machine.id for machine in (instance, rival))
            raise _unsafe(f"providerID mismatch: machines {both} both claim to be {ref.name or instance.id}")
        node = node or self._finder.nodes.get(ref.name)
        if node and (
            ref.provider_id not in ("", node.spec.provider_id)
            or ref.name not in ("", node.name, ref.provider_id)
        ):
            raise _unsafe(
                f"providerID mismatch: the request names {ref.name!r} with {ref.provider_id!r}, "
                f"but that is Node {node.name} with {node.spec.provider_id!r}"
            )

    def _check_legible(self, node: Node | None) -> None:
        """A Node that we could not decode may be this machine's, and such a Pod may run on it."""
        for fault in self._source.faults():
            if node is None:
                matters = fault.kind == "Node"
            else:
                undrained = fault.kind in ("Node", "Pod") and _is_in_service(node)
                matters = undrained or (fault.kind == "Node" and f"Node {node.name}:" in fault.message)
            if matters:
                raise _unsafe(f"we cannot tell whether the machine is in use: {fault.message}")

    def _check_drained(self, instance: Instance, node: Node | None) -> None:
        if node and (use := self._use_of(node)):
            raise _unsafe(f"Node {node.name} {use}")
        for other in self._lookalikes(instance):
            if use := self._use_of(other):
                raise _unsafe(
                    f"providerID mismatch: machine {instance.id!r} may be Node {other.name} "
                    f"with {other.spec.provider_id!r}, which {use}"
                )

    def _lookalikes(self, instance: Instance) -> Iterator[Node]:
        """The Nodes that could be this machine's, and are no other's."""
        named = self._finder.nodes.get(ending(instance.id))
        for node in (*self._finder.ending_alike(instance.id), *([named] if named else ())):
            owner = self._fleet.membership.instance_of(node.spec.provider_id, node.name)
            if owner[1] == instance if owner else self._fleet.node_of(instance) is None:
                yield node

    def _use_of(self, node: Node) -> str:
        pods = self._fleet.index.workload_pods_on(node.name)
        running = [pod for pod in pods if not pod.metadata.deletion_timestamp]
        if not (running and _is_in_service(node)):
            return ""
        return (
            f"is ready, was not drained by the autoscaler, and runs {len(running)} pods, "
            f"such as {running[0].key}"
        )


def _is_in_service(node: Node) -> bool:
    """Unlike `is_ready`, this holds under disk pressure too: the pods still run."""
    ready = node.ready_condition
    return ready is not None and ready.status == "True" and not node.is_being_deleted


def _unsafe(message: str) -> Refused:
    return Refused(Grounds.FAILED_PRECONDITION, message)
