"""The annotator, against a real API server."""

import asyncio
from contextlib import asynccontextmanager

import pytest
from msgspec.structs import replace

from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.source import SourceFault
from taintwise_server.common.errors import ClusterError
from taintwise_server.config.schema import Config
from taintwise_server.controllers import protection
from taintwise_simulator.objects.codec import convert
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from tests.simulator.scale_down.pods import SAFE_TO_EVICT, custom
from tests.support.live import live_cluster, until
from tests.support.manifests import group, node, pod, workload

DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
OURS = {DISABLED: "true", "taintwise.dev/protected-by": "keep"}
KEEP = custom("keep", "BLOCK_DRAIN", message="it has no checkpoint")


def held(name, on, **metadata):
    return pod(name, {"labels": {"app": "web"}, **metadata}, nodeName=on)


def annotated(name, annotations):
    manifest = node(name, group="gpu")
    manifest["metadata"]["annotations"] = annotations
    return manifest


@pytest.fixture
def api(control_plane, monkeypatch):
    monkeypatch.setattr(protection, "_TICK_SECONDS", 0.01)
    yield control_plane.api
    for kind in ("Pod", "Node", "Event", "ReplicaSet"):
        control_plane.api.delete(kind)


@asynccontextmanager
async def protecting(plane, rules=(KEEP,), calling=True, dry_run=False):
    drain = {"protectNodes": True, "rules": list(rules)}
    config = convert({"drain": drain, "nodeGroups": [group()]}, Config)
    async with live_cluster(plane.kubeconfig) as source:
        runtime = Runtime(config, source, make_backend(config, source, read_only=True), dry_run=dry_run)
        await runtime.start()
        if calling:
            runtime.leadership.note_call()
        runtime.protector = protection.Protector(runtime.registry, source, lambda: runtime.may_write)
        runtime.protector.start(runtime.tasks)
        try:
            yield runtime
        finally:
            await source.close()
            await judged(runtime)
            await asyncio.wait_for(runtime.close(), 30)


def annotations(api, name):
    return api.get("Node", name)["metadata"].get("annotations", {})


async def becomes(api, name, expected):
    await until(lambda: annotations(api, name) == expected, f"{name} to have {expected}")


async def judged(runtime):
    """It has looked at all that the store holds, and written what it is going to."""
    scanner, nodes = runtime.protector._scanner, runtime.protector._nodes
    async with asyncio.timeout(60):
        scanner.enqueue("")
        await scanner.idle()
        await nodes.idle()


def events(api):
    return sorted((e["reason"], e["involvedObject"]["name"], e["message"]) for e in api.our_events("default"))


async def test_a_node_is_protected_while_the_pod_is_there(control_plane, api):
    api.create(node("a", group="gpu"))
    async with protecting(control_plane):
        api.create(held("p", "a"))
        await becomes(api, "a", OURS)
        api.delete("Pod", "p")
        await becomes(api, "a", {})
        await until(lambda: len(events(api)) == 2, "both Events")
    assert events(api) == [
        (
            "ScaleDownProtected",
            "a",
            "drain rule keep holds this node for pod default/p: it has no checkpoint",
        ),
        ("ScaleDownReleased", "a", "drain rule keep no longer holds this node"),
    ]


async def test_it_finds_its_annotations_after_a_restart_and_leaves_those_of_others(control_plane, api):
    theirs = {"admin": {DISABLED: "true"}, "off": {DISABLED: "false"}, "plain": {}}
    for name, found in theirs.items():
        api.create(annotated(name, found), held(name, name))
    async with protecting(control_plane):
        await becomes(api, "plain", OURS)
        await until(lambda: annotations(api, "off")[DISABLED] == "true", "false to be overruled")
    api.delete("Pod")
    async with protecting(control_plane) as runtime:
        await becomes(api, "plain", {})
        await becomes(api, "off", theirs["off"])
        await judged(runtime)
    assert annotations(api, "admin") == theirs["admin"]


async def test_only_a_deciding_custom_rule_protects_and_only_in_our_groups(control_plane, api):
    rules = [custom("keep", "WAIT_FOR_COMPLETION", after="SafeToEvict")]
    api.create(*(node(name, group="gpu") for name in ("safe", "bare", "done", "waits")), node("foreign"))
    api.create(held("safe", "safe", annotations={SAFE_TO_EVICT: "true"}), pod("bare", nodeName="bare"))
    api.create(held("done", "done"), held("waits", "waits"), held("foreign", "foreign"))
    api.patch("Pod", "done", {"status": {"phase": "Succeeded"}}, "status")
    async with protecting(control_plane, rules) as runtime:
        await becomes(api, "waits", OURS)
        await judged(runtime)
    assert [n["metadata"]["name"] for n in api.list("Node") if n["metadata"].get("annotations")] == ["waits"]


