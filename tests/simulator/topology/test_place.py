"""Gangs on nodes that exist, and where Kueue would answer otherwise."""

import pytest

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
from tests.support.manifests import gpus, manifest, node, pod, resource_slice, rule, taint

ANYWHERE = {"unconstrained-topology": "true"}
HOSTS = [host("a", cpu=3), host("b", cpu=3), host("c", cpu=2), host("d", cpu=1)]
TAINTED = {"taints": [taint("reserved")]}
TOLERANT = [{"key": "reserved", "operator": "Exists"}]
IN_PAIRS = {**IN_A_RACK, "slice-required-topology": HOST, "slice-size": "2"}
LAYERS = f'[{{"topology": "{RACK}", "size": 4}}, {{"topology": "{HOST}", "size": 2}}]'
AS_KUEUE = {
    "the tightest rack": (job(5), [host("a", "r1", 8), host("b", "r2", 5), host("c", "r3", 4)], {"b": 5}),
    "best fit in a rack": (job(7), HOSTS, {"a": 3, "b": 3, "d": 1}),
    "unconstrained, the smallest first": (job(7, ANYWHERE), HOSTS, {"a": 3, "b": 1, "c": 2, "d": 1}),
    "unconstrained, on one host": (job(3, ANYWHERE), HOSTS, {"a": 3}),
    "no annotation is unconstrained": (job(3, {}), HOSTS, {"a": 3}),
    "preferred widens": (
        job(6, {"preferred-topology": RACK}),
        [host("a"), host("b", "r2")],
        {"a": 4, "b": 2},
    ),
    "one rack name in two blocks": (job(6), [host("a"), host("b", block="b2")], {}),
    "host slices of two on 3 and 3": (job(6, IN_PAIRS), HOSTS[:2], {}),
    "slices alone may span blocks": (
        job(8, {"slice-required-topology": RACK, "slice-size": "4"}),
        [host("a", cpu=5), host("b", cpu=5, block="b2")],
        {"a": 4, "b": 4},
    ),
    "layers of slices": (
        job(4, {"slice-required-topology-constraints": LAYERS}),
        HOSTS[:2],
        {"a": 2, "b": 2},
    ),
    "a taint excludes": (job(1), [host("a", **TAINTED)], {}),
    "the pod tolerates it": (job(1, tolerations=TOLERANT), [host("a", **TAINTED)], {"a": 1}),
    "only the flavor tolerates it": (job(1), [host("a", **TAINTED), flavor(tolerations=TOLERANT)], {"a": 1}),
    "each tolerates one of two": (
        job(1, tolerations=[{"key": "other", "operator": "Exists"}]),
        [host("a", taints=[taint("reserved"), taint("other")]), flavor(tolerations=TOLERANT)],
        {"a": 1},
    ),
    "a soft taint": (job(1), [host("a", taints=[taint("soft", "PreferNoSchedule")])], {"a": 1}),
    "the flavor's own taint": (job(1), [host("a"), flavor(nodeTaints=[taint("reserved")])], {}),
    "a node selector": (job(1, nodeSelector={HOST: "b"}), HOSTS, {"b": 1}),
    "a selector against the flavor": (job(1, nodeSelector={"pool": "cpu"}), HOSTS, {}),
    "a level's label is missing": (job(1, ANYWHERE), [node("a", labels={"pool": "gpu", RACK: "r1"})], {}),
    "another flavor's node": (job(1), [host("a", labels=labels("r1") | {"pool": "cpu"})], {}),
    "unready and cordoned nodes": (job(1), [host("a", ready="False"), host("b", unschedulable=True)], {}),
    "bound pods take room": (job(4), [host("a"), pod("p", cpu="1", nodeName="a", priority=-100)], {}),
    "each pod takes a place": (job(3), [host("a", room={"cpu": "9", "pods": "2"})], {}),
}


@pytest.mark.parametrize(("gang", "objects", "expected"), AS_KUEUE.values(), ids=AS_KUEUE)
def test_as_kueue_does(gang, objects, expected):
    answer = placed(gang, *objects)
    assert (answer.fits, counts(answer), answer.levels) == (bool(expected), expected, (HOST,))
    assert (answer.kueue.fits, counts(answer.kueue), answer.kueue.differs) == (
        bool(expected),
        expected,
        False,
    )
    assert (answer.shortfall is None) == answer.fits


def test_without_the_hostname_all_levels_are_named():
    answer = placed(job(6), host("a"), host("b"), levels=(BLOCK, RACK))
    assert (answer.levels, counts(answer), answer.kueue.differs) == ((BLOCK, RACK), {"b1/r1": 6}, False)
    assert sorted(each.count for each in answer.pod_sets[0].nodes) == [2, 4]


def with_gpus(name, rack="r1"):
    return [host(name, rack), resource_slice(name, gpus(2))]


