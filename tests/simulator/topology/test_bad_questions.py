import pytest

from taintwise_simulator.topology.place import place
from taintwise_simulator.topology.request import PlacementError
from tests.simulator.topology.gangs import (
    BLOCK,
    HOST,
    IN_A_RACK,
    RACK,
    flavor,
    job,
    placed,
    pod_set,
    topology,
    workload,
)
from tests.support.engine import cluster_of

GROUPED = {**IN_A_RACK, "group-name": "g"}


def sliced(level=HOST, size="2"):
    return {"slice-required-topology": level, "slice-size": size}


def layered(*layers):
    entries = ", ".join(f'{{"topology": "{level}", "size": {size}}}' for level, size in layers)
    return {"slice-required-topology-constraints": f"[{entries}]"}


@pytest.mark.parametrize(
    ("gang", "message"),
    [
        (job(4, {**IN_A_RACK, "preferred-topology": RACK}), "exclude each other"),
        (job(4, {"unconstrained-topology": "yes"}), 'write "true" or "false"'),
        (job(4, {"required-topology": "row"}), "names the level 'row'"),
        (job(4, {"slice-size": "2"}), "go together"),
        (job(4, sliced(size="two")), "whole number"),
        (job(4, sliced(size="0")), "size of 0"),
        (job(4, sliced(size="3")), "3 does not divide 4"),
        (job(4, IN_A_RACK | sliced(BLOCK)), "is above"),
        (job(4, sliced() | layered((HOST, 2))), "exclude each other"),
        (job(4, {"slice-required-topology-constraints": "{"}), "JSON list"),
        (job(4, layered((HOST, 4), (RACK, 2))), "is not below"),
        (job(6, layered((RACK, 3), (HOST, 2))), "2 does not divide 3"),
        (job(4, GROUPED), "exactly two"),
        (job(-1), "0 to 150000"),
        (job(2**31 - 1), "0 to 150000"),
        (workload(), "no PodSet"),
        (workload(pod_set("x", 1), pod_set("x", 1)), "same name"),
        (workload(pod_set("x", 2, GROUPED), pod_set("y", 2, GROUPED)), "needs a leader"),
        (
            workload(pod_set("x", 1, GROUPED), pod_set("y", 2, GROUPED | {"required-topology": HOST})),
            "different",
        ),
    ],
)
def test_a_contradictory_gang(gang, message):
    with pytest.raises(PlacementError, match=message):
        placed(gang)


@pytest.mark.parametrize(
    ("objects", "named", "message"),
    [
        ([], "tpu", "tpu: it does not exist"),
        ([flavor(topologyName=None)], "gpu", "it has no topologyName"),
        ([flavor(topologyName=None)], None, "asks for a topology"),
        ([flavor(topologyName="gone")], None, "Topology gone does not exist"),
        ([topology(HOST, RACK)], None, "last if at all"),
        ([topology(RACK, RACK)], None, "different levels"),
    ],
)
def test_an_unusable_flavor(objects, named, message):
    with pytest.raises(PlacementError, match=message):
        placed(job(1), *objects, in_flavor=named)


def test_finding_the_gang():
    def found(*question, namespaces=("x", "y")):
        jobs = (job(1, namespace=namespace) for namespace in namespaces)
        return place(cluster_of(topology(RACK), flavor(), *jobs), *question).gang

    assert found("jobs.batch", "train", "y") == "y/train"
    assert found("job", "train", namespaces=["x"]) == "x/train"
    assert found("Job", "train", namespaces=["x", "default"]) == "default/train"
    for question, message in [
        (("job", "train"), "each of x, y"),
        (("job", "train", "z"), "in namespace z"),
        (("jobset", "train"), "no JobSet named train"),
        (("deployment", "train"), "cannot place"),
    ]:
        with pytest.raises(PlacementError, match=message):
            found(*question)
