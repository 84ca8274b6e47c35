"""Puts each blocking device taint that comes or goes on the trail, for its Node and the pods on it."""

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from taintwise_server.common.clock import share_loop
from taintwise_server.events.trail import MOST_NODES, Trail
from taintwise_server.groups.registry import NodeGroupRegistry
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import DeviceId, ResourceSlice
from taintwise_simulator.reports.device_health import pods_by_device
from taintwise_simulator.reports.history import Action
from taintwise_simulator.reports.wording import some
from taintwise_simulator.taints.classifier import TaintClass

# A rule that reaches every node must get to the view first.
_REST_SECONDS = 0.01


class _Cause(NamedTuple):
    taint: str
    rule: str
    on_every_node: bool

    def __str__(self) -> str:
        return f"{self.taint} from {f'DeviceTaintRule {self.rule}' if self.rule else 'the driver'}"


_Tainted: TypeAlias = dict[_Cause, set[DeviceId]]


class DeviceTaintWatcher:
    def __init__(self, registry: NodeGroupRegistry, trail: Trail) -> None:
        self._registry, self._trail = registry, trail
        self._known: dict[str, _Tainted] = {}  # by node
        self._dirty: set[str] = set()
        registry.store.subscribe(ResourceSlice, self._slice_changed)
        registry.store.subscribe(Node, self._node_changed)
        registry.policy.subscribe(self._rules_changed)

    def reset(self) -> None:
        """For a replica that starts to lead. From here on the trail says what has been told."""
        self._known.clear()
        self._rules_changed(None)

    async def review(self) -> None:
        while self._dirty:
            self._review_node(self._dirty.pop())
            await share_loop(rest=_REST_SECONDS)

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        self._dirty.update(s.spec.node_name for s in (old, new) if s and s.spec.node_name)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if new is None and old:
            self._known.pop(old.name, None)
            self._dirty.discard(old.name)
        elif old is None and new:
            self._dirty.add(new.name)

    def _rules_changed(self, pool: str | None) -> None:
        if pool is None:
            self._dirty.update(self._registry.store.of(Node))
            return
        for slice_ in self._registry.index.slices_in(pool):
            self._slice_changed(None, slice_)

    def _review_node(self, name: str) -> None:
        node = self._registry.store.of(Node).get(name)
        published, tainted = self._look_at(name)
        if node is None or not published:
            return
        known = self._known.get(name)
        if known is None:
            known = {c: ids for c, ids in tainted.items() if c.on_every_node or self._was_told(name, c)}
        for cause in sorted(known.keys() | tainted.keys()):
            before, now = known.get(cause, set()), tainted.get(cause, set())
            self._record(Action.DEVICE_TAINTED, node, cause, now - before)
            self._record(Action.DEVICE_UNTAINTED, node, cause, (before - now) & published)
            # A driver that restarts withdraws its slices, which cures nothing.
            tainted[cause] = now | (before - published)
        self._known[name] = {cause: ids for cause, ids in tainted.items() if ids}

    def _look_at(self, name: str) -> tuple[set[DeviceId], _Tainted]:
        policy, published = self._registry.policy.current, set()
        tainted: _Tainted = defaultdict(set)
        for spec in (slice_.spec for slice_ in self._registry.index.inventory(name).slices):
            for device in spec.devices:
                published.add(id_ := DeviceId(spec.driver, spec.pool.name, device.name))
                for each in policy.rules.taints_on(spec.driver, spec.pool.name, device):
                    if (
                        each.taint.blocks
                        and policy.classifier.classify(each.taint.key) is not TaintClass.STARTUP
                    ):
                        tainted[_Cause(str(each.taint), each.source, each.on_every_node)].add(id_)
        return published, tainted

    def _was_told(self, name: str, cause: _Cause) -> bool:
        def actions() -> Iterator[str]:
            for decision in reversed(self._trail.decisions):
                is_ours = name in decision.nodes or len(decision.nodes) >= MOST_NODES
                if is_ours and decision.summary.endswith(str(cause)):
                    yield decision.action

        return next(actions(), None) == Action.DEVICE_TAINTED

    def _record(self, action: Action, node: Node, cause: _Cause, devices: set[DeviceId]) -> None:
        if not devices:
            return
        registry, has_come = self._registry, action is Action.DEVICE_TAINTED
        group_id = registry.membership.group_of(node.spec.provider_id, node.name, node.labels) or ""
        holders = pods_by_device(registry.store.on_node(Pod, node.name), registry.store.of(ResourceClaim))
        pods = sorted({pod.key for id_ in devices for pod in holders.get(id_, ())})
        names = some(sorted(id_.device for id_ in devices), 8)
        self._trail.end_folding(
            Action.DEVICE_UNTAINTED if has_come else Action.DEVICE_TAINTED, group_id, cause
        )
        self._trail.record(
            action,
            group_id,
            f"devices {'got' if has_come else 'lost'} the taint {cause}",
            [f"{names} on node {node.name}" + (f", in use by {some(pods)}" if pods else "")],
            nodes=[node.name],
            pods=pods,
            fold_by=cause if cause.rule else None,  # one rule may reach every node
        )
