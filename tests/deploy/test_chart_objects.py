import pytest
import yaml

from taintwise_simulator.objects.kinds import KINDS
from tests.deploy.chart import MINIMAL, Release, helm_template
from tests.support.manifests import group
from tests.support.programs import ROOT

READING = {"get", "list", "watch"}
GRPC = {"backend": {"kind": "grpc", "address": "provider:8086"}}
AUTOSCALERS_WRITES = {
    ("", "nodes", "update"),
    ("", "pods/eviction", "create"),
    ("", "events", "create"),
    ("", "events", "patch"),
}
SCALE = ("cluster.x-k8s.io", "machinedeployments/scale", "patch")


def writes(rights):
    return {right for right in rights if right[2] not in READING}


def cluster_api(**backend):
    return Release({"backend": {"kind": "cluster-api", **backend}})


def test_in_front_of_a_provider_only_the_autoscaler_writes_across_the_cluster():
    release = Release(GRPC)

    assert writes(release.rights()) == AUTOSCALERS_WRITES
    assert release.rights() >= {
        (kind.group, kind.plural, verb) for kind in KINDS for verb in ("list", "watch")
    }
    assert not {resource for _, resource, _ in release.rights()} & {"secrets", "configmaps", "leases", "*"}


def test_protection_adds_one_right():
    assert Release(GRPC | {"drain": {"protectNodes": True}}).rights() - Release(GRPC).rights() == {
        ("", "nodes", "patch")
    }


def test_repair_adds_its_rights_only_when_it_is_on():
    on, capi = {"enabled": True}, {"backend": {"kind": "cluster-api"}}
    cordon, replace = ("", "nodes", "patch"), ("cluster.x-k8s.io", "machines", "delete")

    assert Release(GRPC | {"repair": on}).rights() - Release(GRPC).rights() == {cordon}
    for_one_group = capi | {"nodeGroups": [{"id": "a", "repair": on}]}
    assert Release(for_one_group).rights() - Release(capi).rights() == {cordon, replace}


def test_state_may_live_in_another_namespace():
    assert writes(Release({"stateNamespace": "other"}).rights("other")) == {
        ("", "configmaps", "create"),
        ("", "configmaps", "update"),
    }


def test_cluster_api_rights_reach_no_further_than_discovery():
    scoped = cluster_api(
        discovery=[{"namespace": "a"}, {"namespace": "a", "clusterName": "x"}, {"namespace": "b"}]
    )

    assert [SCALE in scoped.rights(namespace) for namespace in ("a", "b", None)] == [True, True, False]
    assert len(scoped.all("Role")) == 4
    assert SCALE in cluster_api().rights()
    assert SCALE in cluster_api(discovery=[{"namespace": "a"}, {"clusterName": "x"}]).rights()
    assert cluster_api(kubeconfig="/etc/management/kubeconfig").rights() == Release(GRPC).rights()


def test_two_releases_share_no_cluster_wide_name():
    first, second = ({o["metadata"]["name"] for o in Release(namespace=n).all("ClusterRole")} for n in "ab")

    assert first and first.isdisjoint(second)


def test_only_a_change_that_cannot_be_reloaded_replaces_the_pod():
    pod = Release().pod

    assert Release({"nodeGroups": [group()], "drain": {"protectNodes": True}}).pod == pod
    for change in (GRPC, {"stateNamespace": "other"}, {"taints": {"startup": ["a"]}}):
        assert Release(change).pod != pod


def test_the_sidecar_comes_first_and_no_port_that_deletes_leaves_the_pod():
    release = Release(engine={"enabled": True, "tlsSecret": "engine"})
    exposed = [flag for flag in release.sidecar["args"] if "listen=" in flag and "=127.0.0.1:" not in flag]

    assert release.sidecar["restartPolicy"] == "Always"
    assert exposed == ["--metrics-listen=0.0.0.0:8089", "--engine-listen=0.0.0.0:8090"]
    assert [port["targetPort"] for port in release.one("Service")["spec"]["ports"]] == [8090]
    assert all(c["securityContext"]["readOnlyRootFilesystem"] for c in (release.sidecar, release.autoscaler))


def test_the_sidecar_can_write_only_its_two_folders():
    writable = [
        mount["mountPath"] for mount in Release().sidecar["volumeMounts"] if not mount.get("readOnly")
    ]

    assert writable == ["/run/taintwise", "/tmp"]


def test_the_dashboard_is_where_grafanas_sidecar_looks():
    objects = Release(dashboard={"enabled": True}).objects
    [found] = [each for each in objects if each["metadata"].get("labels", {}).get("grafana_dashboard") == "1"]

    assert found["data"]["taintwise.json"] == (ROOT / "deploy/chart/files/dashboard.json").read_text()


def test_the_prometheus_rule_holds_the_rule_file():
    release = Release(
        prometheusRule={"enabled": True, "labels": {"release": "x"}}, podMonitor={"enabled": True}
    )
    ports = {
        port["name"] for container in (release.sidecar, release.autoscaler) for port in container["ports"]
    }

    assert release.one("PrometheusRule")["spec"] == yaml.safe_load(
        (ROOT / "deploy/chart/files/alerts.yaml").read_text()
    )
    assert release.one("PrometheusRule")["metadata"]["labels"]["release"] == "x"
    assert {
        endpoint["port"] for endpoint in release.one("PodMonitor")["spec"]["podMetricsEndpoints"]
    } == ports


@pytest.mark.parametrize(
    ("values", "advice"),
    [
        ({"image": {}}, "set image.repository"),
        ({"config": {}}, "set config.backend.kind"),
        ({"config": MINIMAL["config"] | {"autoscalerVersion": "1.3"}}, "contradicts autoscaler.version"),
        ({"autoscaler": {"version": "1.33.2"}}, "choose 1.34.0 or later"),
        ({"engine": {"enabled": True}}, "needs engine.tlsSecret"),
        ({"replicaCount": 2}, "replicaCount"),
    ],
)
def test_values_that_cannot_work_are_refused(values, advice):
    done = helm_template(MINIMAL | values)

    assert done.returncode != 0
    assert advice in done.stderr
