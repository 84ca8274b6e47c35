"""The chart on a real API server. tests/autoscaler/test_chart.py adds the autoscaler."""

import pytest

from tests.deploy.chart import NAMESPACE, Release
from tests.deploy.pod import LocalPod, install
from tests.server.app.authority import Authority
from tests.server.app.observed import get, grpc_health
from tests.support import manifests as m
from tests.support.programs import eventually
from tests.support.server import Provider

EVERY_OPTION = {
    "replicas": 2,
    "imagePullSecrets": [{"name": "pull"}],
    "engine": {"enabled": True, "tlsSecret": "engine"},
    "taintwise": {
        "extraArgs": ["--stale-after=20s"],
        "extraEnv": [{"name": "NO_PROXY", "value": "*"}],
        "extraVolumeMounts": [{"name": "upstream", "mountPath": "/etc/upstream"}],
    },
    "extraVolumes": [{"name": "upstream", "secret": {"secretName": "upstream"}}],
    "serviceAccount": {"name": "own", "annotations": {"example.com/role": "x"}},
    "rbac": {"extraRules": [{"apiGroups": [""], "resources": ["podtemplates"], "verbs": ["list"]}]},
    "podLabels": {"team": "1"},
    "podAnnotations": {"example.com/note": "true"},
    "nodeSelector": {"pool": "system"},
    "tolerations": [{"operator": "Exists"}],
}


@pytest.fixture(scope="module")
def restricted(control_plane):
    """A namespace that warns of whatever breaks the strictest Pod Security Standard."""
    labels = {"pod-security.kubernetes.io/warn": "restricted"}
    control_plane.api.create(m.manifest("Namespace", "restricted", {"labels": labels}))
    return "restricted"


@pytest.mark.parametrize(
    ("backend", "values"),
    [
        ({"kind": "simulated"}, {}),
        ({"kind": "grpc", "address": "provider:8086"}, EVERY_OPTION),
        (
            {"kind": "cluster-api", "discovery": [{"namespace": "default"}]},
            {"engine": {"enabled": True, "allowPlaintext": True}},
        ),
    ],
    ids=["simulated", "grpc", "cluster-api"],
)
def test_the_api_server_accepts_every_object_without_a_warning(control_plane, restricted, backend, values):
    release = Release({"backend": backend, "drain": {"protectNodes": True}}, restricted, **values)

    created = control_plane.kubectl(
        "create",
        "--dry-run=server",
        "--validate=strict",
        "--warnings-as-errors",
        "--filename=-",
        stdin=release.text,
    )

    assert len(created.splitlines()) == len(release.objects)


def test_the_sidecar_runs_on_its_service_account(control_plane, tmp_path):
    config = {
        "nodeGroups": [
            m.group(taints=[m.taint("readiness.k8s.io/x")], simulated={"bootTime": "0s", "startupTime": "1s"})
        ]
    }
    release, api = Release(config, engine={"enabled": True, "tlsSecret": "engine"}), control_plane.api
    with LocalPod(release, tmp_path, "--kubeconfig", install(control_plane, release)) as pod:
        authority = Authority(pod.volumes["engine-tls"], "ca")
        client = authority.issue("tls")
        pod.start_sidecar()
        provider = Provider(f"127.0.0.1:{pod.local.ports[8086]}")

        provider.refusal("Refresh")
        provider.call("NodeGroupIncreaseSize", id="gpu", delta=1)
        [node] = eventually(
            lambda: [n for n in api.list("Node") if not n["spec"].get("taints")], "a started node"
        )
        eventually(lambda: api.list("ConfigMap", NAMESPACE)[1:], "the stored state")
        provider.call("NodeGroupDeleteNodes", id="gpu", nodes=[{"name": node["metadata"]["name"]}])
        eventually(lambda: not api.list("ResourceSlice"), "the node's slices to go")

        written = (pod.volumes["handover"] / "flags").read_text().splitlines()
        assert pod.args(release.autoscaler)[: len(written)] == written
        assert [pod.probe(release.sidecar, probe) for probe in ("readinessProbe", "livenessProbe")] == [
            200,
            200,
        ]
        assert '"faults": []' in get(pod.local.ports[8089], "/readyz")[1]
        assert grpc_health(authority.channel(f"127.0.0.1:{pod.local.ports[8090]}", client)) == "SERVING"
        assert "forbidden" not in pod.sidecar.log
