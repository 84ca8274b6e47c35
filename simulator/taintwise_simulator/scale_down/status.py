"""What a drain rule is given, and what it answers."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from taintwise_simulator.cluster.drain_settings import Outcome
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.selectors import LabelSelector
from taintwise_simulator.objects.workloads import PodDisruptionBudget

_Label = tuple[str, str]


class Budgets:
    def __init__(self, budgets: Iterable[PodDisruptionBudget]) -> None:
        self.left: dict[str, int] = {}
        # Indexed by one label of each selector, so that a pod is compared with few budgets.
        self._by_label: dict[tuple[str, _Label | None], list[tuple[str, LabelSelector]]] = defaultdict(list)
        for budget in budgets:
            if (selector := budget.spec.selector) is not None:
                self.left[budget.key] = budget.status.disruptions_allowed
                label = next(iter(selector.match_labels.items()), None)
                self._by_label[budget.namespace, label].append((budget.key, selector))

    def matching(self, pod: Pod) -> list[str]:
        labels = pod.metadata.labels
        return sorted(
            key
            for label in (None, *labels.items())
            for key, selector in self._by_label.get((pod.namespace, label), ())
            if selector.matches(labels)
        )

    def spend(self, pods: Iterable[Pod]) -> list[str]:
        """Returns the budgets that these pods overdraw, which make their drain risky."""
        needed = Counter(key for pod in pods for key in self.matching(pod))
        for key, count in needed.items():
            self.left[key] -= count
        return sorted(key for key in needed if self.left[key] < 0)


Object = TypeVar("Object", bound=KubeObject)


class Blocking(StrEnum):
    """Spelled as in the autoscaler's log. Only CustomRule is ours."""

    CONTROLLER_NOT_FOUND = "ControllerNotFound"
    MIN_REPLICAS_REACHED = "MinReplicasReached"
    NOT_REPLICATED = "NotReplicated"
    UNMOVABLE_KUBE_SYSTEM_POD = "UnmovableKubeSystemPod"
    NOT_SAFE_TO_EVICT_ANNOTATION = "NotSafeToEvictAnnotation"
    LOCAL_STORAGE_REQUESTED = "LocalStorageRequested"
    NOT_ENOUGH_PDB = "NotEnoughPdb"
    UNEXPECTED_ERROR = "UnexpectedError"
    CUSTOM_RULE = "CustomRule"


class Status(NamedTuple):
    outcome: Outcome
    message: str = ""
    reason: Blocking | None = None
    overrides: tuple[Outcome, ...] = ()


NO_OPINION = Status(Outcome.UNDEFINED)


def blocked(reason: Blocking, message: str) -> Status:
    return Status(Outcome.BLOCK_DRAIN, message, reason)


class Objects(Protocol):
    def of(self, model: type[Object]) -> Mapping[str, Object]: ...


@dataclass(frozen=True)
class Context:
    objects: Objects
    settings: Settings
    now: datetime

    @cached_property
    def budgets(self) -> Budgets:
        return Budgets(self.objects.of(PodDisruptionBudget).values())


Rule: TypeAlias = Callable[[Pod, Context], Status]
