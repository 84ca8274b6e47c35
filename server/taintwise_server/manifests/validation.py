"""Finds values that an API server would refuse, and copies of one object that differ."""

from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any

from taintwise_simulator.objects import claims, kueue, node, pod, rules, selectors, slices, workloads
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.custom_workloads import Component
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError, show
from taintwise_simulator.objects.meta import KubeObject, Model
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.objects.taint import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint, Toleration
from taintwise_simulator.workloads.app_wrapper import wrapped_object

_EFFECTS = (NO_SCHEDULE, NO_EXECUTE, PREFER_NO_SCHEDULE, "None")
_POLICIES = ("Honor", "Ignore")
_CHOICES: dict[type, dict[str, tuple[str, ...]]] = {
    Taint: {"effect": _EFFECTS},
    Toleration: {"effect": (*_EFFECTS, ""), "operator": ("Equal", "Exists", "Gt", "Lt", "")},
    selectors.Requirement: {"operator": ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")},
    claims.ExactRequest: {"allocationMode": ("ExactCount", "All")},
    pod.ContainerPort: {"protocol": ("TCP", "UDP", "SCTP")},
    pod.TopologySpreadConstraint: {
        "whenUnsatisfiable": ("DoNotSchedule", "ScheduleAnyway"),
        "nodeAffinityPolicy": _POLICIES,
        "nodeTaintsPolicy": _POLICIES,
    },
}
_NEVER_NEGATIVE: dict[type, tuple[str, ...]] = {
    node.NodeStatus: ("capacity", "allocatable"),
    pod.Resources: ("limits", "requests"),
    pod.PodSpec: ("overhead",),
    claims.ExactRequest: ("count",),
    claims.CapacityRequirements: ("requests",),
    slices.ResourcePool: ("generation", "resourceSliceCount"),
    workloads.ReplicatedSpec: ("replicas",),
    workloads.ReplicatedJob: ("replicas",),
    workloads.JobSpec: ("parallelism", "completions"),
    kueue.PodSet: ("count",),
}


def validate(obj: KubeObject) -> None:
    """Raises FieldError."""
    _validate(obj, on_devices=isinstance(obj, slices.ResourceSlice | rules.DeviceTaintRule))


def _validate(value: Any, on_devices: bool) -> None:
    choices, amounts = _CHOICES.get(type(value), {}), _NEVER_NEGATIVE.get(type(value), ())
    for step, part in parts_of(value):
        if step in choices and part not in choices[step] and not (on_devices and _is_new_effect(step, part)):
            raise FieldError(step, part, f"write one of {', '.join(filter(None, choices[step]))}")
        try:
            if isinstance(part, Component):
                _validate_component(part)
            elif step in amounts:
                _refuse_negative(part)
            elif part and (isinstance(part, Model | tuple) or step.endswith("ReplicaSpecs")):
                _validate(part, on_devices)
        except FieldError as error:
            raise error.under(step) from None


def _validate_component(component: Component) -> None:
    try:
        if wrapped := wrapped_object(component):
            validate(wrapped)
    except FieldError as error:
        raise error.under("template") from None


def _is_new_effect(step: str, written: str) -> bool:
    """The device API may gain effects, which count as None until we know them. A near miss is a slip."""
    known = [effect.lower() for effect in _EFFECTS]
    return step == "effect" and written != "" and not get_close_matches(written.lower(), known, cutoff=0.85)


def parts_of(value: Any) -> Iterator[tuple[str, Any]]:
    """Each part of a model, tuple or dict, with the step that leads to it in a field's path."""
    if isinstance(value, Model):
        for step, attribute in zip(value.__struct_encode_fields__, value.__struct_fields__, strict=True):
            yield step, getattr(value, attribute)
    elif isinstance(value, tuple):
        yield from ((f"[{index}]", item) for index, item in enumerate(value))
    elif isinstance(value, dict):
        yield from value.items()


def _refuse_negative(amounts: dict[str, Quantity] | int | None) -> None:
    for name, amount in amounts.items() if isinstance(amounts, dict) else [("", amounts or 0)]:
        if (amount.value if isinstance(amount, Quantity) else amount) < 0:
            raise FieldError(name, amount, "negative; write 0 or more")


def check_alike(copy: KubeObject, original: KubeObject, original_place: str) -> None:
    """Raises FieldError for the first difference."""
    if copy != original:
        _compare(copy, original, original_place)


def _compare(ours: Any, theirs: Any, place: str) -> None:
    our_parts, their_parts = dict(parts_of(ours)), dict(parts_of(theirs))
    if not (our_parts and their_parts):
        other = "absent" if theirs is None else show(to_plain(theirs))
        problem = f"it is {other} in another copy ({place}); keep only one of the two"
        raise FieldError("", NO_VALUE if ours is None else to_plain(ours), problem)
    for step in our_parts | their_parts:
        # A heartbeat between two dumps moves the version, and nothing that we read.
        if step != "resourceVersion" and our_parts.get(step) != their_parts.get(step):
            try:
                _compare(our_parts.get(step), their_parts.get(step), place)
            except FieldError as error:
                raise error.under(step) from None
