"""Finds the pods that a custom rule protects, and the annotations that keep their nodes."""

from collections.abc import Collection, Iterable, Mapping
from typing import NamedTuple

from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scale_down.rules import Chain, Decision, custom_rule
from taintwise_simulator.scale_down.status import Context

SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
PROTECTED_BY = "taintwise.dev/protected-by"
KEPT_FOR = "taintwise.dev/kept-for"  # which of our controllers need the node, with commas between
_EARLIER_VALUE = "taintwise.dev/scale-down-disabled-was"


class Hold(NamedTuple):
    pod: Pod
    decision: Decision


class Holds:
    def __init__(self, settings: Settings) -> None:
        self._chain = Chain(settings)
        self._holding = [custom_rule(rule) for rule in settings.drain.rules if rule.outcome.holds_node]

    def may_hold(self, pod: Pod, context: Context) -> bool:
        """Depends on the pod alone, so the answer lasts until the pod changes."""
        if pod.is_finished or context.settings.is_expendable(pod):
            return False
        return any(rule(pod, context).outcome.holds_node for rule in self._holding)

    def first(self, pods: Iterable[Pod], context: Context) -> Hold | None:
        holds = (Hold(pod, self._chain.decide(pod, context)) for pod in pods)
        return next((h for h in holds if h.decision.is_custom and h.decision.status.outcome.holds_node), None)


def keepers_of(annotations: Mapping[str, str]) -> set[str]:
    return set(annotations.get(KEPT_FOR, "").split(",")) - {""}


def is_disabled_by_us(annotations: Mapping[str, str]) -> bool:
    is_marked = PROTECTED_BY in annotations or KEPT_FOR in annotations
    return is_marked and annotations.get(SCALE_DOWN_DISABLED) == "true"


def annotation_changes(
    annotations: Mapping[str, str], rule: str | None, keepers: Collection[str] = ()
) -> dict[str, str | None]:
    """What makes a node protected by exactly this rule and these keepers. None removes an annotation."""
    value = annotations.get(SCALE_DOWN_DISABLED)
    is_ours = is_disabled_by_us(annotations)
    marks = {PROTECTED_BY: rule, KEPT_FOR: ",".join(sorted(keepers)) or None}
    wanted: dict[str, str | None]
    if rule is None and not keepers:
        wanted = {**marks, _EARLIER_VALUE: None}
        if is_ours:
            wanted[SCALE_DOWN_DISABLED] = annotations.get(_EARLIER_VALUE)
    elif value == "true":
        wanted = marks if is_ours else {}
    else:
        wanted = {SCALE_DOWN_DISABLED: "true", **marks, _EARLIER_VALUE: value}
    return {key: new for key, new in wanted.items() if annotations.get(key) != new}
