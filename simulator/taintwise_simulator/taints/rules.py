"""Applies DeviceTaintRules to slices, as the scheduler does."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from copy import copy
from typing import NamedTuple, TypeAlias

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.failure import CelFailure
from taintwise_simulator.cel.selector import Selector, all_match, selectors_of
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import Device, ResourceSlice
from taintwise_simulator.objects.snapshot import Version
from taintwise_simulator.objects.taint import Taint

# Up to this release the scheduler takes a rule without a selector to select every device.
_LAST_VERSION_SELECTING_ALL = (1, 37, 0)

TaintsByDevice: TypeAlias = tuple[tuple[Taint, ...], ...]


class RuleWarning(NamedTuple):
    rule: str
    message: str


class SourcedTaint(NamedTuple):
    """A taint, and where it comes from."""

    taint: Taint
    source: str = ""  # a rule, or the DaemonSet that holds a template's device; "" for the driver
    certain: bool = True  # False for a rule whose selector we cannot evaluate
    on_every_node: bool = False  # its rule names no pool, so it says nothing about this node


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
        self._budget = CostBudget()
        self._by_pool: dict[str | None, list[DeviceTaintRule]] = defaultdict(list)
        # By rule name, for the rules of 1.33 and 1.34 that have CEL. None if the rule's class is missing.
        self._expressions: dict[str, tuple[Selector, ...] | None] = {}
        for rule in sorted(rules, key=lambda rule: rule.name):
            self._by_pool[rule.pool].append(rule)
            if (expressions := self._expressions_of(rule)) != ():
                self._expressions[rule.name] = expressions
        self._wide = _by_device(self._by_pool.get(None, []))
        self._wide_reads_devices = any(rule.name in self._expressions for rule in self._by_pool.get(None, ()))
        self._added: dict[tuple[object, ...], TaintsByDevice] = {}
        self._wide_taints: dict[tuple[str, str | None], tuple[SourcedTaint, ...]] = {}
        self._fingerprints: dict[str | None, bytes] = {}

    def with_new_budget(self) -> "RuleSet":
        """The same rules for another computation, which may run in another thread."""
        rules = copy(self)
        rules._budget = CostBudget()
        return rules

    def fingerprint(self, pools: Iterable[str]) -> tuple[bytes, ...] | None:
        """Equal for rule sets that taint these pools alike. None if a rule with CEL may reach one."""
        parts = [self._fingerprint_of(pool) for pool in (None, *pools) if pool in self._by_pool]
        return tuple(parts) if all(parts) else None

    def _fingerprint_of(self, pool: str | None) -> bytes:
        if pool not in self._fingerprints:
            rules = self._by_pool[pool]
            written = self.absent_selector_selects_all, [(rule.name, rule.spec) for rule in rules]
            has_cel = any(rule.name in self._expressions for rule in rules)
            self._fingerprints[pool] = b"" if has_cel else to_json(written)
        return self._fingerprints[pool]

    def taints_on(
        self, driver: str, pool: str | None, device: Device, *, with_undecided: bool = False
    ) -> tuple[SourcedTaint, ...]:
        """The device's own taints, then those of rules. A future node has no pool that a rule could name."""
        taints = self._from_wide_rules(driver, device)
        if pool is not None and pool in self._by_pool:
            taints += self._from_rules(self._by_pool[pool], driver, device)
        if self._expressions and not with_undecided:
            taints = tuple([each for each in taints if each.certain])
        return (*map(SourcedTaint, device.taints), *taints) if device.taints else taints

    def added_to(self, slice_: ResourceSlice) -> TaintsByDevice:
        """The taints that rules add. Most slices get the same, so those are computed once."""
        spec = slice_.spec
        if self._wide_reads_devices or spec.pool.name in self._by_pool:
            return self._added_to(slice_)
        named = spec.devices if len(self._wide) > 1 else ()  # Seldom does a rule name a device but no pool.
        key = (spec.driver, len(spec.devices), *[d.name if d.name in self._wide else None for d in named])
        if (added := self._added.get(key)) is None:
            added = self._added[key] = self._added_to(slice_)
        return added

    def _added_to(self, slice_: ResourceSlice) -> TaintsByDevice:
        driver, pool = slice_.spec.driver, slice_.spec.pool.name
        return tuple(
            tuple(each.taint for each in self.taints_on(driver, pool, device) if each.source)
            for device in slice_.spec.devices
        )

    def _from_wide_rules(self, driver: str, device: Device) -> tuple[SourcedTaint, ...]:
        """Most devices get the same taints, so those are computed once."""
        name = device.name if device.name in self._wide else None
        taints = self._wide_taints.get((driver, name))
        if taints is None:
            taints = self._from_rules(self._wide[name], driver, device)
            if not self._wide_reads_devices:
                self._wide_taints[driver, name] = taints
        return taints

    def _from_rules(
        self, rules: Iterable[DeviceTaintRule], driver: str, device: Device
    ) -> tuple[SourcedTaint, ...]:
        return tuple(
            SourcedTaint(rule.spec.taint, rule.name, selects is True, rule.pool is None)
            for rule in rules
            if (selects := self._selects(rule, driver, device)) is True
            or (isinstance(selects, CelFailure) and not selects.certain)
        )

    @property
    def warnings(self) -> list[RuleWarning]:
        return [
            RuleWarning(rule.name, f"DeviceTaintRule {rule.name} {problem}")
            for rules in self._by_pool.values()
            for rule in rules
            for problem in self._problems(rule)
        ]

    def _problems(self, rule: DeviceTaintRule) -> Iterator[str]:
        selector, expressions = rule.spec.device_selector, self._expressions.get(rule.name, ())
        if selector is None:
            yield "has no deviceSelector: " + (
                "this cluster's scheduler takes it to select every device, and so does taintwise"
                if self.absent_selector_selects_all
                else "it selects nothing, although schedulers up to 1.37.0 take it to select every device"
            )
        elif expressions is None:
            yield f"names DeviceClass {selector.device_class_name}, which does not exist: it selects nothing"
        for expression in expressions or ():
            if error := expression.compile_error:
                yield f"has a selector that taintwise cannot compile, so its taint is not applied: {error}"

    def _expressions_of(self, rule: DeviceTaintRule) -> tuple[Selector, ...] | None:
        selector = rule.spec.device_selector
        if selector is None:
            return ()
        if selector.device_class_name is None:
            return selectors_of(selector.selectors)
        class_ = self._classes.get(selector.device_class_name)
        return selectors_of((*class_.spec.selectors, *selector.selectors)) if class_ else None

    def _selects(self, rule: DeviceTaintRule, driver: str, device: Device) -> bool | CelFailure:
        selector = rule.spec.device_selector
        if selector is None:
            return self.absent_selector_selects_all
        if selector.driver not in (None, driver) or selector.device not in (None, device.name):
            return False
        expressions = self._expressions.get(rule.metadata.name, ())
        return (
            all_match(expressions, driver, device, self._budget) if expressions else expressions is not None
        )


def _by_device(rules: list[DeviceTaintRule]) -> dict[str | None, list[DeviceTaintRule]]:
    """The rules that may select a device of each name that they mention, and under None of any other."""
    names = [rule.spec.device_selector.device if rule.spec.device_selector else None for rule in rules]
    return {
        name: [rule for rule, named in zip(rules, names, strict=True) if named in (None, name)]
        for name in {None, *names}
    }
