"""What an administrator should know before applying a rule."""

from collections.abc import Iterator, Sequence

from taintwise_simulator.objects.rules import DeviceTaintRule, DeviceTaintSelector
from taintwise_simulator.objects.taint import NO_EXECUTE
from taintwise_simulator.reports.preview.evictions import Evictor, Victim
from taintwise_simulator.reports.preview.report import TaintedDevice


def is_unrestricted(rule: DeviceTaintRule) -> bool:
    return rule.spec.device_selector in (None, DeviceTaintSelector())


def rule_warnings(rule: DeviceTaintRule, devices: Sequence[TaintedDevice]) -> Iterator[str]:
    name = f"DeviceTaintRule {rule.name}"
    if rule.spec.device_selector is None:
        yield (
            f"{name} HAS NO SELECTOR. By the API it selects nothing, but schedulers up to 1.37.0 taint "
            "EVERY DEVICE for it, and up to 1.34 NoExecute evicts their pods too"
        )
    elif is_unrestricted(rule):
        yield f"{name} HAS AN EMPTY SELECTOR: it taints EVERY DEVICE of every driver, on new nodes too"
    elif not any(device.rule == rule.name for device in devices):
        yield f"{name} selects no device that exists now"
    if not rule.spec.taint.blocks:
        yield f"{name} has the effect {rule.spec.taint.effect!r}, which neither blocks nor evicts"


def eviction_warnings(
    rules: Sequence[DeviceTaintRule], victims: Sequence[Victim], evictor: Evictor
) -> Iterator[str]:
    unheeded = [
        pod.key
        for pod, cause, _, _ in victims
        if not cause.result.tolerations
        and any(t.effect == NO_EXECUTE and t.tolerates(cause.taint) for t in cause.requested_tolerations)
    ]
    if unheeded:
        yield (
            f"the NoExecute toleration of {_some(unheeded)} is in the claim's request but not in its "
            "allocation, which is all that the eviction controller reads"
        )
    if overlooked := evictor.overlooked({rule.name for rule in rules}):
        yield (
            f"the tainted devices of {_some(overlooked)} stay in use: the eviction controller overlooks "
            "devices that were requested as extended resources"
        )
    if any(rule.spec.taint.effect == NO_EXECUTE for rule in rules) and (unseen := evictor.unseen()):
        yield f"more pods may be evicted: the input has no allocated ResourceClaim for {_some(unseen)}"


def _some(keys: Sequence[str]) -> str:
    return f"pod {keys[0]}" if len(keys) == 1 else f"pod {keys[0]} and {len(keys) - 1} more"
