import json

import pytest
import yaml

from tests.clients.cli.running import answer, printed, run
from tests.support.manifests import DRIVER, gpus, manifest, node, resource_slice

NIC, KEY = "nic.example.com", "example.com/maintenance"


def shared(name, devices, **reach):
    pool = {"name": name, "generation": 1, "resourceSliceCount": 1}
    return manifest("ResourceSlice", name, spec={"driver": NIC, "pool": pool, "devices": devices, **reach})


def in_racks(*racks):
    return {"nodeSelectorTerms": [{"matchExpressions": [{"key": "rack", "operator": "In", "values": racks}]}]}


def renamed(slice_, pool):
    slice_["spec"]["pool"]["name"] = pool
    return slice_


CLUSTER = [
    *(node(name, labels={"rack": "r1"}) for name in ("a", "b", "plugin")),
    node("c", labels={"rack": "r2"}),
    *(resource_slice(name, gpus(2)) for name in "ac"),
    renamed(resource_slice("b", gpus(2)), "zone.example.com/" + "b" * 60),
    resource_slice("a", [{"name": "eth0"}], driver=NIC),
    shared("switch", [{"name": "port"}], nodeSelector=in_racks("r1")),
    shared("spine", [{"name": "port"}], nodeSelector=in_racks("r1", "r2")),
    shared("links", [{"name": n, "nodeName": n} for n in "ac"], perDeviceNodeSelection=True),
]


def rule(*words):
    return run("rule", "--key", KEY, *words, "-f", "-", stdin=json.dumps(CLUSTER))


@pytest.mark.parametrize(
    ("words", "tainted"),
    [
        ("-l rack=r1", "a/gpu-0 a/gpu-1 b/gpu-0 b/gpu-1 a/eth0 a/a /port"),
        (f"-l rack=r1 --driver {DRIVER}", "a/gpu-0 a/gpu-1 b/gpu-0 b/gpu-1"),
        ("node/a c --device gpu-1", "a/gpu-1 c/gpu-1"),
        ("c", "c/gpu-0 c/gpu-1 c/c"),
    ],
)
@pytest.mark.parametrize("output", ["yaml", "json"])
def test_the_rules_taint_those_nodes_devices_and_no_others(tmp_path, words, tainted, output):
    (rules := tmp_path / "rules").write_text(rule(*words.split(), "-o", output).stdout)

    preview = answer("preview", rules, objects=CLUSTER)

    assert [f"{each['node']}/{each['device']}" for each in preview["devices"]] == tainted.split()
    assert {each["taint"] for each in preview["rules"]} == {f"{KEY}:NoSchedule"}


def test_what_is_left_untainted_is_named():
    warnings = rule("-l", "rack=r1").stderr

    assert "nothing on plugin is tainted" in warnings
    assert f"left untainted, in {NIC}/spine" in warnings
    assert "in resource.k8s.io/v1beta2" in warnings


def test_a_stricter_rule_replaces_the_earlier_one_and_another_key_does_not():
    first = rule("a", "-o", "name").stdout

    assert rule("a", "-o", "name", "--effect", "NoExecute", "--value", "x").stdout == first
    assert not {*rule("a", "-o", "name", "--key", "other.example/maintenance").stdout.split()} & {
        *first.split()
    }


def test_text_that_looks_like_a_number_stays_text():
    text = printed("rule", "c", "--key", "1e3", "--value", "0o17", "--api-version", "v1", objects=CLUSTER)

    assert next(yaml.safe_load_all(text))["apiVersion"] == "resource.k8s.io/v1"
    assert 'key: "1e3"' in text and 'value: "0o17"' in text


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ([], "name at least one node"),
        (["-l", ""], "name at least one node"),
        (["-l", "rack=r9"], "there is no node that matches"),
        (["z"], "there is no node named z"),
        (["plugin"], "there is no device to taint"),
        (["a", "--device", "gpu-9"], "there is no device to taint"),
        (["a", "--key", "a=b"], "not a valid key"),
        (["a", "--value", "two words"], "not a valid value"),
        (["a", "--api-version", "v2"], "write one of"),
    ],
)
def test_bad_input_prints_no_rule(words, complaint):
    result = rule(*words)

    assert (result.exit_code, result.stdout) == (2, "")
    assert complaint in result.stderr
