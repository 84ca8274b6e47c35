"""Repair against a real API server: its cordons, evictions, budgets and stored state."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from taintwise_server.controllers.repair import controller
from tests.server.controllers.repair.scene import SAFE, devices, sick
from tests.support import manifests as m
from tests.support.live import until
from tests.support.runtimes import reviewed, running

CONFIG = {"nodeGroups": [m.group(simulated={"bootTime": "0s"})], "repair": {"enabled": True, "after": "10m"}}
BUDGET = "/apis/policy/v1/namespaces/default/poddisruptionbudgets"


@pytest.fixture(autouse=True)
def busy_and_sick(api, monkeypatch):
    monkeypatch.setattr(controller, "_TICK_SECONDS", 0.05)
    monkeypatch.setattr(controller, "_LONGEST_PAUSE_SECONDS", 0)
    api.create(*sick("a", providerID="taintwise://gpu/a"))
    api.create(m.pod("p", {"annotations": SAFE, "labels": {"app": "web"}}, nodeName="a"))
    api.patch(
        "Pod",
        "p",
        {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}},
        "status",
    )


@asynccontextmanager
async def leading(plane, minutes, **keys):
    """Each is a new start, with the clock that far ahead."""
    async with running(plane.kubeconfig, calling=True, **CONFIG | keys) as runtime:
        runtime.clock.skip(minutes=minutes)
        runtime.start_protector()
        yield runtime


def told(runtime, what):
    return any(what in d.message for d in runtime.trail.decisions if d.action == "REPAIR")


def marks(api):
    nodes = ((n["metadata"], n["spec"]) for n in api.list("Node"))
    ours = ("taintwise.dev/cordoned-for", "taintwise.dev/kept-for", "scale-down-disabled")
    found = (key for meta, _ in nodes for key in meta.get("annotations", {}) if key.endswith(ours))
    return len(list(found)), [
        n["metadata"]["name"] for n in api.list("Node") if n["spec"].get("unschedulable")
    ]


async def seen_and_stored(plane):
    async with leading(plane, 0) as runtime:
        await until(lambda: runtime.repair.recorder.repairs, "the fault to be seen")
        assert await runtime.state.save_repairs("gpu")


async def until_evicted(plane, api):
    """The pod then takes its time to end."""
    api.patch("Pod", "p", {"metadata": {"finalizers": ["example.com/slow"]}})
    await seen_and_stored(plane)
    async with leading(plane, 11) as runtime:
        await until(lambda: told(runtime, "evicted pods") and marks(api) == (3, ["a"]), "the eviction")
        await reviewed(runtime)
    api.patch("Pod", "p", {"metadata": {"finalizers": None}})


async def test_a_repair_goes_on_after_restarts_with_one_spare_and_leaves_nothing(control_plane, api):
    await until_evicted(control_plane, api)
    async with leading(control_plane, 12) as runtime:
        await until(lambda: told(runtime, "done") or runtime.clock.skip(seconds=1), "the end")
        await until(lambda: marks(api) == (0, []), "the spare to be released")
    [spare] = api.list("Node")
    assert spare["metadata"]["name"] != "a" and not api.list("Pod")


@pytest.mark.parametrize("change", ["recovered", "turned off"])
async def test_a_restart_that_finds_no_more_reason_undoes_everything(control_plane, api, change):
    await until_evicted(control_plane, api)
    if change == "recovered":
        api.patch("ResourceSlice", f"a-{m.DRIVER}", {"spec": devices("a")["spec"]})
    async with leading(control_plane, 12, **({} if change == "recovered" else {"repair": {}})) as runtime:
        await until(lambda: told(runtime, change) and marks(api) == (0, []), "our marks to go")
    assert len(api.list("Node")) == 2


async def test_a_budget_with_no_disruption_left_blocks(control_plane, api):
    spec = {"selector": {"matchLabels": {"app": "web"}}, "maxUnavailable": 0}
    api.request("POST", BUDGET, {"metadata": {"name": "web"}, "spec": spec})
    try:
        await seen_and_stored(control_plane)
        async with leading(control_plane, 11) as runtime:
            await until(lambda: told(runtime, "default/web has no disruption left"), "the reason")
            await asyncio.sleep(0.3)
        assert (len(api.list("Node")), len(api.list("Pod")), marks(api)) == (1, 1, (0, []))
    finally:
        api.request("DELETE", f"{BUDGET}/web")
