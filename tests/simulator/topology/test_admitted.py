"""Room that other Workloads hold, and room that the gang itself holds."""

import pytest

from tests.simulator.topology.gangs import HOST, RACK, counts, host, job, placed, pod_set, workload
from tests.support.manifests import pod, taint

V1BETA1 = {"levels": [HOST], "domains": [{"values": ["n-a"], "count": 3}]}
NAMES = {"individual": {"prefix": "n-", "roots": ["a", "gone"]}}
V1BETA2 = {
    "levels": [HOST],
    "slices": [{"domainCount": 2, "valuesPerLevel": [NAMES], "podCounts": {"universal": 3}}],
}
BY_RACK = {
    "levels": [RACK],
    "slices": [{"domainCount": 1, "valuesPerLevel": [{"universal": "r1"}], "podCounts": {"individual": [3]}}],
}
TRAIN = {"ownerReferences": [{"kind": "Job", "name": "train", "controller": True}]}


def admitted(assignment, name="other", **status):
    admission = {"podSetAssignments": [{"name": "main", "topologyAssignment": assignment}]}
    return workload(pod_set("main", 3), name=name, status={"admission": admission, **status})


def pod_of(workload_name, **metadata):
    metadata["annotations"] = {"kueue.x-k8s.io/workload": workload_name}
    return pod("p", metadata, cpu="1", nodeName="n-a")


@pytest.mark.parametrize(
    ("objects", "room"),
    [
        ([admitted(V1BETA1)], 1),
        ([admitted(V1BETA2)], 1),
        ([admitted(BY_RACK)], 1),
        ([admitted(V1BETA1), pod_of("other")], 1),
        ([admitted(V1BETA1), pod_of("third")], 0),
        ([admitted(V1BETA1, conditions=[{"type": "Finished", "status": "True"}])], 4),
    ],
    ids=["v1beta1", "v1beta2", "by rack", "its pods count once", "other pods count too", "finished"],
)
def test_an_admitted_workload_holds_its_room(objects, room):
    assert placed(job(9), host("n-a"), *objects).shortfall.available == room


@pytest.mark.parametrize("closed", [{"unschedulable": True}, {"taints": [taint("example.com/held")]}])
def test_room_in_a_rack_is_held_on_nodes_that_the_pods_can_use(closed):
    assert placed(job(9), host("n-a", **closed), host("n-b"), admitted(BY_RACK)).shortfall.available == 1


def test_a_running_job_does_not_compete_with_itself():
    own = admitted(V1BETA1, "job-train")
    own["metadata"] |= TRAIN
    assert counts(placed(job(4), host("n-a"), own, pod_of("job-train", **TRAIN))) == {"n-a": 4}


def test_nor_does_an_admitted_workload():
    answer = placed(admitted(V1BETA1, "train"), host("n-a", cpu=3), pod_of("train"))
    assert (counts(answer), answer.kueue.differs) == ({"n-a": 3}, False)
