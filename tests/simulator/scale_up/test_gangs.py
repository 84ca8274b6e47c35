import pytest

from taintwise_simulator.cluster.cluster import NodeGroup
from taintwise_simulator.scale_up.gang import plan_gang
from taintwise_simulator.scale_up.order_ahead import nodes_needed
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.workloads.pod_groups import Gang
from tests.simulator.scale_up.plans import BASICS, bought, codes, gpu_pods, offer, planned, verdicts
from tests.simulator.scale_up.test_expander import option, review
from tests.simulator.workloads.kinds import QUEUED, custom, lws, pod_group, provisioning_request, template
from tests.support.engine import cluster_of, decode
from tests.support.manifests import ROOM, device_class, gpus, node, pod, resource_slice

FOUR = offer(maxSize=4)
ZONE = "topology.kubernetes.io/zone"
IN_ONE_ZONE = {"schedulingConstraints": {"topology": [{"key": ZONE}]}}


def ranks(count, group="ranks", name=None, claim="8-gpus", **spec):
    return gpu_pods(count, name or group, claim, schedulingGroup={"podGroupName": group}, **spec)


def gang(count, min_count=None, group="ranks", **spec):
    return [pod_group(group, min_count or count), *ranks(count, group, **spec)]


def kueue_group(count, total=None, **metadata):
    marks = {
        "labels": {"kueue.x-k8s.io/pod-group-name": "ranks"},
        "annotations": {"kueue.x-k8s.io/pod-group-total-count": str(total or count)},
    }
    return [pod(f"p-{index}", marks | metadata, claim="8-gpus") for index in range(count)]


def gpu_node(name, devices=8, **labels):
    return [node(name, labels=labels), resource_slice(name, gpus(devices))]


@pytest.mark.parametrize(
    ("objects", "nodes", "expected"),
    [
        (gang(4), 4, {"NEEDS_NODES": 4}),
        (gang(6), 0, {"CANNOT_FIT": 6}),
        (gang(6, min_count=3), 4, {"NEEDS_NODES": 4, "CANNOT_FIT": 2}),
        ([*gang(5), *gpu_node("a")], 4, {"NEEDS_NODES": 4, "FITS_NOW": 1}),
        ([*gang(6), *gpu_node("a")], 0, {"CANNOT_FIT": 6}),
        ([*gang(4, 5), *gpu_node("a"), *ranks(1, name="old", nodeName="a")], 4, {"NEEDS_NODES": 4}),
        (gang(3, min_count=4), 0, {"IGNORED": 3}),
        (ranks(2), 0, {"CANNOT_FIT": 2}),
        ([pod_group(), *ranks(6)], 4, {"NEEDS_NODES": 4, "CANNOT_FIT": 2}),
        ([*gang(3), *gang(3, group="second")], 3, {"NEEDS_NODES": 3, "CANNOT_FIT": 3}),
        ([*gang(6), *gpu_pods(8)], 1, {"CANNOT_FIT": 6, "NEEDS_NODES": 8}),
        ([*gang(4), *gpu_pods(1, priority=9)], 1, {"CANNOT_FIT": 4, "NEEDS_NODES": 1}),
        ([*gang(2, claim="2-gpus"), *gpu_pods(4)], 1, {"NEEDS_NODES": 6}),
        ([*gang(2, 3), *ranks(1, name="odd", nodeSelector={"no": "node"})], 0, {"CANNOT_FIT": 3}),
        ([*gang(8, claim="4-gpus"), *ranks(4, name="big", cpu="2")], 4, {"NEEDS_NODES": 8, "CANNOT_FIT": 4}),
        (
            [custom("StatefulSet", metadata=QUEUED, replicas=5, template=template(claim="8-gpus"))],
            0,
            {"CANNOT_FIT": 5},
        ),
        (kueue_group(4), 4, {"NEEDS_NODES": 4}),
        (kueue_group(5), 0, {"CANNOT_FIT": 5}),
        (kueue_group(3, total=4), 0, {"IGNORED": 3}),
        (kueue_group(3, total=4, uid="admitted"), 3, {"NEEDS_NODES": 3}),
        (kueue_group(2, total="two"), 0, {"IGNORED": 2}),
        (
            [lws(3, 2, worker=template(claim="8-gpus"), metadata=QUEUED)],
            3,
            {"NEEDS_NODES": 3, "CANNOT_FIT": 3},
        ),
        (provisioning_request(4, claim="8-gpus"), 4, {"NEEDS_NODES": 4}),
        (provisioning_request(5, claim="8-gpus"), 0, {"CANNOT_FIT": 5}),
        (provisioning_request(1, "check-capacity.autoscaling.x-k8s.io"), 0, {"CANNOT_FIT": 1}),
        (provisioning_request(1, "queued.example.com"), 0, {"IGNORED": 1}),
    ],
)
def test_a_gang_is_bought_whole_or_not_at_all(objects, nodes, expected):
    result = planned(*objects, groups=[FOUR])

    assert (sum(bought(result).values()), verdicts(result)) == (nodes, expected)
    assert sum(each.pods for each in result.scale_ups) == expected.get("NEEDS_NODES", 0)


