"""With the chart's own Deployment and roles, on a real API server."""

import json
import re
import subprocess

import pytest
import yaml

from tests.clients.cli.running import answer, run, saved
from tests.simulator.reports.doctor.set_ups import assert_says, findings
from tests.support.control_plane import ControlPlane
from tests.support.manifests import device_class
from tests.support.programs import ROOT, eventually, free_port, program
from tests.support.server import Server


def results(*flags):
    return {result["check"]: result["severity"] for result in answer("doctor", *flags)["checks"]}


class Release:
    def __init__(self, plane, folder):
        self.plane = plane
        helm = [program("helm"), "template", "scaler", "deploy/chart", "-f", "deploy/example-values.yaml"]
        helm += ["--namespace=default", "--set=autoscaler.version=1.34.1", "--kube-version=1.34.0"]
        self.text = subprocess.run(helm, cwd=ROOT, capture_output=True, text=True, check=True).stdout
        by_kind = {manifest["kind"]: manifest for manifest in yaml.safe_load_all(self.text) if manifest}
        self.config = [
            "--config",
            saved(folder / "c.json", json.loads(by_kind["ConfigMap"]["data"]["config.json"])),
        ]
        self.as_admin = [*self.config, "--kubeconfig", plane.kubeconfig]
        self.apply()
        token = plane.service_account_token(by_kind["ServiceAccount"]["metadata"]["name"])
        self.as_itself = [*self.config, "--kubeconfig", plane.write_kubeconfig("itself", {"token": token})]

    def apply(self, without="nothing"):
        self.plane.kubectl("apply", "-f", "-", stdin=re.sub(rf"\b{without}\b", "others", self.text))
        is_whole = without == "nothing"
        eventually(lambda: (results(*self.as_admin)["RBAC"] == "OK") == is_whole, "the roles to apply")


@pytest.fixture(scope="module")
def release(control_plane, tmp_path_factory):
    control_plane.api.create(device_class())
    return Release(control_plane, tmp_path_factory.mktemp("release"))


def test_the_chart_passes_every_check_from_outside_from_its_pod_and_from_its_server(release, tmp_path):
    release.apply()

    with Server(tmp_path, *release.as_itself, "--dry-run") as server:
        for flags in (release.as_admin, release.as_itself, ["--server", server.address]):
            assert answer("doctor", *flags)["findings"] == []


def test_the_installed_configuration_is_used_and_checked_without_being_named(release, monkeypatch, tmp_path):
    release.apply()
    monkeypatch.setenv("KUBECONFIG", str(release.plane.kubeconfig))

    def install(config):
        patch = json.dumps({"data": {"config.json": json.dumps(config)}})
        release.plane.kubectl("patch", "configmap", "scaler-taintwise", "--patch", patch)

    assert answer("doctor")["findings"] == answer("doctor", *release.as_itself[2:])["findings"] == []
    assert answer("groups") == answer("groups", *release.as_admin)

    install({"nodeGroups": [{"id": "gpu", "maxSize": -1}]})
    assert "ERROR a server refuses the installed configuration" in findings(["NODE_GROUPS"])[0]
    assert "maxSize is -1" in answer("groups")["warnings"][0]
    upgrade = saved(tmp_path / "upgrade.json", list(yaml.safe_load_all(release.text)))
    assert findings(["NODE_GROUPS"], "--context=", "-f", upgrade) == []

    install({"backend": {"kind": "grpc", "address": f"127.0.0.1:{free_port()}", "timeout": "200ms"}})
    assert_says(findings(["NODE_GROUPS"]), "UNCHECKED the back end cannot be read")
    assert "use --server" in answer("groups")["warnings"][0]


def test_a_missing_right_is_named_with_its_rule_though_no_other_command_can_run(release):
    release.apply(without="devicetaintrules")
    rule = '{apiGroups: ["resource.k8s.io"], resources: [devicetaintrules], verbs: [list, watch]}'

    assert run("plan", *release.as_itself).exit_code == 1
    assert_says(findings(["RBAC", "RULES"], *release.as_admin), f"ERROR {rule}")
    assert_says(
        findings(["RBAC", "RULES"], *release.as_itself),
        *(f"ERROR {rule}", "ERROR forbidden", "UNCHECKED DeviceTaintRules could not be read"),
    )


def test_a_server_reports_its_own_faults_and_its_answers_carry_them(release, tmp_path):
    release.apply(without="poddisruptionbudgets")

    with Server(tmp_path, *release.as_itself, "--dry-run", "--stale-after=1s") as server:
        warnings = eventually(lambda: answer("plan", "--server", server.address)["warnings"], "the fault")
        found = findings(["RBAC"], "--server", server.address)

    assert "PodDisruptionBudget" in warnings[0]
    assert_says(found, "WARNING the server may not list or watch poddisruptionbudgets", "WARNING forbidden")


def test_a_user_with_no_rights_is_told_that_nothing_was_checked(release, control_plane):
    control_plane.kubectl("create", "serviceaccount", "nobody")
    kubeconfig = control_plane.write_kubeconfig(
        "nobody", {"token": control_plane.service_account_token("nobody")}
    )

    checked = results(*release.config, "--kubeconfig", kubeconfig)

    assert (checked.pop("RBAC"), checked.pop("API_VERSIONS")) == ("ERROR", "OK")
    assert set(checked.values()) == {"UNCHECKED"}


def test_a_back_end_that_the_cluster_lacks_and_the_rights_that_it_would_need(
    release, control_plane, tmp_path
):
    release.apply()
    config = saved(tmp_path / "c.json", {"backend": {"kind": "cluster-api"}})

    found = "\n".join(
        findings(["RBAC", "NODE_GROUPS"], "--config", config, "--kubeconfig", control_plane.kubeconfig)
    )

    assert "may not patch machinedeployments/scale" in found
    assert "ERROR the back end: the cluster does not serve Cluster API" in found


def test_an_autoscaler_of_another_release_than_the_cluster(release, control_plane):
    control_plane.kubectl("apply", "-f", "-", stdin=release.text.replace(":v1.34.1", ":v1.36.1"))

    found = findings(["AUTOSCALER_VERSION"], *release.as_admin)

    assert_says(found, "ERROR taintwise expects 1.34", "WARNING 1.36 on Kubernetes 1.34")


def test_a_cluster_without_the_rule_api(tmp_path):
    with ControlPlane(tmp_path, runtime_config="resource.k8s.io/v1alpha3=false") as plane:
        found = findings(["API_VERSIONS"], "--kubeconfig", plane.kubeconfig)

    assert_says(found, "WARNING serves no DeviceTaintRules")
