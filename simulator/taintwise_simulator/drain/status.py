"""What a drain rule is given, and what it answers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import datetime
from enum import StrEnum
from functools import cached_property
from typing import NamedTuple, Protocol, TypeAlias, TypeVar

from taintwise_simulator.drain.budgets import Budgets
from taintwise_simulator.drain_settings import Outcome
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.workloads import PodDisruptionBudget
from taintwise_simulator.settings import Settings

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
