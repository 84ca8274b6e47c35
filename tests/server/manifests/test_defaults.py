"""Objects in files get the defaults that the real API server gives them."""

import copy

import pytest
from msgspec.structs import replace

from taintwise_server.manifests.objects import load_objects
from taintwise_simulator.objects.codec import from_manifest, to_plain
from taintwise_simulator.objects.requests import effective_requests
from tests.support.kube_api import path_of
from tests.support.manifests import ROOM, claim_template, manifest, workload

LIMITED = {"name": "main", "image": "app", "resources": {"limits": {"cpu": 2, "memory": "1Gi"}}}
HALF_LIMITED = {**LIMITED, "resources": {**LIMITED["resources"], "requests": {"cpu": "0"}}}
PORTS = [{"containerPort": 80, "protocol": ""}, {"containerPort": 81, "hostPort": 0}]
CLASSES = [
    manifest("PriorityClass", "urgent", value=1000),
    manifest("PriorityClass", "usual", value=10, globalDefault=True),
]
POD_SPECS = {
    "requests from limits": {"containers": [HALF_LIMITED], "initContainers": [{**LIMITED, "name": "init"}]},
    "host network": {"hostNetwork": True, "containers": [{**LIMITED, "ports": PORTS}]},
    "pod network": {"containers": [{**LIMITED, "ports": PORTS}]},
    "empty values": {"schedulerName": "", "restartPolicy": "", "serviceAccount": "trainer"},
    "a volume with no source": {"volumes": [{"name": "scratch", "emptyDir": None}]},
    "a selector with no value": {"nodeSelector": {"node-role.kubernetes.io/worker": None}},
    "a priority class": {"priorityClassName": "urgent"},
    "a built-in priority class": {"priorityClassName": "system-cluster-critical"},
}


@pytest.fixture(scope="module")
def api(control_plane):
    control_plane.api.create(*CLASSES)
    return control_plane.api


def ours(written):
    untouched = copy.deepcopy(written)
    entry = load_objects([*CLASSES, written], "test")[-1]
    assert written == untouched
    assert from_manifest(type(entry.obj), entry.manifest) == entry.obj
    return entry.obj


def both(api, written):
    obj = ours(written)
    stored = api.request("POST", f"{path_of(written['kind'])}?dryRun=All", written)
    return obj, from_manifest(type(obj), stored)


def pod_with(spec):
    return manifest("Pod", "p", spec={"containers": [LIMITED], **spec})


@pytest.mark.parametrize("case", POD_SPECS)
def test_pods(api, case):
    obj, stored = both(api, pod_with(POD_SPECS[case]))

    assert (obj.key, obj.status.phase) == (stored.key, stored.status.phase)
    # Admission also adds the default class's name, and tolerations that only delay an eviction.
    assert obj.spec == replace(stored.spec, tolerations=(), priority_class_name=obj.spec.priority_class_name)


@pytest.mark.parametrize("resources", [{}, {"requests": {"cpu": "1"}}, {"limits": {"memory": "1Gi"}}])
def test_pod_level_limits(api, resources):
    spec = {
        "containers": [{**LIMITED, "resources": resources}],
        "resources": {"limits": {"cpu": 4, "memory": "8Gi"}},
    }

    obj, stored = both(api, pod_with(spec))

    assert effective_requests(obj) == effective_requests(stored)


def test_nodes(api):
    metadata = {"namespace": "added-by-a-tool", "labels": {"node-role.kubernetes.io/worker": None}}

    obj, stored = both(api, manifest("Node", "n", metadata, status={"capacity": ROOM}))

    assert (obj.key, obj.labels, obj.status) == (stored.key, stored.labels, stored.status)


def test_namespaces(api):
    obj, stored = both(api, manifest("Namespace", "ml"))

    assert obj.metadata.labels == stored.metadata.labels != {}


def test_device_requests(api):
    obj, stored = both(api, claim_template(count=0, allocationMode=""))

    assert obj.spec == stored.spec


@pytest.mark.parametrize("case", POD_SPECS)
def test_a_template_gets_the_defaults_of_its_pods(case):
    pod = pod_with(POD_SPECS[case])
    deployment = workload("Deployment", "d")
    deployment["spec"]["template"] = template = {"spec": pod["spec"]}
    job_set = manifest(
        "JobSet", "j", spec={"replicatedJobs": [{"template": {"spec": {"template": template}}}]}
    )
    gang = manifest("Workload", "w", spec={"podSets": [{"template": template}]})

    templates = [
        ours(deployment).spec.template,
        ours(job_set | {"apiVersion": "jobset.x-k8s.io/v1alpha2"})
        .spec.replicated_jobs[0]
        .template.spec.template,
        ours(gang | {"apiVersion": "kueue.x-k8s.io/v1beta1"}).spec.pod_sets[0].template,
    ]

    assert [to_plain(template.spec) for template in templates] == [to_plain(ours(pod).spec)] * 3


def test_a_stated_priority_stays_and_an_unknown_class_gives_none():
    assert ours(pod_with({"priorityClassName": "urgent", "priority": 0})).spec.priority == 0
    assert ours(pod_with({"priorityClassName": "elsewhere"})).spec.priority is None


def test_each_object_with_only_a_name_prefix_gets_a_free_name():
    unnamed = pod_with({}) | {"metadata": {"generateName": "p-"}}

    loaded = load_objects([unnamed, unnamed, manifest("Pod", "p-00001")], "test")

    assert sorted(entry.obj.name for entry in loaded) == ["p-00001", "p-00002", "p-00003"]
