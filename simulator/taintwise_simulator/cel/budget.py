"""Bounds what selectors cost together: many costly ones, or one on many devices."""

from collections import Counter

from taintwise_simulator.cel.failure import CelFailure

COST_LIMIT = 20_000_000  # of one evaluation: about half a second, or 160 MB
# An evaluation up to this cost is never counted or refused, so ordinary selectors do not depend on others.
_ORDINARY_COST = 40_000
_FOR_ONE_SELECTOR = 2 * COST_LIMIT
_FOR_ALL_SELECTORS = 5 * COST_LIMIT


class CostBudget:
    """For one computation, such as a plan. Remembered results are free, so the next one gets further."""

    def __init__(self) -> None:
        self._spent: Counter[str] = Counter()
        self._total = 0
        self.refused: dict[str, CelFailure] = {}  # no more is spent on these, not even an estimate

    def spend(self, expression: str, cost: int) -> bool:
        if cost <= _ORDINARY_COST:
            return True
        if self._spent[expression] + cost > _FOR_ONE_SELECTOR or self._total + cost > _FOR_ALL_SELECTORS:
            return False
        self._spent[expression] += cost
        self._total += cost
        return True

    def refuse(self, expression: str, why: CelFailure) -> CelFailure:
        self.refused[expression] = why
        return why
