"""Asks the built-in and custom drain rules in order. The first decision wins unless it is overridden."""

from datetime import datetime
from typing import NamedTuple

from msgspec import Struct, structs

from taintwise_simulator.cel.predicate import compile_predicate
from taintwise_simulator.cluster.drain_settings import BUILT_IN_ORDER, POD_VARIABLE, CustomRule, Outcome
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.scale_down.built_in_rules import built_in_rules
from taintwise_simulator.scale_down.status import NO_OPINION, Blocking, Context, Rule, Status


def custom_rule(rule: CustomRule) -> Rule:
    predicate = None if rule.cel is None else compile_predicate(rule.cel, POD_VARIABLE)
    reason = Blocking.CUSTOM_RULE if rule.outcome is Outcome.BLOCK_DRAIN else None
    selected = Status(rule.outcome, rule.message or "the rule selects it", reason, rule.overrides)

    def judge(pod: Pod, _: Context) -> Status:
        if rule.selector is not None and not rule.selector.matches(pod.metadata.labels):
            return NO_OPINION
        result = predicate is None or predicate.evaluate(_with_defaults(pod))
        if isinstance(result, bool):
            return selected if result else NO_OPINION
        # In doubt, the pod stays: a rule that would hold it does, and one that would let it go does not.
        message = f"the rule's expression fails on it: {result.message}"
        failed = selected._replace(message=message, reason=Blocking.UNEXPECTED_ERROR)
        return failed if rule.outcome.holds_node else NO_OPINION

    return judge


def _with_defaults(value: object) -> object:
    """Plain data that keeps empty maps and default values, so that an expression need not test for them."""
    if isinstance(value, Struct):
        fields = zip(value.__struct_encode_fields__, structs.astuple(value), strict=True)
        return {name: _with_defaults(field) for name, field in fields if field is not None}
    if isinstance(value, dict):
        return {key: _with_defaults(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return [_with_defaults(item) for item in value]
    return to_plain(value) if isinstance(value, datetime | Quantity) else value


class Decision(NamedTuple):
    rule: str  # empty if no rule had an opinion
    status: Status

    @property
    def is_custom(self) -> bool:
        return self.rule not in ("", *BUILT_IN_ORDER)


_UNOPPOSED = Decision("", Status(Outcome.DRAIN_OK, "no rule objects"))


class Chain:
    def __init__(self, settings: Settings) -> None:
        rules = built_in_rules(settings) | {rule.name: custom_rule(rule) for rule in settings.drain.rules}
        self._rules = [(name, rules[name]) for name in settings.drain.order() if name in rules]

    def decide(self, pod: Pod, context: Context) -> Decision:
        candidates: list[Decision] = []
        for name, rule in self._rules:
            status = rule(pod, context)
            if status.overrides:
                candidates.append(Decision(name, status))
                continue
            for candidate in candidates:
                if status.outcome in candidate.status.overrides:
                    return candidate
            if status.outcome is not Outcome.UNDEFINED:
                return Decision(name, status)
        return _UNOPPOSED
