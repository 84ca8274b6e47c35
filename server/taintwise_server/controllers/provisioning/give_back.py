"""Returns the machines that were bought for a request, are still empty, and that nothing else waits for."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager
from http import HTTPStatus
from typing import NamedTuple

from taintwise_server.backends.backend import BackendGroup, Instance
from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import monotonic
from taintwise_server.common.errors import ClusterError, Grounds, Refused
from taintwise_server.controllers.provisioning.purchases import Purchaser, lasting_name, unlisted
from taintwise_server.controllers.provisioning.request_store import Purchase, RequestState
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_server.groups.resize.guards import NodeRef
from taintwise_server.groups.resize.operations import Purpose
from taintwise_server.groups.resize.scaler import Scaler
from taintwise_simulator.cluster.cluster import NodeGroup
from taintwise_simulator.objects.node import Node
from taintwise_simulator.provisioning.request_plans import KEEPER
from taintwise_simulator.scale_down.holds import (
    PROTECTED_BY,
    SCALE_DOWN_DISABLED,
    is_disabled_by_us,
    keepers_of,
)

CORDONED_FOR = "taintwise.dev/giving-back"  # marks a cordon as ours, and names the request
# A scheduler that has not seen the cordon yet may still bind a pod.
_CORDON_SECONDS, _RETRY_SECONDS = 5, 10


class Surplus(NamedTuple):
    """Of one order."""

    purchase: Purchase
    with_node: list[Node]
    without_node: list[Instance]
    unlisted: int


class SurplusFinder:
    """Chooses what goes, for one round. No two requests count the same spare order."""

    def __init__(
        self,
        registry: NodeGroupRegistry,
        purchaser: Purchaser,
        groups: Collection[NodeGroup],
        spare: Counter[str],
        needed: Collection[str],
    ) -> None:
        self._registry, self._purchaser, self._needed = registry, purchaser, needed
        self._groups, self._spare = {group.id: group for group in groups}, spare.copy()
        self._room = {group.id: group.target_size - group.min_size for group in groups}

    def surplus_of(self, entry: RequestState) -> list[Surplus]:
        groups = self._registry.groups
        found = [
            self._of(purchase, groups[purchase.group], entry.nodes)
            for purchase in entry.purchases
            if purchase.group in groups
            and purchase.group in self._groups
            and not groups[purchase.group].options.zero_or_max_node_scaling
        ]
        return [each for each in found if each.with_node or each.without_node or each.unlisted]

    def _of(self, purchase: Purchase, group: BackendGroup, booked: Collection[str]) -> Surplus:
        self._purchaser.claim(purchase, unborn=True)
        with_node, without_node = [], []
        for instance in self._purchaser.machines(purchase):
            node = self._registry.node_of(instance)
            if node is None:
                if self._take(group.id, is_awaited=instance.error is None):
                    without_node.append(instance)
            elif (
                node.name not in booked
                and node.name not in self._needed
                and is_free_to_go(node, self._registry)
                and self._take(group.id, is_awaited=node.name in self._groups[group.id].arriving)
            ):
                with_node.append(node)
        most = min(purchase.count - len(purchase.machines), unlisted(group) - purchase.ahead)
        orders = sum(self._take(group.id, is_awaited=True) for _ in range(most))
        return Surplus(purchase, with_node, without_node, orders)

    def _take(self, group_id: str, *, is_awaited: bool) -> bool:
        if self._room[group_id] <= 0 or (is_awaited and self._spare[group_id] <= 0):
            return False
        self._room[group_id] -= 1
        self._spare[group_id] -= is_awaited
        return True


def is_free_to_go(node: Node, registry: NodeGroupRegistry) -> bool:
    marks = node.metadata.annotations
    is_protected = marks.get(SCALE_DOWN_DISABLED) == "true" and not is_disabled_by_us(marks)
    is_held = is_protected or PROTECTED_BY in marks or keepers_of(marks) - {KEEPER}
    is_someones = node.is_being_deleted or (node.spec.unschedulable and CORDONED_FOR not in marks)
    return not (is_held or is_someones or any(registry.index.workload_pods_on(node.name)))


class Remover:
    """Cordons first, as the autoscaler taints first. The scaler's guards have the last word."""

    def __init__(
        self,
        registry: NodeGroupRegistry,
        source: ClusterSource,
        scaler: Scaler,
        excuse: Callable[[str, Collection[str]], None],
    ) -> None:
        """`excuse` hears, by group, of machines that go through no fault of theirs."""
        self.cordoned: dict[str, float] = {}  # the nodes that show our cordon, and since when
        self._registry, self._source, self._scaler, self._excuse = registry, source, scaler, excuse
        self._next_try: dict[str, float] = {}  # by group

    def node_changed(self, old: Node | None, new: Node | None) -> None:
        if new and CORDONED_FOR in new.metadata.annotations:
            self.cordoned.setdefault(new.name, monotonic())
        elif old:
            self.cordoned.pop(old.name, None)

    async def cordon(self, entry: RequestState, surplus: Sequence[Surplus]) -> bool:
        """Returns whether every one of the nodes is cordoned."""
        nodes = [node for each in surplus for node in each.with_node if not node.spec.unschedulable]
        return all([await self._patch(node, entry.request) for node in nodes])

    async def uncordon_all_but(self, going: Collection[str]) -> None:
        for name in sorted(self.cordoned.keys() - set(going)):
            node = self._source.store.of(Node).get(name)
            if node and not node.is_being_deleted and name not in leaving_nodes(self._registry):
                await self._patch(node, None)

    async def remove(self, entry: RequestState, surplus: Surplus, confirm: Callable[[], None]) -> None:
        group_id = surplus.purchase.group
        if monotonic() < self._next_try.get(group_id, 0):
            return
        nodes = [node for node in surplus.with_node if self._is_still_idle(node.name)]

        def still_wanted() -> None:
            confirm()
            if busy := [node.name for node in nodes if not self._is_still_idle(node.name)]:
                raise Refused(Grounds.FAILED_PRECONDITION, f"Node {busy[0]} is in use again")

        why = f"it was bought for ProvisioningRequest {entry.request}, which does not need it"
        if entry.failure is None:
            going = {node.name for node in surplus.with_node}
            with_node = [i for i in self._scaler.group(group_id).staying if self._name_of(i) in going]
            self._excuse(group_id, [lasting_name(i) for i in (*with_node, *surplus.without_node)])
        batches = (
            ([NodeRef(i.id, i.id) for i in surplus.without_node], confirm),
            ([NodeRef(node.spec.provider_id, node.name) for node in nodes], still_wanted),
        )
        for refs, check in batches:
            with self._retried_later(group_id):
                if refs:
                    await self._scaler.delete(group_id, refs, purpose=Purpose(why, check))
        with self._retried_later(group_id):
            if surplus.unlisted:
                await self._scaler.decrease_target(group_id, -surplus.unlisted, purpose=Purpose(why, confirm))
                surplus.purchase.count -= surplus.unlisted

    @contextmanager
    def _retried_later(self, group_id: str) -> Iterator[None]:
        """The scaler has put the refusal on the trail."""
        try:
            yield
        except Refused:
            self._next_try[group_id] = monotonic() + _RETRY_SECONDS

    def _name_of(self, instance: Instance) -> str:
        node = self._registry.node_of(instance)
        return node.name if node else ""

    def _is_still_idle(self, name: str) -> bool:
        node, since = self._source.store.of(Node).get(name), self.cordoned.get(name)
        is_closed = since is not None and monotonic() - since >= _CORDON_SECONDS
        return bool(node and is_closed and node.spec.unschedulable and is_free_to_go(node, self._registry))

    async def _patch(self, node: Node, request: str | None) -> bool:
        # With the version, we cannot take over a cordon that someone has set since we looked.
        metadata = {"resourceVersion": node.metadata.resource_version, "annotations": {CORDONED_FOR: request}}
        try:
            await self._source.patch(
                Node, node.key, {"metadata": metadata, "spec": {"unschedulable": bool(request)}}
            )
        except ClusterError as error:
            if error.status not in (HTTPStatus.CONFLICT, HTTPStatus.NOT_FOUND):
                raise
            return False
        return True


def overdue_orders(registry: NodeGroupRegistry) -> Counter[str]:
    """By group. Nobody counts on an order whose time has run out."""
    overdue = Counter[str]()
    for group in registry.node_groups().values():
        backend = registry.groups[group.id]
        unborn = sum(not (i.error or registry.node_of(i)) for i in backend.staying) + unlisted(backend)
        overdue[group.id] = max(0, unborn + len(group.arriving) - group.upcoming)
    return overdue


def leaving_nodes(registry: NodeGroupRegistry) -> set[str]:
    tracked = filter(None, map(registry.tracked, list(registry.groups)))
    return {name for group in tracked for name, member in group.members.items() if member.leaving}
