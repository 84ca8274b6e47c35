"""Nodes and pods that share work must not share an answer where they differ."""

import pytest
from msgspec.structs import replace

from taintwise_simulator.objects.meta import Condition
from taintwise_simulator.scheduling.simulation import Simulation
from tests.support.engine import cluster_of, decode
from tests.support.manifests import (
    claim_template,
    device_class,
    gpus,
    node,
    pod,
    resource_slice,
    rule,
    taint,
)

SELECTOR = (
    "device.attributes['gpu.example.com'].model == 'a100' && "
    "device.capacity['gpu.example.com'].memory.compareTo(quantity('80Gi')) >= 0"
)


def partitioned(name, /, *, counter="2", **second):
    """Two devices that both fit, unless `second` changes the second."""
    shared = {
        "capacity": {"memory": {"value": "80Gi"}},
        "consumesCounters": [{"counterSet": "board", "counters": {"slots": {"value": "1"}}}],
    }
    first, other = (device | shared for device in gpus(2, uuid_prefix=name))
    slice_ = resource_slice(name, [first, other | second])
    slice_["spec"]["sharedCounters"] = [{"name": "board", "counters": {"slots": {"value": counter}}}]
    return node(name), slice_


@pytest.mark.parametrize(
    "difference",
    [
        {"attributes": {"model": {"string": "t4"}}},
        {"attributes": {}},
        {"capacity": {"memory": {"value": "40Gi"}}},
        {"consumesCounters": [{"counterSet": "board", "counters": {"slots": {"value": "2"}}}]},
        {"counter": "1"},
        {"taints": [taint("example.com/broken")]},
        {"name": "withdrawn"},
    ],
    ids=lambda difference: str(difference)[:40],
)
@pytest.mark.parametrize("order", ["abc", "bac"])
def test_a_node_that_differs_in_one_detail_gets_its_own_answer(difference, order):
    nodes = (*partitioned("a"), *partitioned("b", **difference), *partitioned("c"))
    wanted = claim_template("two", count=2, selectors=[{"cel": {"expression": SELECTOR}}])
    simulation = Simulation(cluster_of(device_class(), wanted, rule("gone", device="withdrawn"), *nodes))
    asker = decode(pod("p", claim="two"))
    assert {name: simulation.judge(asker, name).fits for name in order} == {"a": True, "b": False, "c": True}


def test_siblings_in_a_resize_are_weighed_by_their_own_conditions():
    manifest = pod("growing", cpu="4", nodeName="a")
    manifest["status"] = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": "1"}}}]}
    growing = decode(manifest)
    refused = replace(
        growing,
        metadata=replace(growing.metadata, name="refused"),
        spec=replace(growing.spec, node_name="b"),
        status=replace(growing.status, conditions=(Condition("PodResizePending", "True", "Infeasible"),)),
    )
    simulation = Simulation(cluster_of(node("a"), node("b")).with_objects([growing, refused]))
    assert [simulation.requested_on(name)["cpu"] for name in "ab"] == [4000, 1000]
