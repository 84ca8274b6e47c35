"""Where a request's pods go, by the topology of its Workload."""

import pytest

from taintwise_simulator.cluster.cluster import GroupStatus, Outage
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.provisioning.report import plan_with_requests
from taintwise_simulator.provisioning.request_plans import Supply, assess_requests
from taintwise_simulator.provisioning.veto import judge_option
from taintwise_simulator.reports.explain_workload import explain_workload
from taintwise_simulator.scale_up.expander import Option, OptionJudge
from tests.simulator.topology.gangs import BLOCK, HOST, RACK, flavor, host, labels, topology, workload
from tests.support import manifests
from tests.support.engine import NOW, cluster_of, decode, node_group
from tests.support.provisioning import EIGHT_GPUS, ON, consumer, pod_template, request

TEMPLATE = "ppt-train-main"
OWNED = {"ownerReferences": [{"kind": "Workload", "name": "train", "controller": True}]}


def rack(name, *, entry=None, **fields):
    return node_group(manifests.group(name, **{"labels": labels(name), **(entry or {})}), **fields)


def gpu_host(name, rack_name, tainted=0):
    devices = manifests.gpus(8, taints=[manifests.taint("xid")], tainted=tainted)
    return host(name, rack_name, cpu=32), manifests.resource_slice(name, devices)


def cluster(count, *objects, groups=(), settings=None, cpu="30", **fields):
    pod_set = {"name": "main", "count": count, "topologyRequest": {"required": RACK}}
    admission = {"podSetAssignments": [{"name": "main", "flavors": {"cpu": "gpu"}}]}
    return cluster_of(
        *(topology(BLOCK, RACK, HOST), flavor(), manifests.device_class(), EIGHT_GPUS),
        *(workload(pod_set, status={"admission": admission}), pod_template(TEMPLATE, cpu=cpu)),
        request("train", {TEMPLATE: count}, **OWNED) | fields,
        *objects,
        groups=groups,
        settings={"provisioning": ON, **(settings or {})},
    )


def plan(*arguments, **keys):
    [found] = assess_requests(cluster(*arguments, **keys), {}, (), (), {}).requests
    return found


@pytest.mark.parametrize(
    ("groups", "orders"),
    [
        ([rack("r1", hourly_price=1), rack("r2", hourly_price=2)], {"r1": 3}),
        ([rack("r1", hourly_price=1, max_size=2), rack("r2", hourly_price=2)], {"r2": 3}),
        ([rack("r1", hourly_price=1), rack("r2", hourly_price=2, priority=1)], {"r2": 3}),
        ([rack("r1", outage=Outage(GroupStatus.BRAKED, "braked")), rack("r2", hourly_price=9)], {"r2": 3}),
        ([rack("r1", target_size=2, upcoming=2), rack("r2")], {"r1": 1}),
    ],
)
def test_the_whole_gang_is_bought_in_one_domain(groups, orders):
    assert plan(3, groups=groups).placement.orders == orders


@pytest.mark.parametrize(
    ("groups", "settings", "cause"),
    [
        ([rack("r1", max_size=2), rack("r2", max_size=2)], {}, "maximum size of 2"),
        ([rack("r1", entry={"labels": {"pool": "gpu", BLOCK: "b1"}})], {}, f"lacks the label {RACK}"),
        ([rack("r1", outage=Outage(GroupStatus.BRAKED, "the brake is on"))], {}, "r1: the brake is on"),
        ([rack("r1")], {"limits": {"maxNodesTotal": 2}}, "allows no more"),
    ],
)
def test_no_domain_is_promised_that_no_group_can_fill(groups, settings, cause):
    found = plan(3, groups=groups, settings=settings)
    assert (found.supply, found.placement.orders) == (Supply.REFUSED, {})
    assert cause in "; ".join(reason.message for reason in found.placement.refusals)


def test_the_details_name_the_domain_whose_devices_work():
    nodes = (*gpu_host("a", "r1", 1), *gpu_host("b", "r1"), *gpu_host("c", "r2"), *gpu_host("d", "r2"))
    found = plan(2, *nodes)
    assert (found.supply, found.nodes, found.details) == (Supply.READY, ["c", "d"], {BLOCK: "b1", RACK: "r2"})


@pytest.mark.parametrize(("cpu", "differs"), [("30", False), ("1", True)])
def test_it_foresees_that_kueue_would_crowd_the_pods_on_one_node(cpu, differs):
    assert plan(2, *gpu_host("a", "r1"), *gpu_host("b", "r1"), cpu=cpu).placement.kueue_differs is differs


def test_the_rest_of_a_gang_joins_the_domain_in_which_it_has_begun():
    begun = (*gpu_host("a", "r2"), consumer("first", "train", nodeName="a"))
    groups = [rack("r1", hourly_price=1), rack("r2", hourly_price=2)]
    assert plan(3, *begun, groups=groups).placement.orders == {"r2": 2}


def test_plan_and_explain_follow_the_topology():
    waiting = {"conditions": [{"type": "Provisioned", "status": "False", "message": "nodes are coming"}]}
    groups = [rack("r1", hourly_price=1, max_size=2), rack("r2", hourly_price=2)]
    given = cluster(3, consumer("early", "train"), groups=groups, status=waiting)
    plan = plan_with_requests(given)
    assert [(each.node_group, each.nodes, each.pods) for each in plan.scale_ups] == [("r2", 3, 3)]
    assert [each.verdict for each in plan.pods] == ["IGNORED", *["NEEDS_NODES"] * 3]
    answer = explain_workload(given, given.snapshot.of(ProvisioningRequest)["default/train"])
    assert "nodes are coming" in answer.summary


@pytest.mark.parametrize(
    ("name", "condition", "settings", "is_vetoed"),
    [
        ("train", "Accepted", {}, True),
        ("train", "Provisioned", {}, True),
        ("train", "Failed", {}, True),
        ("train", "BookingExpired", {}, False),
        ("not-seen-yet", "Accepted", {}, True),
        ("train", "Accepted", {"provisioning": {}}, False),
    ],
)
def test_the_expander_leaves_a_requests_pods_to_the_request(name, condition, settings, is_vetoed):
    pod = consumer("early", name)
    pod["metadata"]["creationTimestamp"] = NOW.isoformat()
    status = {"conditions": [{"type": condition, "status": "True"}]}
    given = cluster(1, pod, groups=[rack("r1")], settings=settings, status=status)
    judge = OptionJudge(given, {"default/early"}, (), lambda: None)
    assert judge_option(judge, Option("r1", 1, [decode(pod)], None), given).is_vetoed is is_vetoed
