from collections import Counter

import pytest

from taintwise_server.common.errors import InputError
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.objects.requests import effective_requests
from taintwise_simulator.workloads.unapplied import unapplied_pods
from tests.simulator.workloads.kinds import QUEUED, as_saved, custom, lws, provisioning_request, template
from tests.support.manifests import manifest, pod

T = template()
GPU = "example.com/gpu"


def pods_of(*manifests):
    return [each.pod for each in unapplied_pods(as_saved(*manifests)).pods]


def counts(*manifests):
    return dict(Counter(pod.name.rpartition("-")[0] for pod in pods_of(*manifests)))


def ray(spec=None, **worker):
    workers = [{"groupName": "GPUs", "template": T, **worker}]
    return {"headGroupSpec": {"template": T}, "workerGroupSpecs": workers, **(spec or {})}


def replicas(**by_type):
    return {name: {"replicas": count, "template": T} for name, count in by_type.items()}


def wrapper(*components, **spec):
    return custom(
        "AppWrapper", components=[c if "podSets" in c else {"template": c} for c in components], **spec
    )


def step(name, ancestor=None, **resources):
    labels = {"trainer.kubeflow.org/trainjob-ancestor-step": ancestor} if ancestor else {}
    pods = {"spec": {"containers": [{"name": "node", "resources": resources}], "nodeSelector": {"a": "1"}}}
    return {"name": name, "template": {"metadata": {"labels": labels}, "spec": {"template": pods}}}


def runtime(*steps, kind="ClusterTrainingRuntime", **policy):
    return custom(kind, "rt", mlPolicy=policy, template={"spec": {"replicatedJobs": list(steps)}})


def train_job(kind=None, spec=None, **trainer):
    return custom("TrainJob", runtimeRef={"name": "rt", "kind": kind}, trainer=trainer, **(spec or {}))


TORCH = step("node", "trainer", limits={GPU: "1", "cpu": "2"})
MPI = (step("launcher", "trainer"), step("node"))
FOREIGN = {"apiVersion": "example.com/v1", "kind": "Solver", "spec": {"tasks": [{"pods": T}]}}
JOB = {"parallelism": 5, "completions": 3, "template": T}


