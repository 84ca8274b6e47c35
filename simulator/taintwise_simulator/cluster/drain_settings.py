"""The `drain` section of the configuration."""

import re
from collections.abc import Iterator
from enum import StrEnum

from taintwise_simulator.cel.predicate import compile_predicate
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.meta import Setting
from taintwise_simulator.objects.selectors import LabelSelector, Requirement

BUILT_IN_ORDER = (
    *("Mirror", "LongTerminating", "ReplicaCount", "DaemonSet", "SafeToEvict", "Terminal"),
    *("OnCompletion", "Replicated", "System", "NotSafeToEvict", "LocalStorage", "PDB"),
)
POD_VARIABLE = "pod"
_RULE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._/-]{0,62}")
_TAKES_VALUES = {"In": True, "NotIn": True, "Exists": False, "DoesNotExist": False}


class Outcome(StrEnum):
    UNDEFINED = "UNDEFINED"  # no opinion; never part of an answer
    DRAIN_OK = "DRAIN_OK"
    SKIP_DRAIN = "SKIP_DRAIN"
    BLOCK_DRAIN = "BLOCK_DRAIN"
    WAIT_FOR_COMPLETION = "WAIT_FOR_COMPLETION"

    @property
    def holds_node(self) -> bool:
        return self in (Outcome.BLOCK_DRAIN, Outcome.WAIT_FOR_COMPLETION)


class PodRequirement(Requirement, frozen=True, forbid_unknown_fields=True):
    def validate(self) -> None:
        if self.operator not in _TAKES_VALUES:
            raise FieldError("operator", self.operator, f"unknown; write one of {', '.join(_TAKES_VALUES)}")
        if bool(self.values) != _TAKES_VALUES[self.operator]:
            fix = "takes none; remove them" if self.values else "needs at least one; add it"
            raise FieldError("values", self.values, f"{self.operator} {fix}")


class PodSelector(LabelSelector, frozen=True, forbid_unknown_fields=True):
    """Refuses unknown keys: ignoring one would leave an empty selector, which selects every pod."""

    match_expressions: tuple[PodRequirement, ...] = ()


class CustomRule(Setting, frozen=True):
    name: str
    outcome: Outcome
    selector: PodSelector | None = None
    cel: str | None = None
    overrides: tuple[Outcome, ...] = ()
    before: str | None = None
    after: str | None = None
    message: str = ""

    def validate(self) -> None:
        if not _RULE_NAME.fullmatch(self.name):
            raise FieldError("name", self.name, "not a name; write up to 63 letters, digits and . _ / -")
        if self.outcome is Outcome.UNDEFINED:
            raise FieldError("outcome", self.outcome, "it decides nothing; write another outcome")
        if self.before is not None and self.after is not None:
            raise FieldError("after", self.after, "the rule also has `before`; keep one of the two")
        if self.selector is None and self.cel is None:
            raise FieldError("selector", NO_VALUE, "the rule selects no pod; add `selector` or `cel`")
        for index, requirement in enumerate(self.selector.match_expressions if self.selector else ()):
            _validate_part(requirement, f"selector.matchExpressions[{index}]")
        if self.cel is not None and (error := compile_predicate(self.cel, POD_VARIABLE).compile_error):
            raise FieldError("cel", self.cel, f"it does not compile; correct it: {error}")


class DrainSettings(Setting, frozen=True):
    skip_nodes_with_custom_controller_pods: bool = True
    skip_nodes_with_system_pods: bool = True
    skip_nodes_with_local_storage: bool = True
    min_replica_count: int = 0
    blocking_system_pod_disruption_timeout: Duration = Duration("1h")
    protect_nodes: bool = False
    rules: tuple[CustomRule, ...] = ()

    def validate(self) -> None:
        """Raises FieldError, with a path relative to `drain`."""
        if self.min_replica_count < 0:
            raise FieldError("minReplicaCount", self.min_replica_count, "negative; write 0 or more")
        names = list(BUILT_IN_ORDER)
        for index, rule in enumerate(self.rules):
            _validate_part(rule, f"rules[{index}]")
            if rule.name in names:
                raise FieldError(f"rules[{index}].name", rule.name, "another rule has this name; rename it")
            names.append(rule.name)
        self._validate_places(names)

    def order(self) -> list[str]:
        """Every rule's name. Rules with no place come first; those that share one stay as written."""
        unplaced = [rule.name for rule in self.rules if rule.before is None and rule.after is None]
        return [name for anchor in (*unplaced, *BUILT_IN_ORDER) for name in self._around(anchor)]

    def _around(self, anchor: str) -> Iterator[str]:
        yield from (name for rule in self.rules if rule.before == anchor for name in self._around(rule.name))
        yield anchor
        yield from (name for rule in self.rules if rule.after == anchor for name in self._around(rule.name))

    def _validate_places(self, names: list[str]) -> None:
        places = {
            f"rules[{index}].{side}": anchor
            for index, rule in enumerate(self.rules)
            for side, anchor in (("before", rule.before), ("after", rule.after))
            if anchor is not None
        }
        for path, anchor in places.items():
            if anchor not in names:
                raise FieldError(path, anchor, f"no rule has this name; write one of {', '.join(names)}")
        ordered = self.order()
        for path, anchor in places.items():
            if anchor not in ordered:
                raise FieldError(
                    path, anchor, "the rules' before and after form a cycle; name a built-in rule in one"
                )


def _validate_part(part: CustomRule | PodRequirement, path: str) -> None:
    try:
        part.validate()
    except FieldError as error:
        raise error.under(path) from None
