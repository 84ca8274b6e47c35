import itertools

import pytest

from taintwise_simulator.topology.place import place
from tests.simulator.topology.gangs import (
    BLOCK,
    HOST,
    IN_A_RACK,
    RACK,
    counts,
    flavor,
    host,
    job,
    labels,
    placed,
    pod_set,
    template,
    workload,
)
from tests.simulator.workloads.kinds import custom, lws
from tests.support.engine import cluster_of, node_group
from tests.support.manifests import ROOM, group, pod

TOGETHER = template({**IN_A_RACK, "group-name": "g"})
PLAIN = flavor(topologyName=None)


def test_each_replica_of_a_leader_worker_set_gets_a_domain():
    serve = lws(3, 2, TOGETHER, TOGETHER, name="train")

    answer = placed(serve, host("a", "r1"), host("b", "r2", cpu=3))

    assert {each.name: counts(each) for each in answer.pod_sets} == {
        "leader-0": {"b": 1},
        "worker-0": {"b": 2},
        "leader-1": {"a": 1},
        "worker-1": {"a": 2},
    }
    assert not placed(serve, host("a", "r1"), host("b", "r2", cpu=2)).fits


def test_a_workload_that_runs_does_not_compete_with_itself():
    own = pod("p", {"labels": {"leaderworkerset.sigs.k8s.io/name": "train"}}, cpu="4", nodeName="a")

    assert placed(lws(4, worker=template(), name="train"), host("a"), own).fits
    assert not placed(job(4), host("a"), own).fits


def test_pod_sets_have_kueues_names():
    specs = {"Worker": {"replicas": 2, "template": template()}, "Master": {"template": template()}}
    torch = custom("PyTorchJob", "train", pytorchReplicaSpecs=specs)
    wrapped = custom("AppWrapper", "train", components=[{"template": torch}])

    assert [(p.name, p.count) for p in placed(torch, host("a")).pod_sets] == [("master", 1), ("worker", 2)]
    assert [p.name for p in placed(wrapped, host("a")).pod_sets] == ["train-0", "train-1"]


def test_a_flavor_without_a_topology_takes_any_of_its_nodes():
    nodes = (host("a", labels={"pool": "gpu"}), host("b", "r2"), host("other", labels={}))

    answer = placed(job(7, {}), PLAIN, *nodes)

    assert (answer.fits, sum(counts(answer).values()), set(counts(answer))) == (True, 7, {"a", "b"})
    assert (answer.kueue.differs, answer.warnings) == (False, ())


def test_without_a_topology_kueue_admits_what_has_no_room():
    more = node_group(group(labels={"pool": "gpu"}, room=ROOM | {"cpu": "4"}))

    answer = placed(job(9, {}), PLAIN, host("a"), groups=[more])

    assert (answer.fits, answer.kueue.fits, answer.scale_ups[0].nodes) == (False, True, 2)
    assert "looks at no node" in answer.warnings[0]


def test_flavors_with_a_topology_come_first():
    assert placed(job(1, {}), flavor("a-plain", topologyName=None), host("a")).flavor == "gpu"


def test_a_group_needs_no_constraint():
    free = {"group-name": "g"}

    answer = placed(workload(pod_set("l", 1, free), pod_set("w", 7, free)), host("a"), host("b", "r2"))

    assert counts(answer) == {"a": 4, "b": 4}


@pytest.mark.parametrize("level", [RACK, HOST])
def test_a_group_with_slices_fits_exactly_when_some_assignment_does(level):
    asks = {"required-topology": BLOCK, "group-name": "g"}
    gang = workload(
        pod_set("l", 1, asks), pod_set("w", 4, asks | {"slice-required-topology": level, "slice-size": "2"})
    )

    def fits(a, b, c):
        left = [(a - 1, b, c), (a, b - 1, c), (a, b, c - 1)]
        domains = [(x + y, z) if level == RACK else (x, y, z) for x, y, z in left if min(x, y, z) >= 0]
        return any(sum(room // 2 for room in rooms) >= 2 for rooms in domains)

    more = node_group(group(labels=labels("r2"), room=ROOM | {"cpu": "3"}))
    for a, b, c in itertools.product(range(4), repeat=3):
        answer = placed(gang, host("a", cpu=a), host("b", cpu=b), host("c", "r2", cpu=c), groups=[more])

        assert answer.fits == fits(a, b, c), (a, b, c)
        assert sum(counts(answer).values()) == 5 if answer.fits else answer.scale_ups, (a, b, c)


@pytest.mark.parametrize("kind", ["lws", "LeaderWorkerSets", "leaderworkersets.v1.leaderworkerset.x-k8s.io"])
def test_kinds_are_spelled_as_for_kubectl(kind):
    assert place(cluster_of(PLAIN, lws(1), host("a")), kind, "w").fits
