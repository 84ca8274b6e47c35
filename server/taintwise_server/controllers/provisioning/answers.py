"""Takes one request a step further, by what the engine has found for it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import timedelta

from taintwise_server.common.clock import monotonic
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.controllers.provisioning.give_back import Remover, SurplusFinder
from taintwise_server.controllers.provisioning.purchases import Purchaser
from taintwise_server.controllers.provisioning.request_store import RequestState, RequestStore
from taintwise_server.controllers.provisioning.status import (
    ACCEPTED,
    NOT_FOUND,
    ORDERED,
    PROVISIONED,
    StatusWriter,
)
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.meta import find_condition
from taintwise_simulator.objects.node import Node
from taintwise_simulator.provisioning.parameters import Parameters, parameters_of
from taintwise_simulator.provisioning.request_plans import RequestPlan, Supply
from taintwise_simulator.reports.wording import some
from taintwise_simulator.scale_down.holds import SCALE_DOWN_DISABLED
from taintwise_simulator.workloads.provisioning_request import Stage, identity, stage_of

GIVE_BACK_WITHIN = timedelta(minutes=5)  # After that, the autoscaler's own scale-down takes over.
# A node may blink, or a driver publish its devices anew. Only a lack that lasts is acted on.
_LACK_SECONDS = 10
_REASONS_SHOWN = 5
_KUEUE_DIFFERS = (
    "; but Kueue reads no claims, and may assign pods to nodes that lack the devices: see `taintwise place`"
)


@dataclass
class Round:
    """What the requests of one round share."""

    sizes: dict[str, int]  # by group, the target that the plans rest on
    surplus_finder: Callable[[], SurplusFinder]
    # An order that later plans count on was not placed, so they neither buy nor fail.
    is_outdated: bool = False


class Answers:
    def __init__(
        self,
        registry: NodeGroupRegistry,
        request_store: RequestStore,
        purchaser: Purchaser,
        remover: Remover,
        status: StatusWriter,
        check_leading: Callable[[], None],
    ) -> None:
        self.lacking_since: dict[str, float] = {}  # by uid
        self._registry, self._request_store, self._purchaser, self._remover = (
            registry,
            request_store,
            purchaser,
            remover,
        )
        self._status, self._check_leading, self._clock = status, check_leading, registry.clock

    async def answer(self, plan: RequestPlan, entry: RequestState, round_: Round) -> None:
        """Raises ClusterError."""
        request, was_outdated = plan.request, round_.is_outdated
        round_.is_outdated |= plan.supply is Supply.TO_ORDER
        if plan.supply in (Supply.REFUSED, Supply.TO_ORDER):
            self.lacking_since.setdefault(identity(request), monotonic())
        else:
            self.lacking_since.pop(identity(request), None)
        if plan.supply is not Supply.READY:
            entry.give_back_until = None
        if entry.failure:
            await self._fail(plan, entry, *entry.failure)
        elif plan.supply is Supply.CONSUMED:
            await self._status.consume(request)
        elif plan.supply is Supply.INVALID:
            await self._fail(plan, entry, "InvalidRequest", _why(plan))
        elif stage_of(request) is Stage.BOOKED:
            await self._keep_booking(plan, entry)
        elif not find_condition(request.status.conditions, ACCEPTED):
            # First, so that nothing is bought for a request that we cannot answer.
            await self._status.accept(request, self._parameters(request).ignored)
        elif plan.supply is Supply.READY:
            await self._provision(plan, entry, round_)
        else:
            await self._pursue(plan, entry, round_, may_act=not was_outdated)

    async def _pursue(self, plan: RequestPlan, entry: RequestState, round_: Round, *, may_act: bool) -> None:
        """For an open request that lacks nodes."""
        request = plan.request
        if self._clock() >= entry.since + (timeout := self._parameters(request).timeout).span:
            why = _why(plan) or f"it still waits for nodes of {_awaited_groups(plan)}"
            await self._fail(plan, entry, "TimedOut", f"it got no room within {timeout.text}: {why}")
        elif plan.supply is Supply.AWAITED:
            await self._await_nodes(plan, entry)
        elif may_act and (not entry.purchases or self._lacks_for_good(request) or entry.is_ordering):
            if plan.supply is Supply.REFUSED:
                await self._refuse(plan, entry)
            else:
                await self._order(plan, entry, round_)

    def _parameters(self, request: ProvisioningRequest) -> Parameters:
        return parameters_of(request, self._registry.config.provisioning)

    def _lacks_for_good(self, request: ProvisioningRequest) -> bool:
        return monotonic() - self.lacking_since[identity(request)] >= _LACK_SECONDS

    async def _refuse(self, plan: RequestPlan, entry: RequestState) -> None:
        if entry.purchases:
            await self._fail(plan, entry, NOT_FOUND, f"part of it cannot be had: {_why(plan)}")
        else:
            entry.size, entry.booking = 0, ()
            await self._status.wait(plan.request, NOT_FOUND, _why(plan))

    async def _order(self, plan: RequestPlan, entry: RequestState, round_: Round) -> None:
        orders, request = dict(plan.placement.orders), plan.request
        for group_id in orders:
            group = self._registry.groups.get(group_id)
            if group and group.options.zero_or_max_node_scaling:
                orders[group_id] = max(orders[group_id], group.max_size - round_.sizes[group_id])
        if not entry.purchases:
            entry.most = sum(orders.values()) + plan.size
        elif entry.bought + sum(orders.values()) > entry.most:
            why = f"{entry.bought} machines were bought for it, and too few of them can run its pods"
            await self._fail(plan, entry, "NodesUnusable", why)
            return

        def confirm() -> None:
            self._check_leading()
            now = self._registry.store.of(ProvisioningRequest).get(request.key)
            if now is None or identity(now) != identity(request) or stage_of(now) is not Stage.OPEN:
                raise Refused(Grounds.FAILED_PRECONDITION, f"ProvisioningRequest {request.key} has ended")

        is_first, entry.size, entry.booking = not entry.purchases, plan.size, plan.booking
        entry.is_ordering = True
        is_whole = await self._purchaser.order(entry, orders, round_.sizes, confirm)
        if is_first and entry.purchases:
            entry.since = self._clock()
        if is_whole:
            entry.is_ordering = round_.is_outdated = False
            del self.lacking_since[identity(request)]
            await self._await_nodes(plan, entry)

    async def _await_nodes(self, plan: RequestPlan, entry: RequestState) -> None:
        entry.size, entry.booking, entry.is_ordering = plan.size, plan.booking, False
        coming = plan.size - len(plan.nodes)
        message = f"{coming} of its {plan.size} nodes are on their way, in {_awaited_groups(plan)}"
        await self._status.wait(plan.request, ORDERED, message)

    async def _provision(self, plan: RequestPlan, entry: RequestState, round_: Round) -> None:
        entry.size, entry.booking, entry.is_ordering = plan.size, plan.booking, False
        if not self._are_kept(plan.nodes):
            return
        # Kueue would assign pods to a new node whose GPU is dead, so what is not needed is cordoned first.
        entry.give_back_until = self._clock() + GIVE_BACK_WITHIN
        await self._request_store.save()
        surplus = round_.surplus_finder().surplus_of(entry)
        if any(not node.spec.unschedulable for each in surplus for node in each.with_node):
            await self._remover.cordon(entry, surplus)
            return
        booked_for = self._parameters(plan.request).booking_time.text
        message = f"its pods fit {some(plan.nodes)}, which stay for up to {booked_for}"
        message += _KUEUE_DIFFERS if plan.placement.kueue_differs else ""
        await self._status.provision(plan.request, message, plan.nodes, plan.details)

    def _are_kept(self, names: Sequence[str]) -> bool:
        """As the Nodes are now, not as in the plan. The autoscaler removes only those of groups."""
        nodes = [self._registry.store.of(Node).get(name) for name in names]
        return all(
            node is not None
            and not node.is_being_deleted
            and (
                node.metadata.annotations.get(SCALE_DOWN_DISABLED) == "true"
                or not self._registry.assessment(node.name)
            )
            for node in nodes
        )

    async def _keep_booking(self, plan: RequestPlan, entry: RequestState) -> None:
        request, time = plan.request, self._parameters(plan.request).booking_time
        provisioned = find_condition(request.status.conditions, PROVISIONED)
        since = min((provisioned and provisioned.last_transition_time) or entry.since, self._clock())
        if self._clock() >= since + time.span:
            await self._status.expire(
                request, "PodsDidNotCome", f"not all its pods were bound within {time.text}"
            )
        elif plan.supply is Supply.READY:
            if entry.booking != plan.booking:
                entry.give_back_until = None  # Kueue may have assigned pods to the nodes that it leaves.
            entry.size, entry.booking = len(plan.nodes), plan.booking
        elif self._lacks_for_good(request):
            why = _why(plan) or "the nodes that exist no longer hold its pods"
            await self._status.expire(request, "CapacityIsLost", why)

    async def _fail(self, plan: RequestPlan, entry: RequestState, reason: str, message: str) -> None:
        if plan.runs or stage_of(plan.request) is Stage.BOOKED:
            # Kueue would evict it for `Failed`. What was bought stays, for the pods that have yet to start.
            entry.purchases, entry.failure = [], None
            await self._status.expire(plan.request, reason, message)
            return
        entry.failure = reason, message
        await self._request_store.save()
        await self._status.fail(plan.request, reason, message)


def _why(plan: RequestPlan) -> str:
    return "; ".join(reason.message for reason in plan.placement.refusals[:_REASONS_SHOWN])


def _awaited_groups(plan: RequestPlan) -> str:
    return some(sorted({f"group {group_id}" for _, group_id in plan.placement.on_new_nodes}))
