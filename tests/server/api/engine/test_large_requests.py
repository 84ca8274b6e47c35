"""A request of the largest size is answered or refused within 500 MiB, whatever it holds."""

import json
from pathlib import Path

import grpc
import pytest

from taintwise_protos.taintwise.v1 import engine_pb2 as pb
from taintwise_server.api.questions.what_if import Manifests
from taintwise_server.common.errors import InputError
from taintwise_server.manifests import limits
from tests.support.manifests import pod
from tests.support.server import Server

SIZE = 15 * 2**20
WHAT_IF = pb.PlanRequest.DESCRIPTOR.fields_by_name["what_if"].number
POD = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\n"


def filled(start, part, end="", size=SIZE):
    return start + part * (size // len(part)) + end


def of_text(text):
    return pb.PlanRequest(what_if={"manifests": [text]}).SerializeToString()


def field(number, payload):
    """Encoded by hand, since building these as messages takes the test gigabytes."""
    length, varint = len(payload), b""
    while length > 127:
        length, varint = length >> 7, varint + bytes([length & 127 | 128])
    return bytes([number << 3 | 2]) + varint + bytes([length]) + payload


@pytest.mark.skipif(not Path("/proc/self/status").exists(), reason="reads /proc")
def test_the_server_refuses_the_densest_requests_within_500_mib(tmp_path):
    requests = [
        of_text(filled("[", "[[[[[[[[]]]]]]]],", "]")),
        of_text(filled('[{"a":[', '{"":{"":{"":{}}}},', "0]}]")),
        field(WHAT_IF, field(1, b"") * (SIZE // 2)),
    ]
    with Server(tmp_path, objects=[], fresh=True) as server:
        plan = server.channel.unary_unary("/taintwise.v1.Engine/Plan")
        for request in requests:
            with pytest.raises(grpc.RpcError) as refused:
                plan(request)
            assert refused.value.code() == grpc.StatusCode.INVALID_ARGUMENT
            assert "which is the limit" in refused.value.details()

        assert len(pb.PlanResponse.FromString(plan(of_text(json.dumps(pod("p"))))).pods) == 1
        status = Path(f"/proc/{server.process.pid}/status").read_text()
    assert int(status.partition("VmHWM:")[2].split()[0]) < 500 * 1024


@pytest.fixture
def small_limits(monkeypatch):
    monkeypatch.setattr(limits, "MAX_VALUES", 1000)
    monkeypatch.setattr(limits, "MAX_COLLECTIONS", 400)
    monkeypatch.setattr(limits, "MAX_VALUES_IN_OBJECT", 200)
    monkeypatch.setattr(limits, "MAX_OBJECTS", 30)


@pytest.mark.usefixtures("small_limits")
@pytest.mark.parametrize(
    ("texts", "limit"),
    [
        (["- []\n" * 401], "400 lists and mappings"),
        (["- a: {}\n" * 201], "400 lists and mappings"),
        (["- 1\n" * 1001], "1,000 keys and values"),
        (["---\n" * 1001], "1,000 keys and values"),
        (["--- {}\n" * 401], "400 lists and mappings"),
        (["{}" * 401], "400 lists and mappings"),
        (["{} " + "1 " * 1001], "1,000 keys and values"),
        (['{"a": [' + "1," * 1001 + "1]}"], "1,000 keys and values"),
        ([POD] * 31, "30 objects"),
        ([f"a: &a {'x' * 2**20}\nb: [{'*a,' * 9}]"], "8 MiB of text in aliases"),
        (["{}"] * 401, "400 lists and mappings"),
        ([f"a: &a [{'1,' * 50}]\nb: [{'*a,' * 50}]"], "1,000 keys and values"),
        ([f"a: &a {dict.fromkeys(range(50), 1)}\nb: [{'{<<: *a},' * 50}]"], "1,000 keys and values"),
        ([f"{POD}spec: {{containers: [{'{},' * 201}]}}"], "Pod p: more than 200 values"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_every_way_to_write_many_values_is_counted(texts, limit):
    with pytest.raises(InputError, match=limit):
        Manifests(manifests=tuple(texts)).load("what_if")


@pytest.mark.usefixtures("small_limits")
def test_brackets_in_text_do_not_count_nor_does_a_first_reading_as_json():
    pods = [pod(f"p{i}", {"annotations": {"applied": '[{"a",' * 500}}) for i in range(22)]

    assert len(Manifests(manifests=("\n---\n".join(map(json.dumps, pods)),)).load("what_if")) == 22
