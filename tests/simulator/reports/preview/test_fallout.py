"""Budgets, gangs, and the nodes that the autoscaler removes."""

import pytest

from taintwise_simulator.templates.states import Assessment, NodeState
from tests.simulator.reports.preview.claims import holding
from tests.simulator.reports.preview.test_preview import EVICT_A, previewed
from tests.simulator.scale_down.pods import WEB, budget, running
from tests.support.engine import node_group
from tests.support.manifests import group, manifest, node, rule, workload

UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}


def on(name, device=0, **fields):
    return holding(running(f"{name}{device}", name, **fields), f"gpu-{device}")


@pytest.mark.parametrize(
    ("objects", "overdrawn"),
    [
        ([budget(1), *on("a"), *on("a", 1)], True),
        ([budget(2), *on("a"), *on("a", 1)], False),
        ([budget(1), *on("a"), *on("a", 1, status=UNREADY)], False),
        ([budget(0, namespace="other"), *on("a")], False),
        ([budget(0), *on("b")], False),
    ],
)
def test_a_budget_that_would_have_refused(objects, overdrawn):
    answer = previewed(EVICT_A, *objects)

    assert answer.overdrawn_budgets == ("default/web",) * overdrawn
    assert (
        any("default/web: they take 2 of its pods, and it allows 1" in w for w in answer.warnings)
        == overdrawn
    )


def pod_group(least):
    spec = {"schedulingPolicy": {"gang": {"minCount": least}}}
    return manifest("PodGroup", "g", {"namespace": "default"}, spec=spec)


def job(labels):
    return workload("Job", "g") | {"metadata": {"name": "g", "namespace": "default", "labels": labels}}


def labelled(labels, annotations=None):
    return {"meta": {"labels": labels, "annotations": annotations or {}}}


LWS = {"leaderworkerset.sigs.k8s.io/name": "g", "leaderworkerset.sigs.k8s.io/group-index": "1"}
KUEUE = labelled({"kueue.x-k8s.io/pod-group-name": "g"}, {"kueue.x-k8s.io/pod-group-total-count": "2"})


@pytest.mark.parametrize(
    ("member", "objects", "gang"),
    [
        ({"schedulingGroup": {"podGroupName": "g"}}, [pod_group(2)], "PodGroup default/g"),
        ({"schedulingGroup": {"podGroupName": "g"}}, [pod_group(1)], None),
        (KUEUE, [], "Kueue pod group default/g"),
        (labelled(LWS), [], "LeaderWorkerSet group default/g-1"),
        (labelled({"jobset.sigs.k8s.io/jobset-name": "g"}), [], "JobSet default/g"),
        (labelled({"training.kubeflow.org/job-name": "g"}), [], "Kubeflow job default/g"),
        ({"owner": ("Job", "g")}, [job({"kueue.x-k8s.io/queue-name": "q"})], "Job default/g"),
        ({"owner": ("Job", "g")}, [job({})], None),
        ({}, [], None),
    ],
)
def test_a_gang_that_loses_a_pod(member, objects, gang):
    applied = [each | {"metadata": each["metadata"] | {"uid": "u"}} for each in objects]

    answer = previewed(EVICT_A, *applied, *on("a", **member), *on("b", **member))

    assert answer.broken_gangs == ((gang,) if gang else ())
    assert any(f"{gang}: they take 1 of its 2 running pods" in w for w in answer.warnings) == bool(gang)


KEPT = node("a")
KEPT["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
BLOCK_A = rule("freeze", pool="a")


@pytest.mark.parametrize(
    ("rules", "objects", "least", "fate"),
    [
        (EVICT_A, [*on("a"), *on("a", 1)], 0, "will then remove"),
        (EVICT_A, [*on("a"), running("web", "a")], 0, "will then remove"),
        (EVICT_A, [*on("a"), running("bare", "a", owner=None)], 0, "once their pods end"),
        (EVICT_A, [*on("a"), KEPT], 0, None),
        (EVICT_A, on("a"), 2, None),
        (BLOCK_A, on("a"), 0, "once their pods end"),
        (BLOCK_A, [], 0, "will then remove"),
        (rule("note", effect="None", pool="a"), [], 0, None),
        (rule("one", effect="NoExecute", pool="a", device="gpu-0"), [*on("a"), *on("a", 1)], 0, None),
    ],
)
def test_a_node_that_is_then_unneeded(rules, objects, least, fate):
    members = dict.fromkeys("ab", Assessment(NodeState.TYPICAL))
    groups = [node_group(group(devices=2), nodes=members, target_size=2, min_size=least)]
    web = WEB | {"metadata": WEB["metadata"] | {"uid": "u"}}

    answer = previewed(rules, web, *objects, groups=groups)

    assert answer.removable_nodes == ("a",) * (fate == "will then remove")
    assert [fate in w for w in answer.warnings if "scale-down-disabled" in w] == [True] * bool(fate)
