"""The API server is there, but refuses us, or sends what we cannot read."""

import pytest

from tests.faults.scene import Scene
from tests.support import manifests as m
from tests.support.live import schemaless_crd, service_account
from tests.support.programs import eventually

EVERYTHING = [{"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]}]
ALL_BUT_PODS = [
    {"apiGroups": [""], "resources": ["nodes", "configmaps"], "verbs": ["*"]},
    {"apiGroups": ["apps", "resource.k8s.io", "readiness.node.x-k8s.io"], "resources": ["*"], "verbs": ["*"]},
]


def issue_token(plane):
    """It lasts as long as a Secret does. No token's own lifetime is under ten minutes."""
    uid = plane.api.create(m.manifest("Secret", "lifetime"))["metadata"]["uid"]
    bound = {"apiVersion": "v1", "kind": "Secret", "name": "lifetime", "uid": uid}
    path = "/api/v1/namespaces/default/serviceaccounts/taintwise/token"
    token = plane.api.request("POST", path, {"spec": {"boundObjectRef": bound}})["status"]["token"]
    (plane.directory / "token").write_text(token)


def grant(plane, rules):
    plane.api.patch("ClusterRole", "taintwise", {"rules": rules}, api_version="rbac.authorization.k8s.io/v1")


@pytest.fixture(scope="module")
def running(control_plane, tmp_path_factory):
    service_account(control_plane, "taintwise", EVERYTHING)
    issue_token(control_plane)
    kubeconfig = control_plane.write_kubeconfig("taintwise", {"tokenFile": "token"})
    with Scene(tmp_path_factory.mktemp("scene"), control_plane, kubeconfig) as scene:
        yield scene


def test_a_token_that_runs_out_before_it_is_replaced(scene, control_plane):
    control_plane.api.delete("Secret", "lifetime")

    scene.expect_stale("Pod", "401")
    scene.occupy_node()
    issue_token(control_plane)
    scene.expect_healed()


def test_a_right_that_is_withdrawn(scene, control_plane):
    grant(control_plane, ALL_BUT_PODS)

    scene.expect_stale("Pod", "pods is forbidden")
    scene.occupy_node()
    grant(control_plane, EVERYTHING)
    scene.expect_healed()


def test_one_object_that_cannot_be_decoded(scene, control_plane):
    api = control_plane.api
    crd = schemaless_crd("readiness.node.x-k8s.io", "NodeReadinessRule", "nodereadinessrules", "v1alpha1")
    crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, for a test"}
    api.create(crd)
    eventually(lambda: scene.metric("kind_served", kind="NodeReadinessRule"), "the new API")
    scene.occupy_node()
    scene.wait_for_pods(1)

    api.create(m.readiness_rule(conditions=3))

    eventually(lambda: "spec.conditions" in scene.faults("cluster").get("NodeReadinessRule", ""), "the fault")
    assert scene.metric("faults", area="cluster") >= 1
    scene.expect_healed()
    api.delete("NodeReadinessRule", "fabric")
    eventually(lambda: scene.metric("faults", area="cluster") == 0, "the fault to clear")
