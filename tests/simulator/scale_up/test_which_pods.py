from datetime import timedelta

import pytest

from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.codec import convert
from taintwise_simulator.objects.field_errors import FieldError
from tests.simulator.scale_up.plans import bought, codes, offer, planned, verdicts
from tests.simulator.scheduling.cases import IN_DEFAULT
from tests.support.engine import NOW
from tests.support.manifests import LONG_AGO, manifest, node, pod, pod_spec, workload

LIVE = (1, 36, 0)
BYPASSED = {"bypassedSchedulerNames": ["default-scheduler"]}
GATES = [{"name": "quota"}]
DELAY = "cluster-autoscaler.kubernetes.io/pod-scale-up-delay"
HALF_A_MINUTE_OLD = {"creationTimestamp": (NOW - timedelta(seconds=30)).isoformat()}


def with_volume_claims(stateful_set):
    return stateful_set | {
        "spec": stateful_set["spec"] | {"volumeClaimTemplates": [{"metadata": {"name": "data"}}]}
    }


def live_pod(reason="Unschedulable", metadata=None, nominated="", **spec):
    conditions = [] if reason is None else [{"type": "PodScheduled", "status": "False", "reason": reason}]
    status = {"phase": "Pending", "conditions": conditions, "nominatedNodeName": nominated}
    return pod("p", {"uid": "u", **(metadata or {})}, **spec) | {"status": status}


def owned_by(kind, name):
    return {"ownerReferences": [{"kind": kind, "name": name, "controller": True}]}


@pytest.mark.parametrize(
    ("waiting", "settings", "ignored_as"),
    [
        (live_pod(), {}, None),
        (live_pod(schedulerName="other"), {}, None),
        (
            live_pod(schedulerName="other"),
            {"allowedSchedulerNames": ["default-scheduler"]},
            "OTHER_SCHEDULER",
        ),
        (live_pod(schedulerName=""), {"allowedSchedulerNames": ["default-scheduler"]}, None),
        (live_pod(metadata={"deletionTimestamp": LONG_AGO}), {}, "TERMINATING"),
        (live_pod(nominated="gone"), {}, "NOMINATED"),
        (live_pod(nominated="gone"), {"autoscalerVersion": "1.35"}, None),
        (live_pod(None), {}, "NOT_TRIED_YET"),
        (live_pod(None), BYPASSED, None),
        (live_pod(""), BYPASSED, None),
        (live_pod("SchedulerError"), BYPASSED, "NOT_TRIED_YET"),
        (live_pod("SchedulingGated", schedulingGates=GATES), BYPASSED, "GATED"),
        (live_pod(None, schedulingGates=GATES), BYPASSED, None),
        (live_pod(priority=-10), {}, None),
        (live_pod(priority=-11), {}, "EXPENDABLE"),
        (live_pod(metadata=owned_by("DaemonSet", "d")), {}, "DAEMON_SET_POD"),
        (live_pod(metadata=HALF_A_MINUTE_OLD), {"newPodScaleUpDelay": "29s"}, None),
        (live_pod(metadata=HALF_A_MINUTE_OLD), {"newPodScaleUpDelay": "30s"}, "TOO_YOUNG"),
        (live_pod(metadata=HALF_A_MINUTE_OLD | {"annotations": {DELAY: "1m"}}), {}, "TOO_YOUNG"),
        (live_pod(metadata=HALF_A_MINUTE_OLD | {"annotations": {DELAY: "soon"}}), {}, None),
        (
            live_pod(metadata=HALF_A_MINUTE_OLD | {"annotations": {DELAY: "1s"}}),
            {"newPodScaleUpDelay": "1m"},
            "TOO_YOUNG",
        ),
    ],
)
def test_a_live_cluster_follows_the_autoscalers_rules(waiting, settings, ignored_as):
    result = planned(waiting, groups=[offer()], settings=settings, server_version=LIVE)

    expected = ("IGNORED", [ignored_as], {}) if ignored_as else ("NEEDS_NODES", [], {"gpu": 1})
    assert (result.pods[0].verdict, codes(result.pods[0]), bought(result)) == expected


def test_in_files_a_pod_without_status_is_pending_unless_it_is_gated():
    done = pod("done") | {"status": {"phase": "Failed"}}

    result = planned(node("n"), pod("a"), pod("b", schedulingGates=GATES), pod("bound", nodeName="n"), done)

    assert [(p.pod, p.verdict) for p in result.pods] == [("default/a", "FITS_NOW"), ("default/b", "IGNORED")]


def test_a_bypassed_scheduler_must_be_allowed():
    convert({"bypassedSchedulerNames": ["b"]}, Settings).check_scheduler_names()
    settings = convert({"allowedSchedulerNames": ["a"], "bypassedSchedulerNames": ["a", "b"]}, Settings)

    with pytest.raises(FieldError, match=r'bypassedSchedulerNames\[1\] is "b"'):
        settings.check_scheduler_names()


def job(**spec):
    return manifest("Job", "w", IN_DEFAULT, spec={"template": {"spec": pod_spec()}, **spec})


JOB_SET = manifest(
    "JobSet",
    "w",
    IN_DEFAULT,
    spec={"replicatedJobs": [{"name": "a", "replicas": 2, "template": job(parallelism=3)}]},
)


@pytest.mark.parametrize(
    ("objects", "expected"),
    [
        ([workload("Deployment", "w", 3)], {"FITS_NOW": 3}),
        ([workload("StatefulSet", "w")], {"FITS_NOW": 1}),
        ([with_volume_claims(workload("StatefulSet", "w"))], {"UNKNOWN": 1}),
        ([workload("Deployment", "w", 3) | {"metadata": {"name": "w", "uid": "applied"}}], {}),
        ([job(parallelism=5, completions=2)], {"FITS_NOW": 2}),
        ([job(suspend=True)], {"IGNORED": 1}),
        ([JOB_SET], {"FITS_NOW": 6}),
        ([workload("Deployment", "w", 2), job(), pod("w-0", nodeName="n")], {"FITS_NOW": 3}),
        (
            [
                workload("Deployment", "w", 3),
                workload("ReplicaSet", "r", 3)
                | {"metadata": {"name": "r", **IN_DEFAULT, **owned_by("Deployment", "w")}},
                pod("running", owned_by("ReplicaSet", "r"), nodeName="n"),
            ],
            {"FITS_NOW": 2},
        ),
        (
            [workload("DaemonSet", "d", cpu="30"), workload("Deployment", "w", 3, cpu="1")],
            {"FITS_NOW": 2, "CANNOT_FIT": 1},
        ),
    ],
)
def test_workloads_that_are_not_applied_stand_for_their_pods(objects, expected):
    result = planned(node("n"), *objects)

    assert verdicts(result) == expected
    assert len({each.pod for each in result.pods}) == len(result.pods)
