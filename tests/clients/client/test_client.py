import inspect
import re
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

import taintwise
from taintwise import AsyncClient, Client, messages
from tests.server.api.engine import scene
from tests.support.manifests import node, pod
from tests.support.programs import ROOT, free_port
from tests.support.server import Server

CALLS = {
    "list_node_groups": ((), lambda reply: [group.id for group in reply.node_groups], ["bare", "cpu", "gpu"]),
    "get_template": (("gpu",), lambda reply: reply.node["kind"], "Node"),
    "list_devices": (("b",), lambda reply: reply.nodes[0].devices[0].state, messages.DEVICE_STATE_TAINTED),
    "plan": ((), lambda reply: [(up.node_group, up.nodes) for up in reply.scale_ups], [("gpu", 1)]),
    "check_drain": ((["a", "b"],), lambda reply: [entry.removable for entry in reply.nodes], [False, True]),
    "place_gang": (("job", "gang"), lambda reply: (reply.fits, reply.scale_ups[0].nodes), (False, 1)),
    "preview_rules": ((scene.EVICTING,), lambda reply: reply.evictions[0].pod, "default/running"),
    "explain_pod": (("three",), lambda reply: reply.verdict, messages.VERDICT_NEEDS_NODES),
    "draft_config": ((), lambda reply: reply.config["nodeGroups"][0]["maxSize"], 10),
    "diagnose": ((), lambda reply: reply.findings[0].subject, "bare"),
    "draft_rules": (("k", "b"), lambda reply: reply.rules[0]["spec"]["deviceSelector"]["pool"], "b"),
    "explain_node": (("a",), lambda reply: (reply.node_group, reply.removable), ("gpu", False)),
    "list_decisions": ((), lambda reply: list(reply.decisions), []),
    "list_repairs": (("gpu",), lambda reply: [(r.node, r.acts) for r in reply.repairs], [("b", False)]),
}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    config = {"nodeGroups": [*scene.CONFIG["nodeGroups"], {"id": "bare", "maxSize": 0}]}
    with Server(tmp_path_factory.mktemp("server"), config=config, objects=scene.objects()) as server:
        yield server.address


def test_both_clients_have_one_method_for_each_rpc_and_the_same_signatures():
    rpcs = messages.DESCRIPTOR.services_by_name["Engine"].methods_by_name

    assert [re.sub(r"\B([A-Z])", r"_\1", rpc).lower() for rpc in rpcs] == list(CALLS)
    for name in ("__init__", *CALLS):
        assert inspect.signature(getattr(Client, name)) == inspect.signature(getattr(AsyncClient, name))


@pytest.mark.parametrize("name", CALLS)
async def test_both_clients_get_the_answer_and_send_their_objects(address, name):
    (arguments, read, expected), wrong = CALLS[name], pod("p", cpu="lots")
    with Client(address) as blocking:
        assert read(getattr(blocking, name)(*arguments)) == expected
        with pytest.raises(taintwise.InvalidRequestError, match="lots"):
            getattr(blocking, name)(*arguments, objects=wrong)
    async with AsyncClient(address) as waiting:
        assert read(await getattr(waiting, name)(*arguments)) == expected
        with pytest.raises(taintwise.InvalidRequestError, match="lots"):
            await getattr(waiting, name)(*arguments, objects=wrong)


@pytest.mark.parametrize(
    ("call", "error", "code"),
    [
        (lambda client: client.get_template("tpu"), taintwise.NotFoundError, "NOT_FOUND"),
        (lambda client: client.get_template("bare"), taintwise.NotFoundError, "FAILED_PRECONDITION"),
        (lambda client: client.list_devices(node_group="tpu"), taintwise.NotFoundError, "NOT_FOUND"),
        (lambda client: client.check_drain("x" * 10**5), taintwise.NotFoundError, "NOT_FOUND"),
        (lambda client: client.place_gang("job", "z"), taintwise.NotFoundError, "NOT_FOUND"),
        (lambda client: client.check_drain([]), taintwise.InvalidRequestError, "INVALID_ARGUMENT"),
        (lambda client: client.diagnose(deployment="nope"), taintwise.NotFoundError, "NOT_FOUND"),
        (
            lambda client: client.plan(objects=Path("a.yaml")),
            taintwise.InvalidRequestError,
            "INVALID_ARGUMENT",
        ),
    ],
)
def test_errors(address, call, error, code):
    with Client(address) as client, pytest.raises(error) as raised:
        call(client)

    assert raised.value.code == code


def test_a_manifest_with_the_dates_of_a_yaml_loader_is_sent(address):
    loaded = yaml.safe_load(
        yaml.safe_dump(node("c")).replace("'2026-01-01T00:00:00Z'", "2026-01-01T00:00:00Z")
    )

    with Client(address) as client:
        assert client.check_drain("c", objects=loaded).nodes[0].removable


def test_a_server_that_is_away_or_silent():
    with Client(f"127.0.0.1:{free_port()}") as client, pytest.raises(taintwise.UnavailableError):
        client.plan()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        client = Client(f"127.0.0.1:{silent.getsockname()[1]}", timeout=0.2)
        with client, pytest.raises(taintwise.DeadlineError):
            client.plan()


def test_every_public_name_exists_and_none_needs_the_server():
    script = "import sys; from taintwise import *; print(*sys.modules)"

    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout

    assert "taintwise.client.asynchronous" in loaded
    assert "taintwise_server" not in loaded and "taintwise_simulator" not in loaded


def test_the_example(tmp_path):
    with Server(tmp_path, "--example") as server:
        command = [sys.executable, ROOT / "examples/client.py", server.address]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)

    assert done.stdout.splitlines() == [
        "now: add 2 nodes to gpu for 5 pods",
        "with a freeze: 6 pods cannot fit, and 0 groups grow",
        "tpu: there is no node group 'tpu'. Known groups: cpu, gpu",
        "a new node of cpu gets from rules: no taint",
        "a new node of gpu gets from rules: example.com/reserved",
    ], done.stderr