@pytest.mark.parametrize(
    ("manifests", "expected"),
    [
        ([lws(4, 2)], {"w": 8}),
        ([lws(4, 2, leader=T)], {"w-leader": 2, "w-worker": 6}),
        ([lws(None, None, leader=T)], {"w-leader": 1}),
        ([lws(4, 0)], {}),
        ([custom("CronJob", jobTemplate={"spec": JOB})], {"w": 3}),
        ([custom("CronJob", metadata={"uid": "1"}, jobTemplate={"spec": JOB})], {}),
        ([custom("RayCluster", **ray(replicas=3, numOfHosts=2))], {"w-head": 1, "w-gpus": 6}),
        ([custom("RayCluster", **ray())], {"w-head": 1}),
        ([custom("RayCluster", **ray(minReplicas=2))], {"w-head": 1, "w-gpus": 2}),
        ([custom("RayCluster", **ray(replicas=9, maxReplicas=4))], {"w-head": 1, "w-gpus": 4}),
        ([custom("RayCluster", **ray(replicas=3, suspend=True))], {"w-head": 1}),
        (
            [custom("RayCluster", **ray(replicas=1)) | {"apiVersion": "ray.io/v1alpha1"}],
            {"w-head": 1, "w-gpus": 1},
        ),
        ([custom("RayJob", rayClusterSpec=ray())], {"w-head": 1, "w-submitter": 1}),
        ([custom("RayJob", rayClusterSpec=ray(), submissionMode="HTTPMode")], {"w-head": 1}),
        ([custom("RayJob", clusterSelector={"ray.io/cluster": "c"})], {"w-submitter": 1}),
        ([custom("RayService", rayClusterConfig=ray(replicas=2))], {"w-head": 1, "w-gpus": 2}),
        ([custom("MPIJob", mpiReplicaSpecs=replicas(Launcher=None, Worker=None))], {"w-launcher": 1}),
        (
            [custom("MPIJob", mpiReplicaSpecs=replicas(Worker=2)) | {"apiVersion": "kubeflow.org/v1"}],
            {"w-worker": 2},
        ),
        (
            [custom("PyTorchJob", pytorchReplicaSpecs=replicas(master=1, Worker=None))],
            {"w-master": 1, "w-worker": 1},
        ),
        ([custom("TFJob", tfReplicaSpecs=replicas(PS=2, Worker=3))], {"w-ps": 2, "w-worker": 3}),
        ([train_job(), runtime(TORCH, numNodes=3)], {"w-node": 3}),
        (
            [train_job(numNodes=4), runtime(step("data", "dataset-initializer"), TORCH)],
            {"w-data": 1, "w-node": 4},
        ),
        ([train_job("TrainingRuntime"), runtime(TORCH, kind="TrainingRuntime", numNodes=2)], {"w-node": 2}),
        ([train_job(numNodes=4), runtime(*MPI, mpi={})], {"w-launcher": 1, "w-node": 4}),
        (
            [train_job(numNodes=4), runtime(*MPI, mpi={"runLauncherAsNode": True})],
            {"w-launcher": 1, "w-node": 3},
        ),
        ([wrapper(custom("Job", "a", **JOB), pod("b"), manifest("Service", "c"))], {"a": 3, "b": 1}),
        ([wrapper(lws(2, 3))], {"w": 6}),
        ([wrapper(train_job(numNodes=2)), runtime(TORCH)], {"w-node": 2}),
        (
            [
                wrapper(
                    {"template": FOREIGN, "podSets": [{"path": "template.spec.tasks[0].pods", "replicas": 4}]}
                )
            ],
            {"w": 4},
        ),
        (provisioning_request(3), {"w-0": 3}),
        (provisioning_request(3, metadata={"uid": "1"}), {"w-0": 3}),
    ],
)
def test_the_pods_that_a_controller_makes(manifests, expected):
    assert counts(*manifests) == expected


@pytest.mark.parametrize(("status", "pods"), [("True", 0), ("False", 3)])
def test_an_answered_request_stands_for_nothing(status, pods):
    request, shape = provisioning_request(3)

    assert (
        len(pods_of(request | {"status": {"conditions": [{"type": "Provisioned", "status": status}]}}, shape))
        == pods
    )


@pytest.mark.parametrize(
    "manifests",
    [
        [custom("CronJob", suspend=True, jobTemplate={"spec": JOB})],
        [custom("RayCluster", **ray({"suspend": True}))],
        [custom("RayJob", rayClusterSpec=ray(), suspend=True)],
        [custom("JAXJob", runPolicy={"suspend": True}, jaxReplicaSpecs=replicas(Worker=1))],
        [train_job(spec={"suspend": True}), runtime(TORCH)],
        [wrapper(pod("p"), suspend=True)],
    ],
)
def test_suspended_workloads_hold_their_pods_back(manifests):
    assert {each.held.code for each in unapplied_pods(as_saved(*manifests)).pods} == {"SUSPENDED"}


def test_kueue_is_named_when_it_holds_a_job():
    first, *_ = unapplied_pods(as_saved(custom("Job", metadata=QUEUED, suspend=True, **JOB))).pods

    assert "waits for Kueue to admit it from queue research" in first.held.message


@pytest.mark.parametrize(
    ("workload", "millicores"),
    [
        (custom("RayCluster", **ray({"enableInTreeAutoscaling": True})), 600),
        (
            custom(
                "RayCluster",
                **ray(
                    {
                        "enableInTreeAutoscaling": True,
                        "autoscalerOptions": {"resources": {"limits": {"cpu": 2}}},
                    }
                ),
            ),
            2100,
        ),
        (custom("RayJob", rayClusterSpec=ray(), submissionMode="SidecarMode"), 600),
    ],
)
def test_ray_adds_containers_to_the_head(workload, millicores):
    [head] = pods_of(workload)

    assert effective_requests(head)["cpu"] == millicores


