"""Checks of the CloudProvider service. They change nothing, and hold while an autoscaler is at work."""

import math
import re
import uuid
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property, partial
from typing import Any

from grpc import StatusCode

from taintwise.harness.checks import Check, CheckFailed, CheckSkipped, expect, expect_equal
from taintwise.harness.grpcurl import Service
from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_protos.k8s import pod_pb2
from taintwise_server.kube.protobuf import node_from_wire, slice_from_wire
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import gather_pools

SERVICE = pb.DESCRIPTOR.services_by_name["CloudProvider"]
# No real group or node has this name.
MADE_UP = f"taintwise-harness-{uuid.uuid4()}"
FOREIGN_NODE = {"providerID": f"made-up://{MADE_UP}", "name": MADE_UP}


class Provider(Service):
    @cached_property
    def groups(self) -> list[pb.NodeGroup]:
        return list(self.call("NodeGroups").nodeGroups)

    def target_size(self, group_id: str) -> int:
        return int(self.call("NodeGroupTargetSize", id=group_id).targetSize)

    def instances(self, group_id: str) -> list[pb.Instance]:
        return list(self.call("NodeGroupNodes", id=group_id).instances)

    def owner(self, node: dict[str, Any]) -> str:
        return str(self.call("NodeGroupForNode", node=node).nodeGroup.id)

    def template(self, group_id: str) -> tuple[Node, pb.NodeGroupTemplateNodeInfoResponse]:
        reply = self.call_if_implemented("NodeGroupTemplateNodeInfo", id=group_id)
        if reply is None:
            raise CheckSkipped("the group has no template yet")
        try:
            return node_from_wire(reply.nodeBytes), reply
        except ValueError as error:
            raise CheckFailed(f"nodeBytes is {error}") from None


