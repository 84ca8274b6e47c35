"""Places the autoscaler's orders, raised to what the engine plans where `orderAhead` applies."""

import asyncio
import logging
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from taintwise_server.backends.backend import Backend, PassedOn
from taintwise_server.common.clock import monotonic
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.common.tasks import Tasks
from taintwise_server.groups.registry import EngineWorker, NodeGroupRegistry, gpu_label_of
from taintwise_server.groups.resize.scaler import Scaler
from taintwise_simulator.scale_up.limits import headroom_for_autoscaler, headroom_for_us, most_in_one_order
from taintwise_simulator.scale_up.order_ahead import may_order_ahead, nodes_needed

# How long the autoscaler's order waits for the plan, and how long the rest may still follow it.
_GRACE_SECONDS, _FOLLOW_UP_SECONDS = 0.5, 30
# It orders right after it has asked the expander.
_OPTIONS_LAST_SECONDS = 10
_log = logging.getLogger(__name__)


class OrderAhead:
    def __init__(
        self,
        registry: NodeGroupRegistry,
        scaler: Scaler,
        backend: Backend,
        worker: EngineWorker,
        tasks: Tasks,
    ) -> None:
        self._registry, self._scaler, self._backend = registry, scaler, backend
        self._worker, self._tasks = worker, tasks
        self._options: Mapping[str, int] = {}
        self._options_until = 0.0
        self._ordering: set[str] = set()
        self._follow_ups: dict[str, asyncio.Event] = {}  # by group, set once the order is through
        self._raising: dict[str, int] = {}  # by group, the autoscaler's part of the order under way
        self._under_way_for: Counter[str] = Counter()  # by group, the orders that are with the scaler
        self._begun = 0  # orders, since the start

    def note_options(self, node_counts: Mapping[str, int]) -> None:
        """By group, the nodes that the autoscaler has just told the expander that it wants."""
        self._options, self._options_until = node_counts, monotonic() + _OPTIONS_LAST_SECONDS

    def headroom(self, group_id: str) -> tuple[int, str] | None:
        """For the scaler, which asks under the group's lock."""
        own = self._raising.get(group_id)
        if own is None and not self._registry.config.limits.each():
            return None
        cluster = self._registry.cluster()
        gpu_label = gpu_label_of(self._registry, self._backend)
        found = headroom_for_autoscaler(cluster, group_id, gpu_label)
        if own is not None and (found is None or own <= found.nodes):
            found = headroom_for_us(cluster, group_id, gpu_label)
            found = found._replace(nodes=max(found.nodes, own))
        return found and (found.nodes, found.limit.name)

    async def increase(self, group_id: str, delta: int, request: bytes = b"") -> None:
        """Raises Refused only where the scaler would refuse `delta` itself."""
        if follow_up := self._follow_ups.get(group_id):
            await follow_up.wait()  # or the scaler would take this for a repetition of it
        # The scaler refuses a repetition too, but has not heard of an order that waits for its plan.
        if group_id in self._ordering:
            raise Refused(Grounds.UNAVAILABLE, f"an earlier order for group {group_id} is still under way")
        if self._under_way_for[group_id] or not self._applies(group_id, delta):
            return await self._order(group_id, delta, request)
        self._ordering.add(group_id)
        try:
            return await self._order_ahead(group_id, delta, request)
        finally:
            self._ordering.discard(group_id)

    async def _order_ahead(self, group_id: str, delta: int, request: bytes) -> None:
        size = self._scaler.group(group_id).target_size
        try:
            needed = await asyncio.wait_for(self._plan(group_id), _GRACE_SECONDS)
        except TimeoutError:
            needed = None
        if needed and needed > delta:
            self._check_not_grown(group_id, size)
            try:
                await self._order(group_id, delta, request, needed)
                return
            except PassedOn as refusal:
                # A cloud's quota may have room for the autoscaler's order, though not for ours.
                _log.warning("group %s: cannot order %d ahead: %s", group_id, needed, refusal)
        self._check_not_grown(group_id, size)
        await self._order(group_id, delta, request)
        if needed is None:
            self._tasks.spawn(self._follow_up(group_id, delta))

    def _check_not_grown(self, group_id: str, size: int) -> None:
        """The autoscaler has not seen those machines, so its order is for the same pods."""
        if (now := self._scaler.group(group_id).target_size) > size:
            raise Refused(Grounds.UNAVAILABLE, f"group {group_id} has grown from {size} to {now} meanwhile")

    def _applies(self, group_id: str, delta: int) -> bool:
        if not self._registry.config.order_ahead or delta <= 0 or group_id not in self._registry.groups:
            return False
        # It has given the rest to similar groups, or has met a limit that we may not know.
        if monotonic() < self._options_until and delta < self._options.get(group_id, 0):
            return False
        return may_order_ahead(self._registry.node_groups()[group_id], self._registry.config)

    async def _plan(self, group_id: str) -> int | None:
        """None if an order was under way meanwhile, which may be for the same pods."""
        ended = self._begun - self._under_way_for.total()
        try:
            needed = await self._worker.ask(partial(nodes_needed, group_id=group_id))
        except Exception:
            _log.exception("group %s: cannot plan the nodes to order ahead", group_id)
            return 0
        return needed if self._begun == ended else None

    async def _follow_up(self, group_id: str, placed: int) -> None:
        try:
            async with asyncio.timeout(_FOLLOW_UP_SECONDS):
                while (needed := await self._plan(group_id)) is None or group_id in self._ordering:
                    await asyncio.sleep(_GRACE_SECONDS)
        except TimeoutError:
            _log.warning(
                "group %s: no plan within %d s, so nothing is ordered ahead", group_id, _FOLLOW_UP_SECONDS
            )
            return
        rest = min(needed, most_in_one_order(self._registry.config) - placed)
        if rest <= 0:
            return
        done = self._follow_ups[group_id] = asyncio.Event()
        try:
            with self._under_way(group_id, own=0):
                await self._scaler.increase(group_id, 1, up_to=rest)
        except Refused as refusal:
            _log.warning("group %s: cannot order %d ahead: %s", group_id, rest, refusal)
        finally:
            del self._follow_ups[group_id]
            done.set()

    async def _order(self, group_id: str, delta: int, request: bytes, up_to: int = 0) -> None:
        with self._under_way(group_id, own=delta if up_to else None):
            await self._scaler.increase(group_id, delta, request, up_to=up_to)

    @contextmanager
    def _under_way(self, group_id: str, *, own: int | None) -> Iterator[None]:
        """`own` is None for an order that is all the autoscaler's."""
        self._begun += 1
        self._under_way_for[group_id] += 1
        if own is not None:
            self._raising[group_id] = own
        try:
            yield
        finally:
            self._under_way_for[group_id] -= 1
            if own is not None:
                del self._raising[group_id]
