"""The rules and settings in force, and who needs to hear when they change."""

import logging
from collections.abc import Callable

from taintwise_server.cache.store import Store
from taintwise_simulator.cluster.cluster import node_policy
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.rules import DeviceTaintRule, NodeReadinessRule
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.template import NodePolicy

_WideInput = NodeReadinessRule | DeviceClass
_log = logging.getLogger(__name__)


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
        if (before.taints, before.per_machine_attributes) != (
            settings.taints,
            settings.per_machine_attributes,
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
