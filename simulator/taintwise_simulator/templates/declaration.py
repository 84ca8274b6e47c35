"""Reads a declared machine, and rejects one that the API server or the autoscaler would trip over."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from msgspec.structs import replace

from taintwise_simulator.objects.codec import from_manifest, to_plain
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.meta import Manifest, ObjectMeta
from taintwise_simulator.objects.names import DNS_LABEL, DNS_SUBDOMAIN, LABEL_VALUE, QUALIFIED_NAME
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import Device, ResourcePool, ResourceSlice
from taintwise_simulator.objects.taint import NO_EXECUTE, NO_SCHEDULE, PREFER_NO_SCHEDULE, Taint
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.template import TEMPLATE_LABEL

_MOST_DEVICES = 128
SEMVER = re.compile(r"(0|[1-9]\d*)(\.(0|[1-9]\d*)){2}(-[0-9A-Za-z.-]+)?(\+[0-9A-Za-z.-]+)?", re.ASCII)
_ONE_NODE_ONLY = "a template's devices belong to one node; remove this field"


@contextmanager
def within(parent: str) -> Iterator[None]:
    try:
        yield
    except FieldError as error:
        raise error.under(parent) from None


def declared_node(manifest: Manifest) -> Node:
    """Raises FieldError."""
    node = from_manifest(Node, manifest)
    for key, value in node.labels.items():
        QUALIFIED_NAME.check("metadata.labels", key)
        LABEL_VALUE.check(f"metadata.labels.{key}", value)
    _check_taints("spec.taints", node.spec.taints, (NO_SCHEDULE, PREFER_NO_SCHEDULE, NO_EXECUTE))
    for field, room in (("capacity", node.status.capacity), ("allocatable", node.status.allocatable)):
        for name, amount in room.items():
            if amount.value < 0:
                raise FieldError(f"status.{field}.{name}", amount, "negative; write 0 or more")
    # On a real node, the label of a pasted template would draw that group's template slices to it.
    labels = {key: value for key, value in node.labels.items() if key != TEMPLATE_LABEL}
    return replace(node, metadata=replace(node.metadata, labels=labels))


def declared_slices(manifests: Sequence[Manifest]) -> tuple[ResourceSlice, ...]:
    """Raises FieldError, whose field starts with the slice's index."""
    slices = []
    for index, manifest in enumerate(manifests):
        with within(f"[{index}]"):
            slice_ = from_manifest(ResourceSlice, manifest)
            _check_slice(slice_)
        # Names, generations and counts are filled in later. A pool's name only tells pools apart.
        slices.append(
            ResourceSlice(ObjectMeta(), spec=replace(slice_.spec, pool=ResourcePool(slice_.spec.pool.name)))
        )
    _check_pools(slices)
    return tuple(slices)


def check_complete(machine: NodeWithSlices) -> None:
    """For a machine that no back end adds to. Raises FieldError."""
    for name, example in (("cpu", '"32"'), ("memory", "256Gi"), ("pods", '"110"')):
        if name not in machine.node.allocatable:
            field = "allocatable" if machine.node.status.allocatable else "capacity"
            raise FieldError(f"status.{field}.{name}", NO_VALUE, f"it is missing; add it, such as {example}")


def _check_slice(slice_: ResourceSlice) -> None:
    spec = slice_.spec
    DNS_SUBDOMAIN.check("spec.driver", spec.driver.lower())
    written = to_plain(replace(spec, devices=()))
    for field in ("nodeSelector", "allNodes", "perDeviceNodeSelection"):
        if value := written.get(field):
            raise FieldError(f"spec.{field}", value, _ONE_NODE_ONLY)
    if len(spec.devices) > _MOST_DEVICES:
        problem = f"it has {len(spec.devices)} devices; split it into slices of at most {_MOST_DEVICES}"
        raise FieldError("spec.devices", NO_VALUE, problem)
    for index, device in enumerate(spec.devices):
        with within(f"spec.devices[{index}]"):
            _check_device(device)


def _check_device(device: Device) -> None:
    DNS_LABEL.check("name", device.name)
    _check_taints("taints", device.taints, (NO_SCHEDULE, NO_EXECUTE, "None"))
    written = to_plain(device)
    for field in ("nodeName", "nodeSelector", "allNodes"):
        if value := written.get(field):
            raise FieldError(field, value, _ONE_NODE_ONLY)
    for name, attribute in device.attributes.items():
        if len(written["attributes"][name]) != 1:
            problem = "it needs exactly one of string, int, bool and version, such as {string: a100}"
            raise FieldError(f"attributes.{name}", to_plain(attribute), problem)
        if attribute.version is not None and not SEMVER.fullmatch(attribute.version):
            problem = "not a semantic version; write three numbers, such as 12.4.0"
            raise FieldError(f"attributes.{name}.version", attribute.version, problem)


def _check_taints(field: str, taints: tuple[Taint, ...], effects: tuple[str, ...]) -> None:
    for index, taint in enumerate(taints):
        QUALIFIED_NAME.check(f"{field}[{index}].key", taint.key)
        LABEL_VALUE.check(f"{field}[{index}].value", taint.value)
        if taint.effect not in effects:
            problem = f"not an effect; write one of {', '.join(effects)}"
            raise FieldError(f"{field}[{index}].effect", taint.effect, problem)


def _check_pools(slices: list[ResourceSlice]) -> None:
    """A repeated device or a dangling counter makes the scheduler skip the whole pool."""
    counters = {
        (slice_.spec.driver, slice_.spec.pool.name, counter_set.name, counter)
        for slice_ in slices
        for counter_set in slice_.spec.shared_counters
        for counter in counter_set.counters
    }
    uses: Counter[tuple[str, str, str]] = Counter()
    for index, slice_ in enumerate(slices):
        pool = (slice_.spec.driver, slice_.spec.pool.name)
        for position, device in enumerate(slice_.spec.devices):
            field = f"[{index}].spec.devices[{position}]"
            uses[*pool, device.name] += 1
            if uses[*pool, device.name] > 1:
                raise FieldError(f"{field}.name", device.name, "it is used twice in one pool; rename one")
            for use in device.consumes_counters:
                for counter in use.counters:
                    if (*pool, use.counter_set, counter) not in counters:
                        problem = (
                            f"the pool has no counter {counter} in this set; add it under sharedCounters"
                        )
                        raise FieldError(f"{field}.consumesCounters", use.counter_set, problem)
