"""etcd forgets: by compaction, or by going back to a backup."""

import shutil

import pytest

from tests.support.live import CONFIG_MAPS, Recorder, api_client, config_map, reflecting, until

API_SERVER_FLAGS = ["--watch-cache=false"]


@pytest.fixture(autouse=True)
def no_config_maps(control_plane):
    control_plane.api.delete("ConfigMap")


async def test_after_compaction_a_new_list_reports_only_the_differences(control_plane, relay):
    api, sink = control_plane.api, Recorder()
    api.create(config_map("same"), config_map("changed"), config_map("gone"))
    async with reflecting(await api_client(relay.kubeconfig), CONFIG_MAPS, sink) as mirror:
        sink.heard.clear()
        relay.cut()
        api.patch("ConfigMap", "changed", {"data": {"a": "b"}})
        api.delete("ConfigMap", "gone")
        api.create(config_map("new"))
        control_plane.compact_etcd()
        await until(lambda: mirror.freshness.fault, "a fault")
        relay.restore()
        await until(lambda: not mirror.freshness.fault, "the fault to clear")
        # A replay of the watch would have given the removal before the new object.
        assert sink.heard == [("put", "default/changed"), ("put", "default/new"), ("remove", "default/gone")]


async def test_compaction_under_an_open_watch_loses_nothing(control_plane):
    sink = Recorder()
    async with reflecting(
        await api_client(control_plane.kubeconfig), CONFIG_MAPS, sink, watch_length=1
    ) as mirror:
        control_plane.api.create(config_map("before"))
        await until(lambda: sink.objects, "the first object")
        control_plane.api.request("POST", "/api/v1/namespaces/kube-system/configmaps", config_map("other"))
        control_plane.compact_etcd()
        await until(lambda: sum("limit" in request for request in mirror.requests) > 1, "a new list")
        control_plane.api.create(config_map("after"))
        await until(lambda: len(sink.objects) == 2 and not mirror.freshness.troubled, "the second object")
    assert sink.heard == [("put", "default/before"), ("put", "default/after")]


async def test_an_expired_continue_token_is_followed_by_one_unpaged_list(control_plane):
    class Compacting(Recorder):
        def put(self, *change):
            if not self.heard:
                control_plane.api.delete("ConfigMap", "c0")
                control_plane.compact_etcd()
            super().put(*change)

    control_plane.api.create(*(config_map(f"c{i}") for i in range(6)))
    sink = Compacting()
    async with reflecting(
        await api_client(control_plane.kubeconfig), CONFIG_MAPS, sink, page_items=2
    ) as mirror:
        assert sum("limit" in request and "continue" not in request for request in mirror.requests) == 1
    assert sink.heard == [*(("put", f"default/c{i}") for i in range(6)), ("remove", "default/c0")]


async def test_an_etcd_restored_from_a_backup_is_listed_again(control_plane):
    etcd, server = (control_plane.processes[name] for name in ("etcd", "kube-apiserver"))
    data, backup, sink = control_plane.directory / "etcd", control_plane.directory / "backup", Recorder()
    shutil.copytree(data, backup)
    control_plane.api.create(*(config_map(f"lost-{i}") for i in range(50)))
    async with reflecting(await api_client(control_plane.kubeconfig), CONFIG_MAPS, sink) as mirror:
        assert len(sink.objects) == 50
        server.stop(), etcd.stop()
        shutil.rmtree(data)
        backup.rename(data)
        etcd.start()
        control_plane.restart_api_server()
        await until(lambda: not sink.objects and not mirror.freshness.troubled, "the older state")
