"""The alert rules and the dashboard's queries, in a real Prometheus that scrapes a real server."""

import json
import re
from urllib.parse import urlencode

import pytest
import yaml

from tests.server.app.observed import get
from tests.server.app.secured import SecuredServer
from tests.server.events.scene import running_on
from tests.support import manifests as m
from tests.support.programs import ROOT, Process, free_port, program

RULE_FILE = ROOT / "deploy/chart/files/alerts.yaml"
RULES = yaml.safe_load(RULE_FILE.read_text())["groups"][0]["rules"]
DASHBOARD = json.loads((ROOT / "deploy/chart/files/dashboard.json").read_text())
PANELS = [target["expr"] for panel in DASHBOARD["panels"] for target in panel["targets"]]
CONFIG = {
    "brake": {"failures": 1, "usableWithin": "1s"},
    "nodeGroups": [
        m.group(hourlyPrice=8),
        m.group("broken", simulated={"bootTime": "0s", "absentDrivers": [m.DRIVER]}),
        m.group("sold-out", simulated={"outOfStock": True}),
        m.group("reserved", devices=0),
    ],
}
OBJECTS = [
    m.node("a", group="gpu"),
    m.resource_slice("a", m.gpus(8)),
    m.rule("repair", pool="a"),
    *running_on("a", "gpu-0"),
    m.node("b", group="reserved"),
    m.resource_slice("b", m.gpus(1), driver="spare.example.com"),
    m.rule("reserve", driver="spare.example.com"),
]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with SecuredServer(tmp_path_factory.mktemp("alerts"), config=CONFIG, objects=OBJECTS) as server:
        yield server


@pytest.fixture
def prometheus(server, tmp_path):
    scrape = {"job_name": "taintwise", "static_configs": [{"targets": [f"127.0.0.1:{server.metrics_port}"]}]}
    timing = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    config = {"global": timing, "rule_files": [str(RULE_FILE)], "scrape_configs": [scrape]}
    (tmp_path / "config.yml").write_text(json.dumps(config))
    port = free_port()
    flags = [f"--config.file={tmp_path}/config.yml", f"--web.listen-address=127.0.0.1:{port}"]
    process = Process([program("prometheus"), *flags], tmp_path / "log", cwd=tmp_path).start()
    process.port = port
    yield process
    process.stop()


def wait_for_alerts(prometheus, *names):
    """Exactly these are pending or firing, and every rule evaluates."""

    def shown():
        status, body = get(prometheus.port, "/api/v1/rules")
        groups = json.loads(body)["data"]["groups"] if status == 200 else []
        rules = [rule for group in groups for rule in group["rules"] if rule["health"] == "ok"]
        active = {rule["name"].removeprefix("Taintwise") for rule in rules if rule["alerts"]}
        return len(rules) == len(RULES) and active == set(names)

    prometheus.wait_until(shown, f"the alerts {names}")


def query(prometheus, expression):
    status, body = get(prometheus.port, f"/api/v1/query?{urlencode({'query': expression})}")
    assert status == 200, body
    return json.loads(body)["data"]["result"]


def test_every_metric_and_label_in_the_rules_exists(server):
    samples = [sample for family in server.families() for sample in family.samples]

    for rule in RULES:
        selectors = re.findall(r"(taintwise_\w+)(?:\{(.*?)\})?", rule["expr"])
        assert selectors, rule["alert"]
        for name, matchers in selectors:
            own = [sample.labels for sample in samples if sample.name == name]
            assert own, name
            for label, values in re.findall(r'(\w+)=~?"(.*?)"', matchers):
                assert set(values.split("|")) <= {labels[label] for labels in own}, rule["alert"]
            assert set(re.findall(r"\$labels\.(\w+)", rule["annotations"]["summary"])) <= own[0].keys()


def test_the_manual_lists_exactly_the_alerts():
    listed = re.findall(r"^\| `(Taintwise\w+)`", (ROOT / "docs/operations.md").read_text(), re.M)

    assert listed == [rule["alert"] for rule in RULES]


def test_alerts_and_panels_follow_the_servers_troubles(server, prometheus):
    wait_for_alerts(prometheus, "AutoscalerSilent", "DevicesTainted", "TaintedDeviceInUse")
    sick = query(
        prometheus, next(rule["expr"] for rule in RULES if rule["alert"] == "TaintwiseDevicesTainted")
    )
    assert [series["metric"]["group"] for series in sick] == ["gpu"]

    server.refusal("Refresh")  # refused, as nobody watches the view
    server.call("NodeGroupIncreaseSize", id="broken", delta=1)
    server.call("NodeGroupIncreaseSize", id="sold-out", delta=1)
    server.delete("a")
    server.config_path.write_text("nodeGroups: 3")
    server.authority.issue("server", days=2)

    wait_for_alerts(
        prometheus,
        *("DevicesTainted", "ViewUnwatched", "CallsFailing", "SpendingBrake", "DeletionsRefused"),
        *("ReloadRefused", "CertificateExpiring", "TaintedDeviceInUse", "OutOfStock"),
    )
    for expression in PANELS:
        asked = expression.replace("$group", ".*").replace("$__rate_interval", "1m")
        prometheus.wait_until(lambda asked=asked: query(prometheus, asked), f"data for {expression}")
    server.process.stop()
    wait_for_alerts(prometheus, "Absent", "CallsFailing", "DeletionsRefused", "OutOfStock")
