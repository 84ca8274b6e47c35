"""Asks the rules in their order. The first decision wins, unless an earlier rule overrides it."""

from typing import NamedTuple

from taintwise_simulator.drain.built_in import built_in_rules
from taintwise_simulator.drain.custom import custom_rule
from taintwise_simulator.drain.status import Context, Status
from taintwise_simulator.drain_settings import BUILT_IN_ORDER, Outcome
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.settings import Settings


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
