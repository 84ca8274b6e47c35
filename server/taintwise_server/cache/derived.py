"""State derived from the store: what it holds about each node, and the rules and settings in force."""

import logging
from collections.abc import Callable, Collection

from taintwise_server.cache.store import Store
from taintwise_simulator.cluster.cluster import node_policy
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.claims import DeviceClass, ResourceClaim
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.rules import DeviceTaintRule, NodeReadinessRule
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.anonymise import BUILT_IN_PATTERNS, AttributePatterns
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.observation import NodeObservation
from taintwise_simulator.templates.template import NodePolicy

_WideInput = NodeReadinessRule | DeviceClass
_log = logging.getLogger(__name__)


class NodeIndex:
    def __init__(
        self, store: Store, touch: Callable[[str], None], workloads_changed: Callable[[str], None]
    ) -> None:
        """Calls `touch` with a node's name after a change to its slices, or to the pods that are part of it.

        Workload pods come and go far more often, and seldom matter, so they have a callback of their own.
        """
        self._store, self._touch, self._workloads_changed = store, touch, workloads_changed
        self._patterns = BUILT_IN_PATTERNS
        self._pools: dict[str, dict[str, ResourceSlice]] = {}
        self._inventories: dict[str, Inventory] = {}
        store.subscribe(ResourceSlice, self._slice_changed)
        store.subscribe(Pod, self._pod_changed, existing=False)
        store.subscribe(ResourceClaim, self._claim_changed, existing=False)

    def has_workloads(self, node_name: str) -> bool:
        return any(pod.is_workload for pod in self._store.on_node(Pod, node_name))

    def workload_pods_on(self, node_name: str) -> list[Pod]:
        return [pod for pod in self._store.on_node(Pod, node_name) if pod.is_workload]

    def slices_on(self, node_name: str) -> Collection[ResourceSlice]:
        return self._store.on_node(ResourceSlice, node_name)

    def slices_in(self, pool: str) -> Collection[ResourceSlice]:
        return self._pools.get(pool, {}).values()

    def inventory(self, node_name: str) -> Inventory:
        if not self.slices_on(node_name):
            return Inventory((), self._patterns)
        if node_name not in self._inventories:
            self._inventories[node_name] = Inventory(self.slices_on(node_name), self._patterns)
        return self._inventories[node_name]

    def observation(
        self, node: Node, patterns: AttributePatterns, *, was_complete: bool = False, is_stuck: bool = False
    ) -> NodeObservation:
        """It reads the live pods and claims, so it must not be kept."""
        if patterns != self._patterns:
            self._patterns, self._inventories = patterns, {}
        pods, claims = self._store.on_node(Pod, node.name), self._store.of(ResourceClaim)
        return NodeObservation(node, self.inventory(node.name), pods, claims, was_complete, is_stuck)

    def _slice_changed(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        if old:
            del self._pools[old.spec.pool.name][old.key]
            if not self._pools[old.spec.pool.name]:
                del self._pools[old.spec.pool.name]
        if new:
            self._pools.setdefault(new.spec.pool.name, {})[new.key] = new
        for slice_ in (old, new):
            if slice_ and slice_.spec.node_name:
                self._inventories.pop(slice_.spec.node_name, None)
                self._touch(slice_.spec.node_name)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new and _fields_read(old) == _fields_read(new):
            return
        for pod in (old, new):
            if pod and pod.spec.node_name:
                (self._touch if pod.is_mirror or pod.is_daemon else self._workloads_changed)(
                    pod.spec.node_name
                )

    def _claim_changed(self, _: ResourceClaim | None, claim: ResourceClaim | None) -> None:
        for consumer in claim.status.reserved_for if claim else ():
            pod = claim and self._store.of(Pod).get(object_key(claim.namespace, consumer.name))
            if pod and pod.spec.node_name and (pod.is_mirror or (pod.is_daemon and pod.claim_names)):
                self._touch(pod.spec.node_name)


def _fields_read(pod: Pod) -> object:
    """All that is read of a pod here. Most changes, such as to its conditions, leave it as it is."""
    return (
        pod.spec,
        pod.is_finished,
        pod.claim_names,
        pod.metadata.owner_references,
        pod.status.container_statuses,
    )


class LivePolicy:
    def __init__(self, store: Store, settings: Settings) -> None:
        self._store, self.settings = store, settings
        self._current: NodePolicy | None = None
        self._server_version = store.server_version
        self._warned: set[str] = set()
        self._listeners: list[Callable[[str | None], None]] = []
        store.subscribe(DeviceTaintRule, self._rule_changed)
        store.subscribe(NodeReadinessRule, self._wide_input_changed)
        store.subscribe(DeviceClass, self._wide_input_changed)

    def subscribe(self, listener: Callable[[str | None], None]) -> None:
        """The listener gets the name of the one pool that a change can reach, or None for all."""
        self._listeners.append(listener)

    @property
    def current(self) -> NodePolicy:
        if self._current is None:
            rules = RuleSet(
                self._store.of(DeviceTaintRule).values(),
                dict(self._store.of(DeviceClass)),
                self._server_version,
            )
            self._current = node_policy(self.settings, rules, self._store.of(NodeReadinessRule).values())
            self._warn({warning.message for warning in rules.warnings})
        return self._current

    def set_settings(self, settings: Settings) -> None:
        before, self.settings = self.settings, settings
        if (
            before.taints != settings.taints
            or before.per_machine_attributes != settings.per_machine_attributes
        ):
            self._changed(None)

    def follow_server_version(self) -> None:
        """An upgrade can change what a rule without a selector means."""
        if self._server_version != self._store.server_version:
            self._server_version = self._store.server_version
            self._changed(None)

    def _rule_changed(self, old: DeviceTaintRule | None, new: DeviceTaintRule | None) -> None:
        if not (old and new and old.spec == new.spec):
            for pool in {rule.pool for rule in (old, new) if rule}:
                self._changed(pool)

    def _wide_input_changed(self, old: _WideInput | None, new: _WideInput | None) -> None:
        if not (old and new and old.spec == new.spec):
            self._changed(None)

    def _changed(self, pool: str | None) -> None:
        self._current = None
        for listener in self._listeners:
            listener(pool)

    def _warn(self, messages: set[str]) -> None:
        for message in sorted(messages - self._warned):
            _log.warning("%s", message)
        self._warned = messages