def test_a_train_jobs_limit_replaces_the_runtimes_before_requests_default_to_it():
    [node] = pods_of(train_job(resourcesPerNode={"limits": {GPU: "8"}}), runtime(TORCH))

    assert (effective_requests(node)[GPU], effective_requests(node)["cpu"]) == (8000, 2000)


SELECTS = {"nodeSelector": {"b": "2"}}
PATCH = {"replicatedJobs": [{"name": "node", "template": {"spec": {"template": {"spec": SELECTS}}}}]}


@pytest.mark.parametrize(
    "spec",
    [
        {"runtimePatches": [{"manager": "me", "trainingRuntimeSpec": {"template": {"spec": PATCH}}}]},
        {"podTemplateOverrides": [{"targetJobs": [{"name": "node"}], "spec": SELECTS}]},
        {"podSpecOverrides": [{"targetJobs": [{"name": "node"}], **SELECTS}]},
    ],
)
def test_a_train_jobs_patches_reach_only_their_target(spec):
    data, node = pods_of(train_job(spec=spec), runtime(step("data"), TORCH))

    assert (data.spec.node_selector, node.spec.node_selector) == ({"a": "1"}, {"a": "1", "b": "2"})


def test_nested_templates_get_their_priority():
    urgent = manifest("PriorityClass", "urgent", value=7)

    [made] = pods_of(wrapper(lws(1, worker=template(priorityClassName="urgent"))), urgent)

    assert made.spec.priority == 7


def test_the_children_of_a_workload_do_not_count_twice():
    owner = {"kind": "RayJob", "apiVersion": "ray.io/v1", "name": "w", "controller": True}
    child = custom("RayCluster", "child", {"ownerReferences": [owner]}, **ray())

    assert counts(custom("RayJob", rayClusterSpec=ray()), child) == {"w-head": 1, "w-submitter": 1}


@pytest.mark.parametrize(
    ("workload", "warning"),
    [
        (train_job(), "its ClusterTrainingRuntime rt is missing"),
        (provisioning_request(1)[0], "its PodTemplate default/shape is missing"),
        (wrapper(FOREIGN), "the pods of a Solver are unknown"),
    ],
)
def test_a_workload_whose_templates_are_absent_gets_a_warning(workload, warning):
    found = unapplied_pods(as_saved(workload))

    assert found.pods == []
    assert warning in found.warnings[0]


@pytest.mark.parametrize(
    ("workload", "message"),
    [
        (lws(0), "size"),
        (lws(2, -1), "replicas"),
        (lws(2**31 - 1, 2**31 - 1), "at most 150000"),
        (custom("LeaderWorkerSet"), "leaderWorkerTemplate"),
        (custom("RayCluster", **ray(replicas="many")), "whole number"),
        (custom("RayCluster", **ray(minReplicas=3, maxReplicas=2)), "minReplicas above"),
        (custom("RayJob"), "neither rayClusterSpec"),
        (custom("RayJob", submissionMode="Job"), "K8sJobMode"),
        (custom("PyTorchJob", pytorchReplicaSpecs=replicas(Workers=2)), "write Master or Worker"),
        (custom("PyTorchJob", replicaSpecs=replicas(Worker=2)), "no spec.pytorchReplicaSpecs"),
        (custom("MPIJob", mpiReplicaSpecs={"Worker": {"template": template(cpu="-1")}}), "negative"),
        (wrapper({"template": FOREIGN, "podSets": [{"path": "template.spec.tasks[1]"}]}), "no pod template"),
        (wrapper(custom("Job", parallelism="x")), r"components\[0\].*parallelism"),
        (wrapper(custom("Job", parallelism=-2, template=T)), r"components\[0\].*negative"),
        (provisioning_request(0)[0], "count"),
    ],
)
def test_bad_values_are_named(workload, message):
    with pytest.raises((InputError, FieldError), match=message):
        pods_of(workload)
