"""Each wrong answer, given with status OK unless the status is the fault, fails the check of its method."""

import itertools

import pytest
from grpc import StatusCode

from taintwise_protos.k8s import resource_slice_pb2


def put(path, value):
    def edit(reply):
        *parents, last = path.split(".")
        for step in parents:
            reply = reply[int(step)] if step.isdigit() else getattr(reply, step)
        setattr(reply, last, value)

    return edit


def clear(field):
    return lambda reply: reply.ClearField(field)


def in_the_slice(edit):
    def edit_reply(reply):
        for index, body in enumerate(reply.resourceSliceBytes):
            slice_ = resource_slice_pb2.ResourceSlice.FromString(body)
            edit(slice_)
            reply.resourceSliceBytes[index] = slice_.SerializeToString()

    return edit_reply


TEMPLATE = "NodeGroupTemplateNodeInfo"
WRONG_REPLIES = [
    ("Check", put("status", 2), "the status is 'NOT_SERVING'"),
    ("Watch", put("status", 2), "the status is 'NOT_SERVING'"),
    ("NodeGroups", put("nodeGroups.0.minSize", 11), "gpu has bounds 11 to 10"),
    ("NodeGroups", put("nodeGroups.1.id", "gpu"), "the ids are ['gpu', 'gpu', "),
    ("NodeGroupForNode", put("nodeGroup.id", "gpu"), "its group is 'gpu', not ''"),
    ("NodeGroupForNode", clear("nodeGroup"), "the group of "),
    ("NodeGroupTargetSize", put("targetSize", -1), "it is -1"),
    ("NodeGroupNodes", lambda reply: reply.instances.add(id="x"), "a machine has no state"),
    (TEMPLATE, clear("nodeInfo"), "nodeInfo differs from nodeBytes"),
    (TEMPLATE, clear("nodeBytes"), "has no name or no room"),
    (TEMPLATE, put("nodeBytes", b"{}"), "nodeBytes is not a valid Node"),
    (TEMPLATE, in_the_slice(put("spec.nodeName", "other")), "the nodeName of slice"),
    (TEMPLATE, in_the_slice(put("spec.pool.resourceSliceCount", 2)), "wrong resourceSliceCount"),
    ("NodeGroupGetOptions", clear("nodeGroupAutoscalingOptions"), "neither the default nor an override"),
    ("GPULabel", put("label", "not a key\x1b[2J"), r"it is 'not a key\x1b[2J'"),
    ("GetAvailableGPUTypes", clear("gpuTypes"), "the list is [], not ['a100']"),
    ("PricingNodePrice", put("price", 8), "an hour costs 8.0 in the new fields, and three 8.0"),
    ("PricingPodPrice", put("price", -1), "an hour costs -1.0"),
    ("BestOptions", clear("options"), "the choice is [], not ['gpu']"),
    ("BestOptions", lambda reply: reply.options.add(nodeGroupId="gpu"), "the choice is ['gpu'], not []"),
]


@pytest.mark.parametrize(("method", "edit", "complaint"), WRONG_REPLIES)
def test_a_wrong_reply(interposer, harness, method, edit, complaint):
    interposer.edits[method] = edit

    result = harness("--only", method)

    assert result.exit_code == 1
    assert complaint in result.output


@pytest.mark.parametrize(
    ("method", "status", "complaint"),
    [
        ("NodeGroupDeleteNodes", StatusCode.OK, "expected INVALID_ARGUMENT, but the call was accepted"),
        (
            "NodeGroupIncreaseSize",
            StatusCode.INTERNAL,
            "expected NOT_FOUND, got INTERNAL: there is no node group",
        ),
    ],
)
def test_a_wrong_status(interposer, harness, method, status, complaint):
    interposer.statuses[method] = status

    result = harness("--only", method)

    assert result.exit_code == 1
    assert complaint in result.output


def test_a_refusal_that_changes_the_size_all_the_same(interposer, harness):
    sizes = itertools.count()
    interposer.edits["NodeGroupTargetSize"] = lambda reply: setattr(reply, "targetSize", next(sizes))

    result = harness("--only", "NodeGroupDecreaseTargetSize")

    assert result.exit_code == 1
    assert "the target size went from" in result.output