def test_every_pod_of_a_refused_gang_says_why():
    result = planned(*gang(6), groups=[FOUR])

    assert {tuple(codes(each)) for each in result.pods} == {("GANG_DOES_NOT_FIT", "MAX_SIZE")}
    assert "PodGroup default/ranks needs a place for 6 pods at once, and finds 4" in str(result)


def test_a_group_that_we_know_nothing_of_leaves_the_gang_undecided():
    unknown = NodeGroup("other", max_size=9)

    result = planned(*gang(6), groups=[FOUR, unknown])

    assert (bought(result), verdicts(result)) == ({}, {"UNKNOWN": 6})


def test_the_pods_that_consume_a_request_do_not_buy_again():
    consumer = pod(
        "p", {"annotations": {"autoscaling.x-k8s.io/consume-provisioning-request": "w"}}, claim="8-gpus"
    )

    assert bought(planned(*provisioning_request(1, claim="8-gpus"), consumer, groups=[FOUR])) == {"gpu": 1}


@pytest.mark.parametrize(
    ("limits", "expected"),
    [
        ({}, {"small": 4}),
        ({"maxNodesPerScaleup": 1}, {"small": 4}),
        ({"maxNodesTotal": 2}, {"large": 2}),
        ({"maxNodesTotal": 1}, {}),
    ],
)
def test_a_gang_keeps_within_the_limits(limits, expected):
    groups = [offer("small", 4, price=1.0), offer("large", 8, price=9.0)]

    result = planned(*gang(4, claim="4-gpus"), groups=groups, settings={"limits": limits})

    assert bought(result) == expected
    assert ("CLUSTER_LIMIT" in codes(result.pods[0])) == (not expected)


def test_a_launcher_does_not_take_the_room_of_a_worker():
    small = node("z", room=ROOM | {"cpu": "1"})
    members = [*ranks(1, name="a", claim=None, cpu="1"), *ranks(1, name="b", cpu="32")]

    assert verdicts(planned(pod_group(min_count=2), *members, *gpu_node("a"), small)) == {"FITS_NOW": 2}


def test_a_topology_constraint_keeps_the_gang_in_one_domain():
    groups = [offer(zone, labels={ZONE: zone}, maxSize=2, price=p) for zone, p in (("a", 1.0), ("b", 2.0))]
    group = pod_group(min_count=3, **IN_ONE_ZONE)

    assert bought(planned(group, *ranks(3), groups=groups)) == {}
    assert bought(planned(group, *ranks(3), *gpu_node("n", **{ZONE: "b"}), groups=groups)) == {"b": 2}


def test_a_refused_gang_leaves_the_simulation_as_it_was():
    simulation = Simulation(cluster_of(*BASICS, groups=[FOUR]))
    pods = [decode(each) for each in gpu_pods(5, claim="8-gpus")]

    assert bought(plan_gang(simulation, Gang("five", pods, 5))) == {}
    assert simulation.node_names() == []
    assert bought(plan_gang(simulation, Gang("four", pods[:4], 4))) == {"gpu": 4}
    assert simulation.headroom("gpu") == 0


