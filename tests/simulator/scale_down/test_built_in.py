"""The autoscaler's twelve rules, and which of them wins."""

import pytest

from tests.simulator.scale_down.pods import WEB, budget, decide, running
from tests.support.manifests import manifest

UNOPPOSED = ("", "DRAIN_OK", None)
SYSTEM_SET = manifest("ReplicaSet", "web", {"namespace": "kube-system"})
AGENT = manifest("DaemonSet", "agent", {"namespace": "default"})
DAEMON = {"annotations": {"cluster-autoscaler.kubernetes.io/daemonset-pod": "true"}}
DISKS = [{"name": "a", "emptyDir": {}}, {"name": "b", "hostPath": {"path": "/data"}}]


def ok(rule):
    return rule, "DRAIN_OK", None


def blocked(rule, reason):
    return rule, "BLOCK_DRAIN", reason


def system_pod(created, **fields):
    return running(meta={"namespace": "kube-system", "creationTimestamp": created}, **fields)


def exempting(names):
    annotations = {"cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes": names}
    return running(meta={"annotations": annotations}, volumes=DISKS)


def deleted(at):
    return running(owner=None, meta={"deletionTimestamp": at}, terminationGracePeriodSeconds=30)


NOT_FOUND = blocked("ReplicaCount", "ControllerNotFound")
BARE = blocked("Replicated", "NotReplicated")
YOUNG = blocked("System", "UnmovableKubeSystemPod")
UNSAFE = blocked("NotSafeToEvict", "NotSafeToEvictAnnotation")
LOCAL = blocked("LocalStorage", "LocalStorageRequested")
SPENT = blocked("PDB", "NotEnoughPdb")
OLD_UNSAFE = system_pod("2026-06-01T10:00:00Z", safe="false")
CASES = {
    "a replicated pod": ([running(), WEB], UNOPPOSED),
    "a mirror pod": (
        [running(owner=None, meta={"annotations": {"kubernetes.io/config.mirror": ""}})],
        ("Mirror", "SKIP_DRAIN", None),
    ),
    "terminating for 61 s": ([deleted("2026-06-01T11:58:59Z")], ("LongTerminating", "SKIP_DRAIN", None)),
    "terminating for 60 s": ([deleted("2026-06-01T11:59:00Z")], BARE),
    "safe to evict, but its ReplicaSet is missing": ([running(safe="true")], NOT_FOUND),
    "its ReplicaSet is in another namespace": ([running(), SYSTEM_SET], NOT_FOUND),
    "a missing Job": ([running(owner=("Job", "j"))], NOT_FOUND),
    "a missing StatefulSet": ([running(owner=("StatefulSet", "s"))], NOT_FOUND),
    "another group's StatefulSet is not looked up": (
        [running(owner=("StatefulSet", "s", "x.io/v1"))],
        UNOPPOSED,
    ),
    "a missing DaemonSet": ([running(owner=("DaemonSet", "agent"))], NOT_FOUND),
    "another group's DaemonSet": ([running(owner=("DaemonSet", "d", "x.io/v1"))], ok("DaemonSet")),
    "a daemon by annotation, of a missing ReplicaSet": ([running(meta=DAEMON)], ok("DaemonSet")),
    "a daemon by annotation, of a missing ReplicationController": (
        [running(meta=DAEMON, owner=("ReplicationController", "r"))],
        NOT_FOUND,
    ),
    "a DaemonSet pod that is not safe to evict": (
        [running(owner=("DaemonSet", "agent"), safe="false"), AGENT],
        ok("DaemonSet"),
    ),
    "safe to evict, with a spent budget": ([running(safe="true"), WEB, budget(0)], ok("SafeToEvict")),
    "annotations compare exactly": ([running(owner=None, safe="True")], BARE),
    "failed": ([running(owner=None, status={"phase": "Failed"})], ok("Terminal")),
    "succeeded": (
        [running(owner=None, status={"phase": "Succeeded"}, restartPolicy="Never")],
        ok("Terminal"),
    ),
    "succeeded, but restarts": ([running(owner=None, status={"phase": "Succeeded"})], BARE),
    "on completion": (
        [running(owner=None, safe="on-completion")],
        ("OnCompletion", "WAIT_FOR_COMPLETION", None),
    ),
    "bare and not safe to evict": ([running(owner=None, safe="false")], BARE),
    "a custom controller": ([running(owner=("RayCluster", "r"))], BARE),
    "a young system pod": ([system_pod("2026-06-01T11:00:00Z"), SYSTEM_SET], YOUNG),
    "a system pod of unknown age": ([system_pod(None), SYSTEM_SET], YOUNG),
    "an old system pod that is not safe to evict": ([OLD_UNSAFE, SYSTEM_SET], ok("System")),
    "the same pod with a budget": ([OLD_UNSAFE, SYSTEM_SET, budget(1, namespace="kube-system")], UNSAFE),
    "exemptions are not trimmed": ([exempting("a, b"), WEB], LOCAL),
    "all local volumes exempt": ([exempting("a,b"), WEB], UNOPPOSED),
    "a volume in memory": (
        [running(volumes=[{"name": "m", "emptyDir": {"medium": "Memory"}}]), WEB],
        UNOPPOSED,
    ),
    "one of two budgets is spent": ([running(), WEB, budget(5, name="all"), budget(0)], SPENT),
    "an empty selector matches the namespace": ([running(), WEB, budget(0, {})], SPENT),
    "a null selector matches nothing": ([running(), WEB, budget(0, None)], UNOPPOSED),
    "another namespace's budget": ([running(), WEB, budget(0, namespace="other")], UNOPPOSED),
    "a budget that matches only in part": (
        [running(), WEB, budget(0, {"matchLabels": {"app": "web", "tier": "db"}})],
        UNOPPOSED,
    ),
}


@pytest.mark.parametrize(("objects", "expected"), CASES.values(), ids=CASES)
def test_default_options(objects, expected):
    assert decide(*objects) == expected


@pytest.mark.parametrize(
    ("objects", "option", "expected"),
    [
        ([running(), WEB], {"minReplicaCount": 4}, blocked("ReplicaCount", "MinReplicasReached")),
        ([running(), WEB], {"minReplicaCount": 3}, UNOPPOSED),
        ([running()], {"skipNodesWithCustomControllerPods": False}, UNOPPOSED),
        ([running(owner=("RayCluster", "r"))], {"skipNodesWithCustomControllerPods": False}, UNOPPOSED),
        ([running(owner=None)], {"skipNodesWithCustomControllerPods": False}, BARE),
        ([system_pod(None), SYSTEM_SET], {"skipNodesWithSystemPods": False}, UNOPPOSED),
        ([OLD_UNSAFE, SYSTEM_SET], {"blockingSystemPodDisruptionTimeout": "3h"}, YOUNG),
        ([running(volumes=DISKS), WEB], {"skipNodesWithLocalStorage": False}, UNOPPOSED),
    ],
)
def test_options(objects, option, expected):
    assert decide(*objects, **option) == expected


def test_autoscalers_before_1_36_do_not_wait_for_completion():
    assert decide(running(safe="on-completion"), WEB, settings={"autoscalerVersion": "1.35"}) == UNOPPOSED
