import pytest

from taintwise import Client, InvalidRequestError, NotFoundError, TaintwiseError
from taintwise import messages as pb
from tests.server.api.engine import scene
from tests.server.cache.test_rights import kubeconfig, reading
from tests.simulator.workloads.kinds import QUEUED, custom, lws, provisioning_request, template
from tests.simulator.workloads.test_adapters import TORCH, runtime, train_job
from tests.support.cluster_api import install
from tests.support.live import schemaless_crd
from tests.support.manifests import ROOM, group, manifest, node, pod
from tests.support.server import Server

FLAVOR = manifest("ResourceFlavor", "any", apiVersion="kueue.x-k8s.io/v1beta2")
SOLVER = {"apiVersion": "example.com/v1", "kind": "Solver", "metadata": {"name": "s"}, "spec": template()}


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"), config=scene.CONFIG, objects=scene.objects())
    with server, Client(server.address) as client:
        yield client


@pytest.mark.parametrize(
    ("manifest", "warning"),
    [
        (SOLVER, "Solver s is left out"),
        (manifest("NodePool", "p", apiVersion="karpenter.sh/v1"), "declare them under nodeGroups"),
        (manifest("PodGroup", "g", apiVersion="scheduling.volcano.sh/v1beta1"), "tie pods together"),
        (lws(2) | {"apiVersion": "leaderworkerset.x-k8s.io/v9"}, "no LeaderWorkerSet of"),
        (manifest("Service", "s"), None),
    ],
)
def test_what_is_left_out_gets_a_warning_if_it_matters(client, manifest, warning):
    added = set(client.plan(objects=manifest).warnings) - set(client.plan().warnings)

    assert [warning in each for each in added] == ([True] if warning else [])


def test_a_workload_is_explained_by_its_worst_pod(client):
    serve = lws(3, leader=template(), worker=template(cpu="999"))

    answer = client.explain_pod("lws/w", objects=serve)

    assert (answer.pod, answer.verdict) == ("default/w-worker-0", pb.VERDICT_CANNOT_FIT)
    assert "2 CANNOT_FIT, 1 FITS_NOW" in answer.summary


def test_a_job_that_kueue_has_suspended_waits_for_kueue(client):
    job = custom("Job", metadata=QUEUED | {"uid": "1"}, suspend=True, template=template())

    answer = client.explain_pod("job/w", objects=job)

    assert (answer.waiting, answer.summary) == (True, "it waits for Kueue to admit it")
    assert "LocalQueue research" in answer.obstacles[0].remedy


def test_a_namespace_may_be_named_like_a_kind(client):
    assert client.explain_pod("jobs/p", objects=pod("p", {"namespace": "jobs"})).pod == "jobs/p"


@pytest.mark.parametrize(
    ("kind", "error"),
    [("deployment", InvalidRequestError), ("spark", InvalidRequestError), ("rayjob", NotFoundError)],
)
def test_an_unsupported_kind_is_no_missing_object(client, kind, error):
    with pytest.raises(error):
        client.place_gang(kind, "absent")


@pytest.fixture(scope="module")
def stored(control_plane):
    """Ray's CRDs stay absent."""
    namespaced = {"scope": "Namespaced"}
    install(
        control_plane.api,
        schemaless_crd("leaderworkerset.x-k8s.io", "LeaderWorkerSet", "leaderworkersets", "v1", **namespaced),
        schemaless_crd(
            "autoscaling.x-k8s.io", "ProvisioningRequest", "provisioningrequests", "v1", **namespaced
        ),
        schemaless_crd(
            "trainer.kubeflow.org", "ClusterTrainingRuntime", "clustertrainingruntimes", "v1alpha1"
        ),
        schemaless_crd("kueue.x-k8s.io", "ResourceFlavor", "resourceflavors", "v1beta2"),
    )
    control_plane.api.create(node("a"), FLAVOR, lws(2, leader=template()), *provisioning_request(3, cpu="20"))
    path = "/apis/trainer.kubeflow.org/v1alpha1/clustertrainingruntimes"
    control_plane.api.request("POST", path, runtime(TORCH) | {"metadata": {"name": "rt"}})
    return control_plane


def serve(directory, path):
    return Server(directory, "--kubeconfig", path, config={"nodeGroups": [group(devices=0)]})


def test_a_live_cluster_is_asked_for_what_a_question_needs(stored, tmp_path):
    with serve(tmp_path, stored.kubeconfig) as server, Client(server.address) as client:
        assert client.place_gang("lws", "w").fits
        plan = client.plan(objects=train_job(numNodes=2))
        with pytest.raises(NotFoundError):
            client.place_gang("rayjob", "w")

    assert [each.pod.removeprefix("default/") for each in plan.pods] == [
        "w-node-0",
        "w-node-1",
        "w-0-0",
        "w-0-1",
        "w-0-2",
    ]
    assert ([each.nodes for each in plan.scale_ups], list(plan.warnings)) == ([2], [])


def test_the_rights_of_an_earlier_release_still_serve(stored, tmp_path):
    path = kubeconfig(stored, "earlier", reading(without=["PodGroup"]))

    with serve(tmp_path, path) as server, Client(server.address) as client:
        warnings = " ".join(client.plan().warnings)
        with pytest.raises(TaintwiseError, match=r"cannot be read.*forbidden"):
            client.place_gang("lws", "w")

    assert "not every ProvisioningRequest is known" in warnings


def test_a_served_file_is_warned_of_and_a_gang_keeps_within_the_gpu_limit(tmp_path):
    gpu = group(devices=0, room=ROOM | {"nvidia.com/gpu": "8"}, labels={"accelerator": "h100"})
    config = {"nodeGroups": [gpu], "gpuLabel": "accelerator", "limits": {"gpuTotal": ["h100:0:16"]}}

    with Server(tmp_path, config=config, objects=[SOLVER]) as server, Client(server.address) as client:
        two, three = (client.plan(objects=provisioning_request(count, cpu="20")) for count in (2, 3))

    assert ([each.nodes for each in two.scale_ups], list(three.scale_ups)) == ([2], [])
    assert "Solver s is left out" in two.warnings[0]
