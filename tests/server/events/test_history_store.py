"""The trail in its ConfigMap."""

import json
import secrets
from datetime import UTC, datetime
from functools import partial

import pytest

from taintwise_server.events.history_store import NAME, from_config_map, to_config_map
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.reports.history import Decision
from tests.clients.cli.running import answer
from tests.support import manifests
from tests.support.live import service_account, until
from tests.support.runtimes import running

THEN = datetime(2026, 3, 1, tzinfo=UTC)
WHERE = {"namespace": "kube-system"}
GROUPS = [manifests.group(id_, simulated={"neverJoins": True}) for id_ in ("gpu", "other")]


@pytest.fixture
def run(control_plane, api):
    return partial(running, control_plane.kubeconfig, calling=True, nodeGroups=GROUPS)


async def groups_in_history(runtime):
    return [decision.node_group for decision in (await runtime.decisions()).decisions]


async def test_two_replicas_merge_their_decisions_and_a_third_reads_them(run):
    async with run() as one, run() as other:
        await one.scaler.increase("gpu", 1)
        await other.scaler.increase("other", 1)
    async with run(calling=False) as later:
        assert await groups_in_history(later) == ["gpu", "other"]


async def test_a_later_format_is_reported_and_left_as_it_is(api, run):
    theirs = api.create(manifests.manifest("ConfigMap", NAME, WHERE, data={"format": "2"}))
    async with run() as runtime:
        await runtime.scaler.increase("gpu", 1)
        await until(lambda: any("format is '2'" in f.message for f in runtime.tasks.faults()), "the fault")
        history = await runtime.decisions()
    assert (len(history.decisions), "format is '2'" in history.warnings[0]) == (1, True)
    assert api.get("ConfigMap", NAME, **WHERE) == theirs


async def test_missing_rights_are_reported_and_stop_nothing(control_plane, api):
    groups = sorted({kind.group for kind in KINDS})
    rules = [{"apiGroups": groups, "resources": ["*"], "verbs": ["list", "watch"]}]
    token = service_account(control_plane, "reader", rules)
    kubeconfig = control_plane.write_kubeconfig("reader", {"token": token})
    async with running(kubeconfig, calling=True, nodeGroups=GROUPS) as runtime:
        await runtime.scaler.increase("gpu", 1)
        await until(lambda: "forbidden" in runtime.events.fault, "the fault of the Event")
        await until(lambda: [f for f in runtime.tasks.faults() if f.name == "history"], "that of the history")
        assert await groups_in_history(runtime) == ["gpu"]


def test_a_command_finds_the_history_in_the_one_namespace_that_has_it(control_plane, api):
    stored = to_config_map([Decision("a", THEN, THEN, "SCALE_UP", "gone")])
    for namespace, count, warning in (("default", 1, "namespace default"), ("kube-public", 0, "each hold")):
        api.create(stored | {"metadata": {"name": NAME, "namespace": namespace}})
        history = answer("history", "--kubeconfig", control_plane.kubeconfig)
        assert (len(history["decisions"]), warning in history["warnings"][0]) == (count, True)


def test_the_newest_decisions_that_fit_are_stored():
    def large(index):
        return Decision(
            str(index), THEN, THEN, "SCALE_UP", nodes=tuple(secrets.token_hex(20) for _ in range(500))
        )

    manifest = to_config_map(decisions := [large(index) for index in range(80)])
    kept = from_config_map(manifest)
    assert len(json.dumps(manifest)) < 2**20
    assert 20 < len(kept) < 80 and kept == decisions[-len(kept) :]
