"""An update that fails is tried again, and health shows it meanwhile."""

import json
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from taintwise_server.api.view import publisher
from taintwise_server.api.view.server import View
from taintwise_server.app import watched
from taintwise_server.app.health import Health, State
from taintwise_server.app.metrics.page import status
from taintwise_server.app.runtime import open_runtime
from taintwise_server.app.watched import WatchedConfig
from taintwise_server.cache.origin import ClusterOrigin
from taintwise_server.common import tasks
from taintwise_server.common.errors import ClusterError
from taintwise_server.config.loader import ConfigSource
from taintwise_server.controllers import protection
from taintwise_server.kube.client import ApiClient
from taintwise_simulator.objects.node import Node
from taintwise_simulator.scale_down.holds import PROTECTED_BY, Holds
from tests.support import manifests as m
from tests.support.live import CONFIG_MAPS, Recorder, api_client, config_map, live_cluster, reflecting, until
from tests.support.runtimes import config_of


def breakable(function, error=None):
    """It fails until `broken` is cleared."""

    def call(*arguments):
        if call.broken:
            raise error or RuntimeError("broken")
        return function(*arguments)

    call.broken = True
    return call


@asynccontextmanager
async def serving(tmp_path, *objects, **keys):
    (tmp_path / "cluster.json").write_text(json.dumps(objects))
    origin, health = ClusterOrigin(None, (str(tmp_path / "cluster.json"),)), Health()
    async with open_runtime(config_of(**keys), origin, serving=True) as runtime:
        health.runtime, health.source, health.started = runtime, runtime.source, True
        yield runtime, health


def faults(health):
    return [f"{fault.subject}: {fault.message}" for fault in health.faults() if fault.area == "controller"]


async def test_a_listener_later_hears_of_all_that_it_missed_as_one_change(tmp_path):
    heard = []
    listener = breakable(lambda old, new: heard.append((old and old.labels["v"], new.labels["v"])))
    listener.broken = False
    async with serving(tmp_path, m.node("a", labels={"v": "1"})) as (runtime, health):
        runtime.source.store.subscribe(Node, listener)
        listener.broken = True
        for value in "23":
            await runtime.source.patch(Node, "a", {"metadata": {"labels": {"v": value}}})

        assert faults(health) == ["store listeners: Node a: RuntimeError: broken"]
        assert list(runtime.source.undecodable(Node)) == ["a"]
        [gauge] = (metric for metric in status(health) if metric.name == "taintwise_faults")
        assert [sample.labels["area"] for sample in gauge.samples if sample.value] == ["controller"]

        listener.broken = False
        await until(lambda: not faults(health), "the retry")
        assert (heard, runtime.source.undecodable(Node)) == ([(None, "1"), ("1", "3")], {})


async def test_the_view_gets_a_node_that_it_failed_to_show(tmp_path, monkeypatch):
    monkeypatch.setattr(publisher, "show_node", show := breakable(publisher.show_node))
    async with serving(tmp_path, m.node("a")) as (runtime, health):
        health.view = view = View(runtime.registry, None)
        await view.start(SimpleNamespace(host="127.0.0.1", port=0, _replace=dict), None)
        try:
            assert faults(health) == ["view: a: RuntimeError: broken"]
            show.broken = False
            await until(lambda: view._publisher.nodes.shown("a") and not faults(health), "the node")
        finally:
            await view.close()


@pytest.mark.parametrize("failing", ["the write", "the rule"])
async def test_a_node_is_protected_once_that_works_again(tmp_path, monkeypatch, failing):
    monkeypatch.setattr(protection, "_TICK_SECONDS", 0.01)
    keep = {"name": "keep", "selector": {"matchLabels": {"app": "web"}}, "outcome": "BLOCK_DRAIN"}
    objects = m.node("a", group="gpu"), m.pod("p", {"labels": {"app": "web"}}, nodeName="a")
    async with serving(tmp_path, *objects, drain={"protectNodes": True, "rules": [keep]}) as (
        runtime,
        health,
    ):
        if failing == "the write":
            runtime.source.patch = part = breakable(runtime.source.patch, ClusterError("broken", 500))
        else:
            monkeypatch.setattr(Holds, "may_hold", breakable(Holds.may_hold))
            monkeypatch.setattr(Holds, "first", part := breakable(Holds.first))
        runtime.leadership.note_call()
        runtime.start_protector()

        [fault] = await until(lambda: faults(health), "the fault")
        assert fault.startswith("protection: a: ")
        part.broken = False
        await until(lambda: not faults(health), "the retry")
        assert PROTECTED_BY in runtime.source.store.of(Node)["a"].metadata.annotations


@pytest.mark.parametrize("failing", ["apply", "listener"])
async def test_a_reload_is_finished_without_another_edit(tmp_path, monkeypatch, failing):
    monkeypatch.setattr(watched, "_POLL_SECONDS", 0.01)
    (path := tmp_path / "config.yaml").write_text("gpuLabel: old")
    config, done = WatchedConfig(ConfigSource(str(path))), []
    parts = {
        "apply": breakable(lambda _: done.append("apply")),
        "listener": breakable(lambda: done.append("listener")),
    }
    for name, part in parts.items():
        part.broken = name == failing
    config.apply, config.listeners = parts["apply"], [parts["listener"]]
    async with serving(tmp_path) as (runtime, health):
        runtime.tasks.start(config.controller(health.journal))
        path.write_text("gpuLabel: new")

        await until(lambda: faults(health), "the fault")
        parts[failing].broken = False
        await until(lambda: not faults(health), "the retry")
    assert (done, config.value.gpu_label) == (["apply", "listener"], "new")


async def test_the_reflector_retries_the_latest_change_and_is_out_of_date_meanwhile(control_plane):
    sink = Recorder()
    control_plane.api.create(config_map("going"))
    async with reflecting(await api_client(control_plane.kubeconfig), CONFIG_MAPS, sink) as mirror:
        sink.put, sink.remove = breakable(sink.put), breakable(sink.remove)
        control_plane.api.create(config_map("coming", v="1"))
        control_plane.api.patch("ConfigMap", "coming", {"data": {"v": "2"}})
        control_plane.api.delete("ConfigMap", "going")
        await until(lambda: len(mirror.freshness.unapplied) == 2, "both failures")
        assert "cannot apply a change of ConfigMap default/coming" in mirror.freshness.fault

        sink.put.broken = sink.remove.broken = False
        await until(lambda: not mirror.freshness.fault, "the retries")
    assert {key: obj["data"] for key, obj in sink.objects.items()} == {"default/coming": {"v": "2"}}


async def test_a_crashed_loop_of_the_live_cluster_fails_readiness_until_it_runs_again(
    control_plane, monkeypatch
):
    monkeypatch.setattr(tasks, "_RECOVERY_SECONDS", 0.2)
    async with live_cluster(control_plane.kubeconfig, discovery_interval=0.1) as cluster:
        health = Health()
        health.source, health.started = cluster, True
        monkeypatch.setattr(ApiClient, "server_version", ask := breakable(ApiClient.server_version))

        await until(lambda: health.state is State.DEGRADED, "the crash")
        assert faults(health) == ["server version: crashed with RuntimeError('broken')"]
        ask.broken, cluster.store.server_version = False, None
        await until(lambda: health.state is State.READY and cluster.store.server_version, "the restart")
