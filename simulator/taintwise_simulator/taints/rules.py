"""Applies DeviceTaintRules to slices, as the scheduler does."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import Device, ResourceSlice
from taintwise_simulator.objects.snapshot import Version

# Up to this release the scheduler takes a rule without a selector to select every device.
_LAST_VERSION_SELECTING_ALL = (1, 37, 0)


class RuleWarning(NamedTuple):
    rule: str
    message: str


class RuleSet:
    def __init__(
        self,
        rules: Iterable[DeviceTaintRule],
        classes: Mapping[str, DeviceClass],
        server_version: Version | None,
    ) -> None:
        self.absent_selector_selects_all = (
            server_version is not None and server_version <= _LAST_VERSION_SELECTING_ALL
        )
        self._classes = classes
        self._by_pool: dict[str | None, list[DeviceTaintRule]] = defaultdict(list)
        for rule in sorted(rules, key=lambda rule: rule.name):
            self._by_pool[rule.pool].append(rule)

    def matching(self, driver: str, pool: str | None, device: Device) -> list[DeviceTaintRule]:
        """The rules that taint a device. A future node has no pool that a rule could name."""
        everywhere = self.naming(driver, None, device)
        return everywhere if pool is None else everywhere + self.naming(driver, pool, device)

    def naming(self, driver: str, pool: str | None, device: Device) -> list[DeviceTaintRule]:
        """Of the rules that taint a device, those that name this pool, or with None those that name none."""
        return [rule for rule in self._by_pool.get(pool, ()) if self._selects(rule, driver, device)]

    def patch(self, slice_: ResourceSlice) -> ResourceSlice:
        """The slice as the scheduler sees it: the very same object if no rule reaches it."""
        spec = slice_.spec
        if None not in self._by_pool and spec.pool.name not in self._by_pool:
            return slice_
        added = [self.matching(spec.driver, spec.pool.name, device) for device in spec.devices]
        if not any(added):
            return slice_
        devices = tuple(
            replace(device, taints=(*device.taints, *(rule.spec.taint for rule in rules)))
            for device, rules in zip(spec.devices, added, strict=True)
        )
        return replace(slice_, spec=replace(spec, devices=devices))

    @property
    def warnings(self) -> list[RuleWarning]:
        effect = (
            "this cluster's scheduler takes it to select every device, and so does taintwise"
            if self.absent_selector_selects_all
            else "it selects nothing, although schedulers up to 1.37.0 take it to select every device"
        )
        return [
            RuleWarning(rule.name, f"DeviceTaintRule {rule.name} has no deviceSelector: {effect}")
            for rule in self._by_pool.get(None, ())
            if rule.spec.device_selector is None
        ]

    def _selects(self, rule: DeviceTaintRule, driver: str, device: Device) -> bool:
        selector = rule.spec.device_selector
        if selector is None:
            return self.absent_selector_selects_all
        return selector.driver in (None, driver) and selector.device in (None, device.name)