async def test_a_decision_that_changes_without_the_pod_is_noticed(control_plane, api):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": "1", "controller": True}
    api.create(node("a", group="gpu"), held("p", "a", ownerReferences=[owner]))
    async with protecting(control_plane, [KEEP | {"after": "PDB"}]) as runtime:
        await judged(runtime)
        assert annotations(api, "a") == {}
        api.create(workload("ReplicaSet", "web"))
        await becomes(api, "a", OURS)


@pytest.mark.parametrize("quiet", [{"calling": False}, {"dry_run": True}], ids=["standby", "dry run"])
async def test_it_writes_only_when_it_may(control_plane, api, quiet):
    api.create(node("a", group="gpu"), held("p", "a"), annotated("b", OURS))
    async with protecting(control_plane, **quiet) as runtime:
        await judged(runtime)
        assert (annotations(api, "a"), annotations(api, "b"), events(api)) == ({}, OURS, [])
        runtime.dry_run = False
        runtime.leadership.note_call()
        await becomes(api, "a", OURS)
        await becomes(api, "b", {})


async def test_a_stale_snapshot_protects_but_releases_nothing(control_plane, api):
    api.create(node("a", group="gpu"), node("b", group="gpu"), held("p", "a"))
    async with protecting(control_plane) as runtime:
        await becomes(api, "a", OURS)
        faults = [SourceFault("Pod", "the watch is silent", stale=True)]
        runtime.source.faults = lambda: faults
        api.delete("Pod", "p")
        api.create(held("q", "b"))
        await becomes(api, "b", OURS)
        await judged(runtime)
        assert "default/p" not in runtime.source.store.of(Pod)
        assert annotations(api, "a") == OURS
        faults.clear()
        await becomes(api, "a", {})


async def test_an_annotation_set_just_before_our_write_stays_its_owners(control_plane, api):
    api.create(node("a", group="gpu"))
    async with protecting(control_plane) as runtime:
        patch = runtime.source.patch

        async def overtaken(*args):
            api.patch("Node", "a", {"metadata": {"annotations": {DISABLED: "true"}}})
            await patch(*args)

        runtime.source.patch = overtaken
        api.create(held("p", "a"))
        await until(lambda: runtime.source.store.of(Node)["a"].metadata.annotations, "the other write")
        await judged(runtime)
    assert annotations(api, "a") == {DISABLED: "true"}


async def test_a_failed_write_and_a_removed_annotation_are_made_good(control_plane, api):
    api.create(node("a", group="gpu"))
    async with protecting(control_plane) as runtime:
        patch = runtime.source.patch

        async def fails_once(*_):
            runtime.source.patch = patch
            raise ClusterError("unavailable", 503)

        runtime.source.patch = fails_once
        api.create(held("p", "a"))
        await becomes(api, "a", OURS)
        api.patch("Node", "a", {"metadata": {"annotations": {DISABLED: None}}})
        await becomes(api, "a", OURS)


@pytest.mark.parametrize(
    "change", [{"rules": ()}, {"protect_nodes": False}], ids=["no rules", "switched off"]
)
async def test_a_new_configuration_releases_nodes(control_plane, api, change):
    api.create(node("a", group="gpu"), held("p", "a"))
    async with protecting(control_plane) as runtime:
        await becomes(api, "a", OURS)
        runtime.reconfigure(replace(runtime.config, drain=replace(runtime.config.drain, **change)))
        await becomes(api, "a", {})


async def test_a_node_is_kept_until_its_last_owner_lets_go(control_plane, api):
    kept_for = "taintwise.dev/kept-for"
    api.create(annotated("a", {DISABLED: "false"}), held("p", "a"), annotated("admin", {DISABLED: "true"}))
    api.create(annotated("left", {DISABLED: "true", kept_for: "gone,unsure"}))
    needs = {"one": True, "two": True, "unsure": None}
    async with protecting(control_plane) as runtime:
        for owner in needs:
            runtime.protector.add_keeper(owner, lambda n, o=owner: needs[o] and n.name != "left")
        was = {"taintwise.dev/scale-down-disabled-was": "false"}
        await becomes(api, "a", OURS | was | {kept_for: "one,two"})
        await becomes(api, "left", {DISABLED: "true", kept_for: "unsure"})
        api.delete("Pod", "p")
        needs["one"] = False
        await becomes(api, "a", was | {DISABLED: "true", kept_for: "two"})
        needs.update(two=False, unsure=False)
        await becomes(api, "a", {DISABLED: "false"})
        await becomes(api, "left", {})
    assert annotations(api, "admin") == {DISABLED: "true"}
