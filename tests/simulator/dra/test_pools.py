import pytest

from tests.simulator.scheduling.cases import allocated, judged_claim, outcome, request, simulate
from tests.support.engine import decode, node_group
from tests.support.manifests import (
    claim_template,
    device_class,
    gpus,
    group,
    node,
    pod,
    resource_slice,
    taint,
)

HALF_PUBLISHED = resource_slice("n", gpus(2), slice_count=2)
IN_RACK = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "Exists"}]}]}


def partition(name, slots, **fields):
    return {
        "name": name,
        "consumesCounters": [{"counterSet": "card", "counters": {"slots": {"value": slots}}}],
        **fields,
    }


def mig(devices, own_slice):
    counters = {"sharedCounters": [{"name": "card", "counters": {"slots": {"value": "7"}}}]}
    slices = [resource_slice("n", devices, slice_count=1 + own_slice)]
    slices += [resource_slice("n", [], name="counters", slice_count=2)] * own_slice
    slices[-1]["spec"] |= counters
    return slices


def moving_pool(slice_count):
    """Its next generation is on another node."""
    newer = resource_slice("n", gpus(1), name="newer", generation=2)
    newer["spec"]["nodeName"] = "elsewhere"
    return [resource_slice("n", gpus(1), generation=1, slice_count=slice_count), newer]


def shareable(**policy):
    memory = {"value": "80Gi"} | ({"requestPolicy": policy} if policy else {})
    return [{"name": "gpu-0", "allowMultipleAllocations": True, "capacity": {"memory": memory}}]


@pytest.mark.parametrize(
    ("slices", "asked", "version", "expected"),
    [
        ([HALF_PUBLISHED], {}, None, ["TOO_FEW_DEVICES", "UNUSABLE_POOL"]),
        ([HALF_PUBLISHED], {}, (1, 35, 0), ["TOO_FEW_DEVICES", "UNUSABLE_POOL"]),
        ([HALF_PUBLISHED], {}, (1, 34, 3), "FITS"),
        ([resource_slice("n", gpus(1) * 2)], {}, None, ["TOO_FEW_DEVICES", "UNUSABLE_POOL"]),
        ([resource_slice("n", [partition("a", "1")])], {}, None, ["TOO_FEW_DEVICES", "UNUSABLE_POOL"]),
        (
            [resource_slice("n", [{"name": "a", "consumesCounters": [{"counterSet": "card"}]}])],
            {},
            None,
            ["TOO_FEW_DEVICES", "UNUSABLE_POOL"],
        ),
        (moving_pool(slice_count=1), {}, (1, 36, 2), "FITS"),
        (moving_pool(slice_count=2), {}, (1, 36, 2), ["TOO_FEW_DEVICES"]),
        (moving_pool(slice_count=2), {}, (1, 34, 3), "FITS"),
        (
            [resource_slice("n", gpus(1)), resource_slice("n", [], driver="nic.example.com", slice_count=2)],
            {"allocationMode": "All"},
            None,
            ["UNUSABLE_POOL"],
        ),
        (
            [resource_slice("n", gpus(4), name="old"), resource_slice("n", gpus(1), generation=2)],
            {"count": 2},
            None,
            ["TOO_FEW_DEVICES"],
        ),
    ],
)
def test_which_pools_count(slices, asked, version, expected):
    assert outcome(judged_claim(None, request(**asked), others=slices, server_version=version)) == expected


@pytest.mark.parametrize("own_slice", [False, True])
def test_partitions_share_their_counters(own_slice):
    slices = mig([partition("whole", "7"), partition("big", "4"), partition("small", "3")], own_slice)

    assert judged_claim(None, request(count=2), others=slices).fits
    assert outcome(judged_claim(None, request(count=3), others=slices)) == ["SHARED_COUNTERS"]
    assert outcome(judged_claim(None, request(), others=[*slices, allocated("o", "whole")])) == [
        "SHARED_COUNTERS"
    ]


