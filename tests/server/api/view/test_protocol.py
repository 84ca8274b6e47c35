import json

import pytest
from grpc import StatusCode

from tests.support.manifests import node, rule
from tests.support.programs import eventually
from tests.support.view import NODES, SLICES, shown_state

INITIAL = "sendInitialEvents=true&resourceVersionMatch=NotOlderThan"


def summary(events):
    return [(event["type"], event["object"]["metadata"].get("name")) for event in events]


def version_of(event):
    return event["object"]["metadata"]["resourceVersion"]


def test_refresh_fails_until_nodes_and_slices_are_watched_and_again_when_a_watch_breaks(view):
    view.restart()
    assert view.refusal("Refresh")[0] == StatusCode.UNAVAILABLE

    with view.watch(NODES) as nodes:
        nodes.until_bookmark()
        eventually(
            lambda: "of ResourceSlice on" in view.refusal("Refresh")[1], "only the slices to be missing"
        )
        with view.watch(SLICES):
            eventually(lambda: view.refusal("Refresh") is None, "Refresh to succeed")
        eventually(lambda: view.refusal("Refresh"), "Refresh to fail again")


def test_initial_events_end_with_their_bookmark(view):
    with view.watch(NODES, f"{INITIAL}&resourceVersion=12") as watch:
        *objects, bookmark = watch.until_bookmark()

    assert summary(objects) == [("ADDED", "gpu-0"), ("ADDED", "gpu-1")]
    assert {event["object"]["kind"] for event in (*objects, bookmark)} == {"Node"}
    assert bookmark["object"]["metadata"]["annotations"] == {"k8s.io/initial-events-end": "true"}


def test_a_watch_resumes_from_a_list_or_a_bookmark_and_gets_only_the_differences(control_plane, view):
    listed = view.list(NODES)["metadata"]["resourceVersion"]
    control_plane.api.create(node("passing"))
    eventually(lambda: len(view.list(NODES)["items"]) == 3, "the node to show")

    with view.watch(NODES, f"resourceVersion={listed}") as watch:
        added, bookmark = watch.until_bookmark()
    with view.watch(NODES, f"resourceVersion={version_of(bookmark)}") as watch:
        assert summary(watch.until_bookmark()) == [("BOOKMARK", None)]
        control_plane.api.patch("Node", "passing", {"spec": {"unschedulable": True}})
        modified, _ = watch.until_bookmark()
        control_plane.api.delete("Node", "passing")
        deleted, _ = watch.until_bookmark()

    assert summary([added, modified, deleted]) == [
        (type_, "passing") for type_ in ("ADDED", "MODIFIED", "DELETED")
    ]


def test_a_version_that_is_not_from_this_run_has_expired(view):
    listed = view.list(NODES)
    view.restart()

    for version in (
        listed["metadata"]["resourceVersion"],
        listed["items"][0]["metadata"]["resourceVersion"],
        "x",
    ):
        with view.watch(NODES, f"resourceVersion={version}") as watch:
            [event] = watch
        assert (event["type"], event["object"]["code"], event["object"]["reason"]) == (
            "ERROR",
            410,
            "Expired",
        )
    assert view.open(f"{NODES}?continue=abc").status == 410
    assert view.list(NODES)["items"] == listed["items"]


def test_a_watch_ends_at_its_timeout(view):
    with view.watch(NODES, "timeoutSeconds=1") as watch:
        assert [type_ for type_, _ in summary(watch)][:3] == ["ADDED", "ADDED", "BOOKMARK"]


def test_a_filtered_watch_sees_objects_enter_and_leave(control_plane, view):
    with view.watch(NODES, "labelSelector=seen") as watch:
        watch.until_bookmark()
        control_plane.api.patch("Node", "gpu-0", {"metadata": {"labels": {"seen": "yes"}}})
        assert summary(watch.until(lambda event: event["type"] != "BOOKMARK"))[-1] == ("ADDED", "gpu-0")
        control_plane.api.patch("Node", "gpu-0", {"metadata": {"labels": {"seen": None}}})
        assert summary(watch.until(lambda event: event["type"] != "BOOKMARK"))[-1] == ("DELETED", "gpu-0")


def test_a_node_is_hidden_before_its_slice_is_tainted_and_shown_after_it_is_clean(control_plane, view):
    def look():
        """In the autoscaler's order: slices first."""
        tainted = "example.com/repair" in json.dumps(view.list(SLICES))
        return tainted, shown_state(view.list(f"{NODES}?fieldSelector=metadata.name=gpu-1")["items"][0])

    def looks_until(goal):
        seen = []
        eventually(lambda: seen.append(look()) or seen[-1] == goal, f"the view to reach {goal}", interval=0)
        return set(seen)

    control_plane.api.create(rule("repair", "example.com/repair", pool="gpu-1"))
    hiding = looks_until((True, "atypical"))
    control_plane.api.delete("DeviceTaintRule", "repair")
    showing = looks_until((False, "typical"))

    assert (True, "typical") not in hiding | showing
    assert (False, "atypical") in showing


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/api/v1/pods?watch=true&fieldSelector=status.phase%21%3DFailed"),
        ("GET", "/api/v1/nodes/gpu-0"),
        ("PUT", "/api/v1/nodes/gpu-0"),
        ("POST", NODES),
        ("DELETE", SLICES),
        ("GET", "/apis/apps/v1/namespaces/default/daemonsets"),
    ],
)
def test_anything_else_is_redirected_as_it_came(control_plane, view, method, path):
    response = view.open(path, method)

    assert (response.status, response.headers["Location"]) == (307, control_plane.url + path)


@pytest.mark.parametrize(
    "parameters", ["labelSelector=a%20b", "fieldSelector=spec.nope=1", "timeoutSeconds=soon"]
)
def test_a_bad_parameter_gets_a_status(view, parameters):
    response = view.open(f"{NODES}?{parameters}")

    assert (response.status, json.load(response)["reason"]) == (400, "BadRequest")
