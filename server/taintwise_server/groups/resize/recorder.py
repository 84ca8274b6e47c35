"""Puts each change of size, and each refusal of one, on the trail with its reasons."""

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial

from taintwise_server.backends.backend import BackendGroup, Instance, OutcomeUnknown, PassedOn
from taintwise_server.common.clock import monotonic
from taintwise_server.common.errors import Refused
from taintwise_server.common.tasks import Tasks
from taintwise_server.events.trail import Trail
from taintwise_server.groups.registry import EngineWorker, NodeGroupRegistry
from taintwise_server.groups.resize.operations import Operation, Order
from taintwise_server.groups.resize.stock_outs import StockOuts
from taintwise_simulator.objects.node import TO_BE_DELETED_TAINT
from taintwise_simulator.reports.history import Action
from taintwise_simulator.scale_up.order_reasons import explain_order

# The autoscaler orders right after it has asked the expander.
_OFFERS_LAST_SECONDS = 30


class ResizeRecorder:
    def __init__(
        self,
        trail: Trail,
        registry: NodeGroupRegistry,
        stock_outs: StockOuts,
        worker: EngineWorker,
        tasks: Tasks,
    ) -> None:
        self._trail, self._registry, self._stock_outs = trail, registry, stock_outs
        self._worker, self._tasks = worker, tasks
        self._offers: Mapping[str, Sequence[str]] = {}
        self._offers_until = 0.0
        self._explained: dict[str, str] = {}  # by group, its latest order

    def note_offers(self, pods: Mapping[str, Sequence[str]]) -> None:
        """By group, the pods of the options that the expander has just seen."""
        self._offers, self._offers_until = pods, monotonic() + _OFFERS_LAST_SECONDS

    @contextmanager
    def refusals(self, group_id: str, change: str, nodes: Sequence[str] = ()) -> Iterator[None]:
        try:
            yield
        except OutcomeUnknown:
            raise
        except Refused as refusal:
            # Times and counts differ from one loop to the next.
            cause = (re.sub(r"\d+", "", f"{change} {refusal}"), *nodes)
            pods = self._offered(group_id) if change.startswith("order") else ()
            summary = f"group {group_id}: refused to {change}"
            self._trail.record(
                Action.REFUSE, group_id, summary, [str(refusal)], nodes=nodes, pods=pods, fold_by=cause
            )
            if (
                isinstance(refusal, PassedOn)
                and refusal.status == "RESOURCE_EXHAUSTED"
                and change.startswith("order")
            ):
                self._stock_outs.note_failure(group_id, str(refusal))
            raise

    @contextmanager
    def change(
        self, group: BackendGroup, operation: Operation, reason: str = "", *, dry_run: bool = False
    ) -> Iterator[None]:
        """Records the write that the block makes, unless it is refused. A `reason` is used as given."""
        self._stock_outs.review(group)  # before a deletion takes the failed order away
        # While the Nodes still exist.
        reasons = [reason] if reason else list(dict.fromkeys(self._reasons(operation)))
        try:
            yield
        except OutcomeUnknown as doubt:
            self._record(group, operation, [str(doubt), *reasons], dry_run, bool(reason))
            raise
        self._record(group, operation, reasons, dry_run, bool(reason))

    def _record(
        self, group: BackendGroup, operation: Operation, reasons: list[str], dry_run: bool, is_explained: bool
    ) -> None:
        names = [instance.node_name or instance.id for instance in operation.instances]
        what, size = ", ".join(names) or abs(operation.delta), group.target_size + operation.delta
        done = f"{operation.verbs[1]} {what}, for a target of {size}"
        summary = f"group {group.id}: " + (f"dry run, would {operation.verbs[0]} {what}" if dry_run else done)
        id_ = self._trail.record(
            Action.SCALE_UP if operation.delta > 0 else Action.DELETE if names else Action.WITHDRAW,
            group.id,
            summary,
            reasons,
            nodes=names,
            size_change=operation.delta,
            hourly_price=group.hourly_price,
            fold_by=summary if dry_run else None,
        )
        if isinstance(operation, Order) and not is_explained and self._explained.get(group.id) != id_:
            self._explained[group.id] = id_
            is_as_asked = operation.delta == operation.asked
            self._tasks.spawn(self._explain(id_, group.id, self._offered(group.id) if is_as_asked else ()))

    async def _explain(self, id_: str, group_id: str, offered: Sequence[str]) -> None:
        pods, reasons = await self._worker.ask(partial(explain_order, group_id=group_id, offered=offered))
        self._trail.amend(id_, pods=pods, reasons=reasons)

    def _offered(self, group_id: str) -> Sequence[str]:
        return self._offers.get(group_id, ()) if monotonic() < self._offers_until else ()

    def _reasons(self, operation: Operation) -> Iterator[str]:
        if isinstance(operation, Order):
            if operation.delta > operation.asked:
                yield f"{operation.delta - operation.asked} of them are ordered ahead"
        elif operation.instances:
            yield from map(self._why_deleted, operation.instances)
        else:
            yield "the autoscaler gave up on orders that brought no machine"

    def _why_deleted(self, instance: Instance) -> str:
        node = self._registry.node_of(instance)
        if node is None:
            return f"its launch failed: {instance.error.message}" if instance.error else "it never got a Node"
        if not node.is_ready:
            return "it was not ready, and ran no workload pod"
        if any(taint.key == TO_BE_DELETED_TAINT for taint in node.spec.taints):
            return "the autoscaler found it unneeded, and drained it"
        return "the autoscaler asked for it, and it ran no workload pod"
