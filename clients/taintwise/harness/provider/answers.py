"""The provider's reads. Each check holds whatever the configuration, and while an autoscaler is at work."""

import re
from contextlib import suppress

from taintwise.harness.checks import CheckFailed, CheckSkipped, expect, expect_equal
from taintwise.harness.provider.client import FOREIGN_NODE, Provider
from taintwise_protos.autoscaler import externalgrpc_pb2 as pb
from taintwise_server.kube.protobuf import node_from_wire, slice_from_wire
from taintwise_simulator.objects.slices import gather_pools

_MACHINES_ASKED_ABOUT = 3
_LABEL_KEY = re.compile(r"([a-z0-9.-]+/)?[A-Za-z0-9]([\w.-]*[A-Za-z0-9])?", re.ASCII)
_DURATION_FIELDS = {
    "scaleDownUnneededTime": "scaleDownUnneededDuration",
    "scaleDownUnreadyTime": "scaleDownUnreadyDuration",
    "MaxNodeProvisionTime": "MaxNodeProvisionDuration",
}


def refresh(provider: Provider) -> None:
    provider.call("Refresh")


def cleanup(provider: Provider) -> None:
    before = provider.groups
    provider.call("Cleanup")
    expect(provider.call("NodeGroups").nodeGroups or not before, "the groups are gone")


def groups(provider: Provider) -> None:
    ids = [group.id for group in provider.groups]
    expect(all(ids) and len(set(ids)) == len(ids), f"the ids are {ids}")
    for group in provider.groups:
        expect(
            0 <= group.minSize <= group.maxSize, f"{group.id} has bounds {group.minSize} to {group.maxSize}"
        )


def foreign_node(provider: Provider) -> None:
    expect_equal("its group", provider.owner(FOREIGN_NODE), "")


def gpu_label(provider: Provider) -> None:
    label = provider.call("GPULabel").label
    expect(not label or _LABEL_KEY.fullmatch(label), f"it is {label!r}")


def gpu_types(provider: Provider) -> None:
    label, labelled = provider.call("GPULabel").label, set()
    for group in provider.groups if label else ():
        with suppress(CheckSkipped):
            labelled.add(provider.template(group.id)[0].labels.get(label, ""))
    expect_equal("the list", sorted(provider.call("GetAvailableGPUTypes").gpuTypes), sorted(labelled - {""}))


def target_size(provider: Provider, group_id: str) -> None:
    """It may be outside the bounds, if they changed after it was set."""
    size = provider.target_size(group_id)
    expect(size >= 0, f"it is {size}")


def instances(provider: Provider, group_id: str) -> None:
    machines = provider.instances(group_id)
    expect(all(machine.status.instanceState for machine in machines), "a machine has no state")
    ids = [machine.id for machine in machines if machine.id]
    expect(len(set(ids)) == len(ids), "two machines have the same id")
    for id_ in ids[:_MACHINES_ASKED_ABOUT]:
        owner = provider.owner({"providerID": id_})
        if owner != group_id and id_ in (machine.id for machine in provider.instances(group_id)):
            raise CheckFailed(f"the group of {id_} is {owner!r}")


def template(provider: Provider, group_id: str) -> None:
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


def options(provider: Provider, group_id: str) -> None:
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