APART = {"labelSelector": {"matchLabels": {"app": "x"}}, "topologyKey": HOST}
BEYOND_KUEUE = {
    "fragmentation": (job(1, cpu="4"), HOSTS[:2], {}, "INSUFFICIENT_RESOURCE"),
    "every node tainted": (job(1), [host("a", **TAINTED)], {}, "NODE_TAINT"),
    "a selector": (job(1, nodeSelector={"disk": "ssd"}), HOSTS, {}, "NODE_SELECTOR"),
    "another rack is free of taints": (job(1), [host("a", **TAINTED), host("b", "r2")], {"r2": 1}, None),
    "no devices": (job(1, claim="one-gpu"), HOSTS, {}, "TOO_FEW_DEVICES"),
    "too few devices": (job(3, claim="one-gpu"), with_gpus("a"), {}, None),
    "tainted devices": (
        job(1, claim="one-gpu"),
        [*with_gpus("a"), rule("freeze", pool="a")],
        {},
        "DEVICE_TAINT",
    ),
    "another rack has clean devices": (
        job(2, claim="one-gpu"),
        [*with_gpus("a"), *with_gpus("b", "r2"), rule("freeze", pool="a", device="gpu-0")],
        {"r2": 2},
        None,
    ),
    "one pod to a node": (
        job(
            3,
            meta={"labels": {"app": "x"}},
            affinity={"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [APART]}},
        ),
        HOSTS[:2],
        {},
        None,
    ),
}


@pytest.mark.parametrize(("gang", "objects", "expected", "code"), BEYOND_KUEUE.values(), ids=BEYOND_KUEUE)
def test_beyond_kueue(gang, objects, expected, code):
    answer = placed(gang, *objects, levels=(RACK,))
    assert (answer.fits, counts(answer)) == (bool(expected), expected)
    assert [reason.code for reason in answer.reasons] == ([code] if code else [])
    assert (answer.kueue.differs, list(counts(answer.kueue))) == (True, ["r1"])
    assert "Kueue itself would admit this gang on r1" in answer.warnings[0]


def test_pods_that_share_one_local_claim_are_not_spread_over_nodes():
    shared = manifest("ResourceClaim", "shared", {"namespace": "default"})
    shared["spec"] = {
        "devices": {"requests": [{"name": "g", "exactly": {"deviceClassName": "gpu.example.com"}}]}
    }
    gang = job(6, resourceClaims=[{"name": "g", "resourceClaimName": "shared"}])
    answer = placed(gang, shared, *with_gpus("a"), *with_gpus("b"))
    assert (answer.fits, [r.code for r in answer.reasons]) == (
        False,
        ["NOT_MODELLED", "CLAIM_ALLOCATED_ELSEWHERE"],
    )


def test_a_job_set_places_its_jobs_in_order():
    def replicated(name, replicas, **spec):
        return {"name": name, "replicas": replicas, "template": {"spec": {"template": template(), **spec}}}

    jobs = [replicated("x", 2, parallelism=9, completions=2), replicated("none", 0), replicated("y", 3)]
    gang = manifest("JobSet", "train", {"namespace": "default"}, spec={"replicatedJobs": jobs})
    answer = placed(gang | {"apiVersion": "jobset.x-k8s.io/v1alpha2"}, host("a", cpu=5), host("b", "r2", 9))
    assert {each.name: counts(each) for each in answer.pod_sets} == {"x": {"a": 4}, "y": {"b": 3}}
    assert (counts(answer), answer.kueue.differs) == ({"a": 4, "b": 3}, False)


def test_a_leader_shares_the_domain_of_its_workers():
    together = {**IN_A_RACK, "group-name": "g"}
    gang = workload(pod_set("leader", 1, together, cpu="2"), pod_set("workers", 4, together))
    answer = placed(gang, host("a", cpu=5), host("b", "r2"), host("c", "r2", 2))
    assert {each.name: counts(each) for each in answer.pod_sets} == {
        "leader": {"b": 1},
        "workers": {"b": 2, "c": 2},
    }
    assert not answer.kueue.differs


def test_a_workloads_own_request_wins_over_annotations():
    gang = workload(pod_set("main", 6, ANYWHERE) | {"topologyRequest": {"required": RACK}})
    answer = placed(gang, host("a"), host("b", "r2"))
    assert (answer.shortfall.needed, answer.shortfall.available, answer.shortfall.domain) == (
        6,
        4,
        ("b1", "r1"),
    )


def test_without_a_named_flavor_the_first_that_fits_is_taken():
    others = flavor("a-full", nodeLabels={HOST: "d"}), flavor("a-plain", topologyName=None)
    assert placed(job(2), *HOSTS, *others).flavor == "gpu"
    assert not placed(job(2), *HOSTS, *others, in_flavor="a-full").fits
