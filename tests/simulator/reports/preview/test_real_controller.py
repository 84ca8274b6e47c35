"""`taintwise preview` against the real device-taint eviction controller."""

import json

import pytest

from tests.simulator.reports.preview.claims import holding
from tests.support.manifests import (
    claim_template,
    device_class,
    gpus,
    manifest,
    node,
    pod,
    resource_slice,
    rule,
)
from tests.support.programs import eventually, taintwise

FOREVER = {"key": "example.com/freeze", "operator": "Exists", "effect": "NoExecute"}
TOLERATIONS = {
    "none": [],
    "forever": [FOREVER],
    "any-effect": [{"operator": "Exists"}],
    "other-key": [FOREVER | {"key": "other"}],
    "briefly": [FOREVER | {"tolerationSeconds": 3600}, FOREVER | {"tolerationSeconds": 4}],
    "an-hour": [FOREVER | {"tolerationSeconds": 3600}],
    "briefly-and-forever": [FOREVER | {"tolerationSeconds": 1}, FOREVER],
}
GPU = {"example.com/gpu": "1"}


def names(api):
    return {each["metadata"]["name"] for each in api.list("Pod")}


def run_by_hand(api, name, device, tolerations, on="a"):
    """Not every scheduler copies tolerations into the allocation, so these get theirs from us."""
    user, _ = holding(pod(name, nodeName=on), device)
    _, claim = holding(api.create(user), device, tolerations=tolerations)
    api.create(claim)
    api.patch("ResourceClaim", name, {"status": claim["status"]}, "status")


def schedule(api):
    on_a = {"nodeSelector": {"kubernetes.io/hostname": "a"}}
    api.create(claim_template(), claim_template("tolerant", tolerations=[FOREVER]))
    api.create(manifest("ResourceClaim", "shared", spec=claim_template()["spec"]["spec"]))
    api.create(pod("scheduled", claim="one-gpu", **on_a), pod("scheduled-tolerant", claim="tolerant", **on_a))
    api.create(
        pod("no-device", **on_a),
        pod("elsewhere", claim="one-gpu", nodeSelector={"kubernetes.io/hostname": "b"}),
    )
    for name in ("shares-1", "shares-2"):
        api.create(pod(name, resourceClaims=[{"name": "gpu", "resourceClaimName": "shared"}], **on_a))
    extended = {"name": "main", "image": "example.com/app", "resources": {"limits": GPU}}
    api.create(pod("extended", containers=[extended], **on_a))
    eventually(lambda: all(each["spec"].get("nodeName") for each in api.list("Pod")), "all pods to be bound")


@pytest.fixture(scope="module")
def api(control_plane):
    api = control_plane.api
    api.create(device_class(extendedResourceName=next(iter(GPU))))
    api.create(node("a"), resource_slice("a", gpus(16)), node("b"), resource_slice("b", gpus(2)))
    for index, (name, tolerations) in enumerate(TOLERATIONS.items()):
        run_by_hand(api, name, f"gpu-{index}", tolerations)
    control_plane.start_scheduler()
    control_plane.start_controllers()
    schedule(api)
    return api


def wait_for_the_controller(api, name):
    """It sees rules in order. Once a later one has evicted its pod, any eviction that we missed shows."""
    api.create(node(name), resource_slice(name, gpus(1)))
    run_by_hand(api, name, "gpu-0", [], on=name)
    api.create(rule(name, "example.com/sentinel", "NoExecute", pool=name))
    eventually(lambda: name not in names(api), "the sentinel's eviction")


def preview_then_apply(plane, tmp_path, manifest):
    """The previewed delay of each pod, and the pods that are gone when the short delays have passed."""
    path = tmp_path / "rule.json"
    path.write_text(json.dumps(manifest))
    done = taintwise("preview", path, "--kubeconfig", plane.kubeconfig, "-o", "json")
    assert done.returncode == 0, done.stderr
    delays = {
        e["pod"].removeprefix("default/"): e["afterSeconds"] for e in json.loads(done.stdout)["evictions"]
    }
    before, soon = names(plane.api), {name for name, seconds in delays.items() if seconds < 60}
    plane.api.create(manifest)
    eventually(lambda: not soon & names(plane.api), "the previewed evictions")
    wait_for_the_controller(plane.api, f"after-{manifest['metadata']['name']}")
    return delays, before - names(plane.api)


def test_it_names_exactly_the_pods_that_are_evicted(control_plane, api, tmp_path):
    delays, gone = preview_then_apply(control_plane, tmp_path, rule("freeze", effect="NoExecute", pool="a"))
    assert (delays.pop("an-hour"), delays["briefly"], delays["none"]) == (3600, 4, 0)
    assert gone == set(delays) >= {"any-effect", "other-key", "scheduled", "shares-1", "shares-2"}
    assert names(api) >= {"forever", "briefly-and-forever", "elsewhere", "no-device"}


def test_it_follows_the_controller_on_a_rule_without_a_selector(control_plane, api, tmp_path):
    manifest = rule("everything", key="example.com/all", effect="NoExecute")
    del manifest["spec"]["deviceSelector"]
    delays, gone = preview_then_apply(control_plane, tmp_path, manifest)
    assert gone == set(delays)