def test_a_node_is_not_judged_by_one_that_differs_only_in_an_attribute_without_a_value():
    slices = [
        resource_slice(name, [{"name": "gpu-0", "attributes": {"model": value}}])
        for name, value in (("n", {"string": "a100"}), ("m", {}))
    ]
    simulation = simulate(node("n"), node("m"), device_class(), claim_template(), *slices)

    assert [simulation.count_copies(decode(pod("p", claim="one-gpu")), name) for name in "nm"] == [1, 0]


def test_a_tainted_partition_charges_no_counter():
    slices = mig([partition("sick", "7", taints=[taint("sick")]), partition("well", "7")], own_slice=True)

    assert judged_claim(None, request(), others=slices).fits


@pytest.mark.parametrize(
    ("policy", "amount", "copies"),
    [
        ({}, None, 1),
        ({}, "30Gi", 2),
        ({}, "81Gi", 0),
        ({"default": "10Gi"}, None, 8),
        ({"validValues": ["10Gi", "40Gi"]}, "11Gi", 2),
        ({"validValues": ["10Gi", "40Gi"]}, "41Gi", 0),
        ({"validRange": {"min": "10Gi", "step": "15Gi"}}, "11Gi", 3),
        ({"validRange": {"min": "20Gi"}}, "1Gi", 4),
        ({"validRange": {"min": "10Gi", "step": "15Gi", "max": "20Gi"}}, "11Gi", 0),
    ],
)
def test_consumable_capacity(policy, amount, copies):
    template = claim_template(capacity={"requests": {"memory": amount} if amount else {}})
    simulation = simulate(node("n"), device_class(), template, resource_slice("n", shareable(**policy)))

    assert simulation.count_copies(decode(pod("p", claim="one-gpu")), "n") == copies


@pytest.mark.parametrize(
    ("cluster", "copies"),
    [
        ({"server_version": (1, 36, 2)}, 2),
        ({"server_version": (1, 37, 0)}, 6),
        ({"server_version": (1, 36, 2), "settings": {"autoscalerVersion": "1.37"}}, 2),
        ({}, 2),
        ({"settings": {"autoscalerVersion": "1.37"}}, 6),
    ],
)
def test_a_range_steps_in_thousandths_from_kubernetes_1_37(cluster, copies):
    policy = {"default": "100m", "validRange": {"min": "100m", "step": "100m"}}
    capacity = {"cores": {"value": "2", "requestPolicy": policy}}
    slice_ = resource_slice("n", [{"name": "gpu", "allowMultipleAllocations": True, "capacity": capacity}])
    template = claim_template(capacity={"requests": {"cores": "250m"}})
    simulation = simulate(node("n"), device_class(), template, slice_, **cluster)

    assert simulation.count_copies(decode(pod("p", claim="one-gpu")), "n") == copies


@pytest.mark.parametrize(("amount", "expected"), [("20Gi", "FITS"), ("21Gi", ["DEVICE_CAPACITY"])])
def test_existing_shares_count(amount, expected):
    held = allocated("o", "gpu-0", shareID="1", consumedCapacity={"memory": "60Gi"})

    assert (
        outcome(judged_claim(shareable(), request(capacity={"requests": {"memory": amount}}), others=[held]))
        == expected
    )


@pytest.mark.parametrize("per_device", [False, True])
def test_devices_on_the_network_are_shared_by_the_nodes_that_reach_them(per_device):
    fabric = resource_slice(
        "fabric", [gpu | {"nodeSelector": IN_RACK} for gpu in gpus(1)] if per_device else gpus(1)
    )
    fabric["spec"] |= {"nodeName": None} | (
        {"perDeviceNodeSelection": True} if per_device else {"nodeSelector": IN_RACK}
    )
    racked = node_group(group(devices=0, labels={"rack": "1"}))
    simulation = simulate(
        node("n", labels={"rack": "1"}), node("m"), device_class(), claim_template(), fabric, groups=[racked]
    )
    asking, nodes = decode(pod("p", claim="one-gpu")), ["n", "m", simulation.add_node("gpu")]

    assert [simulation.count_copies(asking, name) for name in nodes] == [1, 0, 1]
    assert simulation.place(asking, "n").fits
    assert [simulation.count_copies(asking, name) for name in nodes] == [0, 0, 0]