@pytest.mark.parametrize(("size", "nodes"), [(4, 4), (5, 0)])
def test_only_a_whole_gang_is_ordered_ahead(size, nodes):
    cluster = cluster_of(*BASICS, *gang(size), groups=[FOUR], settings={"orderAhead": True})

    assert nodes_needed(cluster, "gpu") == nodes


@pytest.mark.parametrize(
    ("objects", "groups", "limits", "is_kept"),
    [
        (gang(4), [FOUR], {}, True),
        (gang(5), [FOUR], {}, False),
        (kueue_group(5), [FOUR], {}, False),
        (gang(5), [FOUR, offer("other", maxSize=1)], {}, True),
        (gang(4), [FOUR], {"maxNodesTotal": 3}, False),
        (gang(4), [FOUR], {"maxNodesPerScaleup": 1}, True),
        (gang(5, min_count=4), [FOUR], {}, True),
        (ranks(5), [FOUR], {}, True),
    ],
)
def test_the_expander_vetoes_only_a_gang_that_can_never_fit(objects, groups, limits, is_kept):
    one_node = option("gpu", 1, objects[-1:])

    best, reasons = review([one_node], *objects, groups=groups, settings={"limits": limits})

    assert (best, reasons) == ((["gpu"], []) if is_kept else ([], ["GANG_DOES_NOT_FIT"]))


def test_another_pod_keeps_an_option_that_a_gang_is_in():
    objects = [*gang(5), pod("loose")]

    assert review([option("gpu", 2, objects[-2:])], *objects, groups=[FOUR])[0] == ["gpu"]


def test_the_expander_trusts_the_autoscalers_node_over_our_template():
    objects = gang(2, nodeSelector={"learned": "yes"})
    offered = option("gpu", 1, objects[-1:], like=node("copy", labels={"learned": "yes"}))

    assert review([offered], *objects, groups=[FOUR])[0] == ["gpu"]


@pytest.mark.parametrize(("entry", "fitting"), [("gpu", 3), ("other", 1)])
def test_pods_share_the_claim_that_their_group_lists_too(entry, fitting):
    group = pod_group(resourceClaims=[{"name": entry, "resourceClaimTemplateName": "one-gpu"}])

    result = planned(group, *ranks(3, claim="one-gpu"), *gpu_node("a", devices=1))

    assert verdicts(result)["FITS_NOW"] == fitting


def test_a_compute_domain_stands_for_its_claim_template():

    domain = custom("ComputeDomain", channel={"resourceClaimTemplate": {"name": "link"}})
    channels = device_class("compute-domain-default-channel.nvidia.com")

    assert bought(planned(domain, channels, *gpu_pods(3, claim="link"), groups=[offer(devices=1)])) == {
        "gpu": 3
    }


def test_each_exclusive_replica_takes_a_domain_of_its_own():
    exclusive = {"annotations": {"leaderworkerset.sigs.k8s.io/exclusive-topology": "kubernetes.io/hostname"}}

    assert bought(planned(lws(2, 3, metadata=exclusive), groups=[FOUR])) == {"gpu": 3}


SMALL = ROOM | {"cpu": "4", "memory": "16Gi"}


@pytest.mark.parametrize(
    "groups",
    [
        [offer("cpu", 0), offer("gpu", 1, room=SMALL), offer("big", 8)],
        [offer("cpu", 0, price=1.0), offer("gpu", 0, room=SMALL | {"nvidia.com/gpu": "1"}), offer("big", 8)],
        [offer("cpu", 0, room=ROOM | {"example.com/eni": "9"}), offer("gpu", 1, room=SMALL)],
    ],
)
def test_without_prices_cpu_pods_leave_the_gpus_alone(groups):
    web = [pod("web", cpu="3")]

    assert bought(planned(*web, groups=groups)) == {"cpu": 1}
    assert review([option(group.id, 1, web) for group in groups], groups=groups)[0] == ["cpu"]
    assert bought(planned(*web, groups=groups[1:2])) == {"gpu": 1}
