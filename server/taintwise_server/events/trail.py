"""The trail of decisions. Each goes to the log, to Kubernetes Events and to a bounded history."""

import logging
import secrets
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import datetime, timedelta

from msgspec.structs import replace

from taintwise_server.common.clock import Clock
from taintwise_server.events.recorder import Events
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.reports.history import Action, Decision

# The type and the reason of each action's Event.
EVENTS = {
    Action.SCALE_UP: ("Normal", "NodesOrdered"),
    Action.WITHDRAW: ("Normal", "OrderWithdrawn"),
    Action.DELETE: ("Normal", "MachineDeleted"),
    Action.VETO: ("Normal", "ScaleUpVetoed"),
    Action.REFUSE: ("Warning", "ChangeRefused"),
    Action.PAUSE: ("Warning", "SpendingBrakeEngaged"),
    Action.OUT_OF_STOCK: ("Warning", "OutOfStock"),
    Action.PROVISION: ("Normal", "RequestAdvanced"),
    Action.PROVISION_REFUSED: ("Warning", "RequestRefused"),
    Action.LEARN: ("Normal", "TemplateLearned"),
    Action.REPAIR: ("Normal", "NodeRepair"),
    Action.DEVICE_TAINTED: ("Warning", "DeviceTainted"),
    Action.DEVICE_UNTAINTED: ("Normal", "DeviceUntainted"),
}
_RESIZES = (Action.SCALE_UP, Action.WITHDRAW, Action.DELETE)
# Of resizes, and as many of the rest, so that no storm of vetoes pushes out a purchase.
MOST_DECISIONS = 500
MOST_NODES, MOST_PODS, _MOST_REASONS, _LONGEST_TEXT = 1000, 100, 8, 600
# A repeat joins its decision unless this much time has passed since the last.
_FOLDED_WITHIN = timedelta(minutes=10)
_NEWS_SECONDS, _REPEAT_SECONDS = 1, 60
_log = logging.getLogger(__name__)


class Trail:
    def __init__(self, events: Events, is_leader: Callable[[], bool], clock: Clock) -> None:
        self.save_within: Callable[[float], None] = lambda _: None  # seconds
        self._events, self._is_leader, self._clock = events, is_leader, clock
        self._decisions: dict[str, Decision] = {}
        self._foldable: dict[Hashable, str] = {}

    @property
    def decisions(self) -> list[Decision]:
        return sorted(self._decisions.values(), key=lambda decision: decision.time)

    def record(
        self,
        action: Action,
        group_id: str,
        summary: str,
        reasons: Sequence[str] = (),
        *,
        nodes: Sequence[str] = (),
        pods: Sequence[str] = (),
        size_change: int = 0,
        hourly_price: float | None = None,
        fold_by: Hashable = None,
        subject: Manifest | None = None,
    ) -> str:
        """Returns its id. Decisions of one action and group with equal `fold_by` become one.

        `subject` is the object that gets the Event in place of the group.
        """
        now = self._clock()
        decision = Decision(
            secrets.token_hex(6),
            now,
            now,
            action,
            group_id,
            summary[:_LONGEST_TEXT],
            _shortened(reasons),
            size_change=size_change,
            hourly_cost=None if hourly_price is None else round(hourly_price * size_change, 9),
        )
        key = (action, group_id, fold_by)
        first = self._decisions.get(self._foldable.get(key, ""))
        if first and now - first.last_time < _FOLDED_WITHIN:
            self._decisions[first.id] = replace(first, last_time=now, count=first.count + 1)
            self.save_within(_REPEAT_SECONDS)
            self._extend(first.id, nodes, pods, decision.message)
            return first.id
        level = logging.WARNING if EVENTS[action][0] == "Warning" else logging.INFO
        _log.log(level, "%s", decision.message, extra={"subjects": {"action": action, "group": group_id}})
        # A standby sees the same stock-outs and failures, and the leader has recorded them.
        if action in _RESIZES or self._is_leader():
            self._decisions[decision.id] = decision
            if fold_by is not None:
                self._foldable[key] = decision.id
            if subject:
                self._events.post(subject, *EVENTS[action], decision.message)
            elif action in _RESIZES or not (nodes or pods):
                self._events.post_on_group(group_id, *EVENTS[action], decision.message)
            self._extend(decision.id, nodes, pods, decision.message)
            self._trim()
            self.save_within(0 if action in _RESIZES else _NEWS_SECONDS)
        return decision.id

    def amend(
        self, id_: str, *, nodes: Sequence[str] = (), pods: Sequence[str] = (), reasons: Sequence[str] = ()
    ) -> None:
        """For what is known only later, such as the names of the nodes that an order has brought."""
        if decision := self._decisions.get(id_):
            decision = self._decisions[id_] = replace(
                decision, reasons=_shortened([*decision.reasons, *reasons])
            )
            self._extend(id_, nodes, pods, decision.message)
            self.save_within(_NEWS_SECONDS)

    def merge(self, stored: Iterable[Decision]) -> None:
        """Of two copies of a decision, the one that knows more stays."""
        for theirs in stored:
            ours = self._decisions.get(theirs.id, theirs)
            self._decisions[theirs.id] = max(ours, theirs, key=_completeness)
        self._trim()

    def end_folding(self, action: Action, group_id: str, fold_by: Hashable) -> None:
        self._foldable.pop((action, group_id, fold_by), None)

    def _extend(self, id_: str, nodes: Sequence[str], pods: Sequence[str], message: str) -> None:
        """Each node and pod hears of a decision once."""
        decision = self._decisions[id_]
        new_nodes = _new(nodes, decision.nodes)
        new_pods = _new(pods, decision.pods)
        action = Action(decision.action)
        if action not in (Action.DEVICE_TAINTED, Action.DEVICE_UNTAINTED):
            # These are repeated in every loop, so one that the record has no room for would hear each time.
            new_nodes = new_nodes[: MOST_NODES - len(decision.nodes)]
            new_pods = new_pods[: MOST_PODS - len(decision.pods)]
        for name in new_nodes:
            self._events.post_on_node(name, *EVENTS[action], message)
        for key in new_pods:
            self._events.post_on_pod(key, *EVENTS[action], message)
        if new_nodes or new_pods:
            nodes, pods = (*decision.nodes, *new_nodes)[:MOST_NODES], (*decision.pods, *new_pods)[:MOST_PODS]
            self._decisions[id_] = replace(decision, nodes=nodes, pods=pods)
            self.save_within(_NEWS_SECONDS)

    def _trim(self) -> None:
        for is_resize in (True, False):
            alike = [d for d in self._decisions.values() if (d.action in _RESIZES) == is_resize]
            if len(alike) > MOST_DECISIONS:
                for old in sorted(alike, key=lambda decision: decision.last_time)[:-MOST_DECISIONS]:
                    del self._decisions[old.id]
                self._foldable = {key: id_ for key, id_ in self._foldable.items() if id_ in self._decisions}


def _new(names: Sequence[str], known: Sequence[str]) -> list[str]:
    listed = set(known)
    return [name for name in dict.fromkeys(names) if name not in listed]


def _shortened(reasons: Sequence[str]) -> tuple[str, ...]:
    return tuple(reason[:_LONGEST_TEXT] for reason in reasons[:_MOST_REASONS])


def _completeness(decision: Decision) -> tuple[datetime, int]:
    return decision.last_time, len(decision.nodes) + len(decision.pods) + len(decision.reasons)
