"""Sums up why many nodes refuse a pod."""

from collections import Counter
from collections.abc import Hashable, Iterable

from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.reasons import Reason, judgement_of

# Every waiting pod carries the summary, and a large cluster has hundreds of rules.
NAMED_DEVICE_TAINTS = 5


class RefusalSummary:
    """Refusals that differ only in their amounts count as one."""

    def __init__(self) -> None:
        # Nodes mostly give the very same answers: the first node that gave each, and how many did.
        self._answers: dict[tuple[Reason, ...], tuple[str, int]] = {}

    def copy(self) -> "RefusalSummary":
        tally = RefusalSummary()
        tally._answers.update(self._answers)
        return tally

    def add(self, reasons: Iterable[Reason], node: str, nodes: int = 1) -> None:
        answer = tuple(reasons)
        first, before = self._answers.get(answer) or (node, 0)
        self._answers[answer] = first, before + nodes

    def summary(self) -> tuple[Reason, ...]:
        """The device taints that are on the fewest nodes share one reason."""
        rare = self._rare_taints()
        others = Reason(
            Code.DEVICE_TAINT, f"devices carry one of {len(rare)} other taints, not tolerated either"
        )
        entries: dict[Hashable, tuple[Reason, str, int]] = {}
        for answer, (node, nodes) in self._answers.items():
            reasons = judgement_of(answer).reasons
            named = [reason for reason in reasons if _kind_of(reason) not in rare]
            for reason in named if len(named) == len(reasons) else (*named, others):
                first, first_node, before = entries.get(_kind_of(reason)) or (reason, node, 0)
                entries[_kind_of(reason)] = first, first_node, before + nodes
        return tuple(reason.on_node(node, nodes) for reason, node, nodes in entries.values())

    def _rare_taints(self) -> set[Hashable]:
        spread: Counter[Hashable] = Counter()
        for answer, (_, nodes) in self._answers.items():
            for reason in answer:
                if reason.code is Code.DEVICE_TAINT:
                    spread[_kind_of(reason)] += nodes
        rare = spread.most_common()[NAMED_DEVICE_TAINTS:]
        return {kind for kind, _ in rare} if len(rare) > 1 else set()


def _kind_of(reason: Reason) -> Hashable:
    return reason.code, reason.request, reason.resource, reason.taint, reason.rule
