"""What is left of each PodDisruptionBudget."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.selectors import LabelSelector
from taintwise_simulator.objects.workloads import PodDisruptionBudget

_Label = tuple[str, str]


class Budgets:
    def __init__(self, budgets: Iterable[PodDisruptionBudget]) -> None:
        self.left: dict[str, int] = {}
        # Filed under one label that each asks for, so that a pod meets only the few that could match it.
        self._filed: dict[tuple[str, _Label | None], list[tuple[str, LabelSelector]]] = defaultdict(list)
        for budget in budgets:
            if (selector := budget.spec.selector) is not None:
                self.left[budget.key] = budget.status.disruptions_allowed
                label = next(iter(selector.match_labels.items()), None)
                self._filed[budget.namespace, label].append((budget.key, selector))

    def matching(self, pod: Pod) -> list[str]:
        labels = pod.metadata.labels
        return sorted(
            key
            for label in (None, *labels.items())
            for key, selector in self._filed.get((pod.namespace, label), ())
            if selector.matches(labels)
        )

    def spend(self, pods: Iterable[Pod]) -> list[str]:
        """Returns the budgets that these pods overdraw, which make their drain risky."""
        needed = Counter(key for pod in pods for key in self.matching(pod))
        for key, count in needed.items():
            self.left[key] -= count
        return sorted(key for key in needed if self.left[key] < 0)