_MACHINES_ASKED_ABOUT = 3
_LABEL_KEY = re.compile(r"([a-z0-9.-]+/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
_DURATION_FIELDS = {
    "scaleDownUnneededTime": "scaleDownUnneededDuration",
    "scaleDownUnreadyTime": "scaleDownUnreadyDuration",
    "MaxNodeProvisionTime": "MaxNodeProvisionDuration",
}


def _check_refresh(provider: Provider) -> None:
    provider.call("Refresh")


def _check_cleanup(provider: Provider) -> None:
    before = provider.groups
    provider.call("Cleanup")
    expect(provider.call("NodeGroups").nodeGroups or not before, "the groups are gone")


def _check_groups(provider: Provider) -> None:
    ids = [group.id for group in provider.groups]
    expect(all(ids) and len(set(ids)) == len(ids), f"the ids are {ids}")
    for group in provider.groups:
        expect(
            0 <= group.minSize <= group.maxSize, f"{group.id} has bounds {group.minSize} to {group.maxSize}"
        )


def _check_foreign_node(provider: Provider) -> None:
    expect_equal("its group", provider.owner(FOREIGN_NODE), "")


def _check_gpu_label(provider: Provider) -> None:
    label = provider.call("GPULabel").label
    expect(not label or _LABEL_KEY.fullmatch(label), f"it is {label!r}")


def _check_gpu_types(provider: Provider) -> None:
    label, labelled = provider.call("GPULabel").label, set()
    for group in provider.groups if label else ():
        with suppress(CheckSkipped):
            labelled.add(provider.template(group.id)[0].labels.get(label, ""))
    expect_equal("the list", sorted(provider.call("GetAvailableGPUTypes").gpuTypes), sorted(labelled - {""}))


def _check_target_size(provider: Provider, group_id: str) -> None:
    """It may be outside the bounds, if they changed after it was set."""
    size = provider.target_size(group_id)
    expect(size >= 0, f"it is {size}")


def _check_instances(provider: Provider, group_id: str) -> None:
    machines = provider.instances(group_id)
    expect(all(machine.status.instanceState for machine in machines), "a machine has no state")
    ids = [machine.id for machine in machines if machine.id]
    expect(len(set(ids)) == len(ids), "two machines have the same id")
    for id_ in ids[:_MACHINES_ASKED_ABOUT]:
        owner = provider.owner({"providerID": id_})
        if owner != group_id and id_ in (machine.id for machine in provider.instances(group_id)):
            raise CheckFailed(f"the group of {id_} is {owner!r}")


def _check_template(provider: Provider, group_id: str) -> None:
    node, reply = provider.template(group_id)
    try:
        old_node = node_from_wire(reply.nodeInfo)
        slices = [slice_from_wire(body) for body in reply.resourceSliceBytes]
    except ValueError as error:
        raise CheckFailed(str(error)) from None
    expect(node.name and node.allocatable, "the Node in nodeBytes has no name or no room")
    expect(old_node == node, "nodeInfo differs from nodeBytes")
    for slice_ in slices:
        expect_equal(f"the nodeName of slice {slice_.name}", slice_.spec.node_name, node.name)
    for pool in gather_pools(slices):
        expect(pool.is_complete, f"pool {pool.name} of {pool.driver} has a wrong resourceSliceCount")


def _check_options(provider: Provider, group_id: str) -> None:
    """Asked twice with other defaults, each option must follow them, or else stay the same."""
    sent = [_defaults(0.25, 60), _defaults(0.75, 120)]
    replies = [
        provider.call_if_implemented("NodeGroupGetOptions", id=group_id, defaults=each) for each in sent
    ]
    if None in replies:
        raise CheckSkipped("the group overrides no option")
    first, second = (reply.nodeGroupAutoscalingOptions for reply in replies)
    for field, default in sent[0].ListFields():
        one, other = getattr(first, field.name), getattr(second, field.name)
        follows = (one, other) == (default, getattr(sent[1], field.name))
        is_set = field.message_type is None or first.HasField(field.name)
        expect(follows or (one == other and is_set), f"{field.name} is neither the default nor an override")
    for old, new in _DURATION_FIELDS.items():
        expect_equal(
            f"{old}, in nanoseconds,", getattr(first, old).duration, getattr(first, new).ToNanoseconds()
        )


def _defaults(threshold: float, seconds: int) -> pb.NodeGroupAutoscalingOptions:
    defaults = pb.NodeGroupAutoscalingOptions(
        scaleDownUtilizationThreshold=threshold, scaleDownGpuUtilizationThreshold=threshold
    )
    for old, new in _DURATION_FIELDS.items():
        getattr(defaults, old).duration = seconds * 10**9
        getattr(defaults, new).seconds = seconds
    return defaults


_START, _HOUR = 1_800_000_000, 3600


def _check_node_price(provider: Provider, group_id: str) -> None:
    node, _ = provider.template(group_id)
    request = {"node": {"name": node.name, "labels": node.labels}}
    _goes_by_the_hour(provider, "PricingNodePrice", new=request, old=request)


def _check_pod_price(provider: Provider) -> None:
    pod = pod_pb2.Pod()
    pod.spec.containers.add(name="main").resources.requests["cpu"].string = "1"
    _goes_by_the_hour(
        provider, "PricingPodPrice", new={"pod_bytes": pod.SerializeToString()}, old={"pod": pod}
    )


def _goes_by_the_hour(provider: Provider, method: str, new: dict[str, Any], old: dict[str, Any]) -> None:
    start, after_one, after_three = ({"seconds": _START + hours * _HOUR} for hours in (0, 1, 3))
    reply = provider.call_if_implemented(method, **new, startTimestamp=start, endTimestamp=after_one)
    if reply is None:
        raise CheckSkipped("no hourlyPrice is configured")
    one, three = reply.price, provider.call(method, **old, startTime=start, endTime=after_three).price
    expect(0 <= one < math.inf, f"an hour costs {one}")
    expect(
        math.isclose(three, 3 * one), f"an hour costs {one} in the new fields, and three {three} in the old"
    )


_ATTEMPTS = 3
_FOR_AN_UNKNOWN_GROUP: dict[str, dict[str, Any]] = {
    "NodeGroupTargetSize": {},
    "NodeGroupNodes": {},
    "NodeGroupTemplateNodeInfo": {},
    "NodeGroupGetOptions": {},
    "NodeGroupIncreaseSize": {"delta": 1},
    "NodeGroupDecreaseTargetSize": {"delta": -1},
    "NodeGroupDeleteNodes": {"nodes": [FOREIGN_NODE]},
}
_FOR_A_REAL_GROUP: dict[str, tuple[str, dict[str, Any]]] = {
    "NodeGroupIncreaseSize": ("a delta of zero", {"delta": 0}),
    "NodeGroupDecreaseTargetSize": ("a delta of zero", {"delta": 0}),
    "NodeGroupDeleteNodes": ("a foreign node", {"nodes": [FOREIGN_NODE]}),
}


def _refusal_checks(provider: Provider) -> Iterator[Check]:
    """Each call is chosen to do no harm even on a server that accepts it."""
    for method, request in _FOR_AN_UNKNOWN_GROUP.items():
        refusal = partial(provider.expect_refusal, StatusCode.NOT_FOUND, method, id=MADE_UP, **request)
        yield Check(f"{method} refuses an unknown group", refusal)
    unpriced = partial(provider.expect_refusal, StatusCode.NOT_FOUND, "PricingNodePrice", node=FOREIGN_NODE)
    yield Check("PricingNodePrice refuses a foreign node", unpriced)
    for group in provider.groups[:1]:
        for method, (what, request) in _FOR_A_REAL_GROUP.items():
            check = partial(_changes_nothing, provider, group.id, method, request)
            yield Check(f"{method} refuses {what}, and the size stays ({group.id})", check)


def _changes_nothing(provider: Provider, group_id: str, method: str, request: dict[str, Any]) -> None:
    """An autoscaler may change the size at the same moment, but hardly at every attempt."""
    for _ in range(_ATTEMPTS):
        before = provider.target_size(group_id)
        provider.expect_refusal(StatusCode.INVALID_ARGUMENT, method, id=group_id, **request)
        after = provider.target_size(group_id)
        if after == before:
            return
    raise CheckFailed(f"the target size went from {before} to {after}")


_OF_THE_SERVER = {
    "Refresh is answered": _check_refresh,
    "NodeGroups have distinct ids and ordered bounds": _check_groups,
    "NodeGroupForNode disowns a foreign node": _check_foreign_node,
    "GPULabel is empty or a label's key": _check_gpu_label,
    "GetAvailableGPUTypes agrees with the label on the templates": _check_gpu_types,
    "PricingPodPrice goes by the hour, in old and new fields": _check_pod_price,
    "Cleanup leaves the server answering": _check_cleanup,
}
_OF_EACH_GROUP = {
    "NodeGroupTargetSize is a size": _check_target_size,
    "NodeGroupNodes lists machines that NodeGroupForNode gives to the group": _check_instances,
    "NodeGroupTemplateNodeInfo has one Node in both fields, and whole pools": _check_template,
    "NodeGroupGetOptions keeps the defaults that it does not override": _check_options,
    "PricingNodePrice goes by the hour, in old and new fields": _check_node_price,
}


def checks(provider: Provider) -> Iterator[Check]:
    for title, check in _OF_THE_SERVER.items():
        yield Check(title, partial(check, provider))
    for group in provider.groups:
        for title, group_check in _OF_EACH_GROUP.items():
            yield Check(f"{title} ({group.id})", partial(group_check, provider, group.id))
    yield from _refusal_checks(provider)
