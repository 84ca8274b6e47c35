import asyncio
from dataclasses import replace

import pytest

from taintwise_server.kube.reflector import Target
from tests.support.live import (
    CONFIG_MAPS,
    Recorder,
    api_client,
    config_map,
    reflecting,
    schemaless_crd,
    until,
)
from tests.support.manifests import manifest


@pytest.fixture(autouse=True)
def no_config_maps(control_plane):
    control_plane.api.delete("ConfigMap")


def lists(reflector):
    return [request for request in reflector.requests if "watch" not in request]


def watches(reflector):
    return [request for request in reflector.requests if "watch" in request]


async def test_a_list_comes_in_pages(control_plane):
    control_plane.api.create(*(config_map(f"c{i}") for i in range(7)))
    sink = Recorder()
    async with reflecting(
        await api_client(control_plane.kubeconfig), CONFIG_MAPS, sink, page_items=3
    ) as mirror:
        assert sink.heard == [("put", f"default/c{i}") for i in range(7)]
        assert ["continue" in request for request in lists(mirror)] == [False, True, True]


async def test_a_watch_follows_one_namespace_and_label(control_plane):
    api, sink, ours = control_plane.api, Recorder(), {"owner": "us"}
    elsewhere = manifest("ConfigMap", "elsewhere", {"namespace": "kube-system", "labels": ours})
    target = replace(CONFIG_MAPS, label_selector="owner=us")
    async with reflecting(await api_client(control_plane.kubeconfig), target, sink):
        api.create(elsewhere, config_map("theirs"), config_map("ours", ours))
        api.patch("ConfigMap", "ours", {"data": {"a": "b"}})
        api.patch("ConfigMap", "ours", {"metadata": {"labels": None}})
        await until(lambda: len(sink.heard) == 3, "three events")
    assert sink.heard == [("put", "default/ours"), ("put", "default/ours"), ("remove", "default/ours")]


async def test_an_idle_watch_moves_on_by_bookmarks_and_is_not_taken_for_silent(control_plane, caplog):
    target, sink = replace(CONFIG_MAPS, label_selector="owner=nobody"), Recorder()
    async with reflecting(await api_client(control_plane.kubeconfig), target, sink, watch_length=4) as mirror:
        unseen = int(control_plane.api.create(config_map("unseen"))["metadata"]["resourceVersion"])
        await until(lambda: int(watches(mirror)[-1]["resourceVersion"]) >= unseen, "a watch from a bookmark")
        assert (sink.heard, len(lists(mirror)), caplog.messages) == ([], 1, [])


async def test_a_line_of_megabytes_arrives_whole(control_plane):
    sink, text = Recorder(), "<" * 1_000_000  # each is escaped to six bytes
    async with reflecting(await api_client(control_plane.kubeconfig), CONFIG_MAPS, sink):
        control_plane.api.create(config_map("long", text=text), config_map("next"))
        await until(lambda: "default/next" in sink.objects, "the event after the long one")
    assert sink.objects["default/long"]["data"]["text"] == text


async def test_a_short_reconnect_resumes_and_is_no_fault(control_plane, relay):
    sink = Recorder()
    async with reflecting(await api_client(relay.kubeconfig), CONFIG_MAPS, sink, grace=60) as mirror:
        relay.cut()
        await until(lambda: mirror.freshness.troubled, "the cut to be noticed")
        control_plane.api.create(config_map("missed"))
        assert mirror.freshness.fault is None
        relay.restore()
        await until(lambda: sink.objects and not mirror.freshness.troubled, "the watch to resume")
        assert {request["limit"] for request in lists(mirror)[1:]} == {"1"}


async def test_a_silent_connection_is_a_fault_without_grace(control_plane, relay):
    sink, quick = Recorder(), {"watch_length": 1, "silence_margin": 1, "list_timeout": 2, "grace": 600}
    async with reflecting(
        await api_client(relay.kubeconfig, timeout=2), CONFIG_MAPS, sink, **quick
    ) as mirror:
        relay.go_silent()
        control_plane.api.create(config_map("missed"))
        await until(lambda: "silent" in (mirror.freshness.fault or ""), "the silence to show")
        assert not sink.objects
        relay.restore()
        await until(lambda: sink.objects and not mirror.freshness.fault, "a new connection")


async def test_a_kind_appears_changes_version_and_vanishes(control_plane):
    api, sink = control_plane.api, Recorder()
    crd = schemaless_crd("example.com", "Widget", "widgets", "v1beta1", "v1")
    name, where = crd["metadata"]["name"], {"api_version": crd["apiVersion"]}
    target = Target("example.com", "Widget", ("v1", "v1beta1"))
    async with reflecting(await api_client(control_plane.kubeconfig), target, sink) as mirror:
        assert (mirror.resource, mirror.freshness.fault) == (None, None)
        api.create(crd)
        await until(lambda: mirror.resource, "the kind to appear")
        widget = manifest("Widget", "w", apiVersion="example.com/v1")
        await asyncio.to_thread(api.request, "POST", "/apis/example.com/v1/widgets", widget)
        await until(lambda: sink.objects, "the object")

        crd["spec"]["versions"][1]["served"] = False
        api.patch(crd["kind"], name, {"spec": crd["spec"]}, **where)
        await until(lambda: sink.objects["w"]["apiVersion"] == "example.com/v1beta1", "the other version")

        api.delete(crd["kind"], name, **where)
        await until(lambda: mirror.resource is None and not mirror.freshness.troubled, "the kind to vanish")
        assert not sink.objects
