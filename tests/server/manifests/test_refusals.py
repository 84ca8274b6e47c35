"""What is wrong or ambiguous gets a message with the place, the object, the field and the value."""

import io
import json
import os
import sys

import pytest
import yaml

from taintwise_server.common.errors import InputError
from taintwise_server.manifests import text
from taintwise_server.manifests.documents import read_single_document
from taintwise_server.manifests.limits import MAX_DEPTH, MAX_FILE_BYTES
from taintwise_server.manifests.objects import load_objects, read_objects
from tests.support.manifests import claim_template, manifest, node, pod, rule, taint, workload

BAD_TEXT = [
    ("a: 1\nb: [\n", "line 3: not valid YAML"),
    ("a:\n\tb: 1", "line 2: not valid YAML"),
    ("a: 1\nb: \x1b", "line 2: not YAML or JSON text: it holds the character 0x1b"),
    (b"a: 1\nb: caf\xe9", "line 2: byte 0xe9 is not UTF-8 text; save the file as UTF-8"),
    ("a: 1".encode("utf-16")[:-1], "not valid UTF-16 text (truncated data)"),
    ('{"kind": "List",\n"items": [', "line 2: the JSON ends too soon"),
    ('{"a": 1\n "b": 2}', "line 2: not valid JSON at column 2"),
    ("spec:\n  a: 1\n  a: 2", 'line 3: the key "a" is there twice; keep one'),
    ("kind: Pod\nkind: Node", 'line 2: the key "kind" is there twice; put --- between objects'),
    ('{"spec": {"a": 1, "a": 2}}', 'the key "a" is there twice, with 1 and 2'),
    ('{"a": 1, "a": "\\u003a"}', 'the key "a" is there twice'),
    ("name: {{ .Values.name }}", "line 1: a key is not text; if this is a template, render it first"),
    ("a: !Ref b", "line 1: the tag !Ref means nothing here"),
    ("a: &a [*a]", "line 1: the alias *a has no complete anchor"),
    ("<<: 3", "line 1: << takes a mapping"),
    ("NAME  STATUS\nn  Ready", 'the top level is "NAME  STATUS n  Ready": not a Kubernetes object'),
    ("{}\n==== START logs for container c of pod a/b ====\n", "line 2: this log never ends"),
]
BAD_OBJECTS = [
    (
        pod("p", cpu="lots"),
        'Pod default/p: spec.containers[0].resources.requests.cpu is "lots": not a quantity',
    ),
    (pod("p", cpu=-1), 'spec.containers[0].resources.requests.cpu is "-1": negative'),
    (
        pod("p", tolerations=[{"operator": "exists"}]),
        'spec.tolerations[0].operator is "exists": write one of',
    ),
    (node("n", labels={"version": 2}), "Node n: metadata.labels.version is 2: wrong type; write text"),
    (node("n", since="yesterday"), 'metadata.creationTimestamp is "yesterday": not a time'),
    (node("n", taints=[taint("k", "Never")]), 'spec.taints[0].effect is "Never": write one of NoSchedule'),
    (rule("r", effect="noSchedule"), 'DeviceTaintRule r: spec.taint.effect is "noSchedule"'),
    (claim_template(allocationMode="Some"), 'requests[0].exactly.allocationMode is "Some"'),
    (workload("Deployment", "d", -2), "Deployment default/d: spec.replicas is -2: negative"),
    (manifest("ResourceSlice", "s", spec={}), "ResourceSlice s: spec.driver: it is missing"),
    (node(""), "Node without a name: metadata.name: it is missing"),
    (node("n") | {"kind": None}, "object n: kind: it is missing"),
    (node("n") | {"kind": "node"}, 'kind is "node": write Node'),
    (node("n") | {"kind": "Node."}, 'kind is "Node.": write the object'),
    (workload("Deployment", "d") | {"kind": "Deploymnet"}, 'kind is "Deploymnet": write Deployment'),
    (node("n") | {"apiVersion": None}, "apiVersion: it is missing; write v1"),
    (workload("Deployment", "d") | {"apiVersion": "v1"}, 'apiVersion is "v1": write apps/v1'),
    (rule("r") | {"apiVersion": "resource.k8s.io/v9"}, "write resource.k8s.io/v1 or"),
    ({"apiVersion": "v1", "kind": "PodList"}, "items: it is missing"),
    (node("n", labels={"a": "\ud800"}), "half of a surrogate pair"),
]


@pytest.mark.parametrize(("content", "complaint"), BAD_TEXT)
def test_bad_text(complaint_about, content, complaint):
    assert complaint in complaint_about(content)


@pytest.mark.parametrize(("bad", "complaint"), BAD_OBJECTS)
def test_bad_objects(complaint_about, bad, complaint):
    message = complaint_about(f"\n{json.dumps({'kind': 'List', 'items': [node('fine'), bad]})}")

    assert message.startswith("line 2, item 2: ")
    assert complaint in message


def test_values_newer_than_we_know_pass_where_an_api_server_may_have_written_them():
    stored = pod("p", {"uid": "u-1"}, tolerations=[{"operator": "Matches"}])

    assert len(load_objects([stored, rule("r", effect="Quarantine")], "memory")) == 2


def test_manifests_in_memory_are_refused_under_their_label():
    with pytest.raises(InputError, match=r"^the request, item 1: Pod default/p: spec\.nodeName is 3"):
        load_objects([pod("p", nodeName=3)], "the request")


def test_different_copies_of_an_object_are_ambiguous(save):
    first = save(yaml.safe_dump(pod("p", cpu="1")), "first.yaml")
    second = save(yaml.safe_dump(pod("p", cpu="2")), "second.yaml")

    with pytest.raises(InputError) as refusal:
        read_objects([first, second])

    assert str(refusal.value) == (
        f'{second}: line 1: Pod default/p: spec.containers[0].resources.requests.cpu is "2": '
        f'it is "1" in another copy ({first}: line 1); keep only one of the two'
    )


def test_copies_that_differ_only_in_spelling_or_version_are_alike():
    copies = [pod("p", {"resourceVersion": "1"}, cpu="1"), pod("p", {"resourceVersion": "2"}, cpu="1000m")]

    assert len(load_objects(copies, "memory")) == 1


def test_a_message_holds_no_control_codes(complaint_about):
    message = complaint_about(json.dumps(node("\x1b[2J", labels={"\x07\n": 1})))

    assert message.isprintable()
    assert r"Node \x1b[2J" in message


@pytest.mark.parametrize("depth", [MAX_DEPTH + 1, 1_000_000])
@pytest.mark.parametrize(("opening", "closing"), [("[", "]"), ('{"a":', "}")])
def test_nesting_past_the_limit(complaint_about, opening, closing, depth):
    assert f"more than {MAX_DEPTH} levels" in complaint_about(f"{opening * depth}1{closing * depth}")


@pytest.mark.parametrize("key", ["a", '"a"'])
def test_nesting_up_to_the_limit(save, key):
    content = read_single_document(save(f"{{{key}: " * MAX_DEPTH + "1" + "}" * MAX_DEPTH))

    assert json.dumps(content).count("{") == MAX_DEPTH


def test_nesting_through_aliases_counts(complaint_about):
    chain = "".join(f"- &a{i + 1} [*a{i}]\n" for i in range(MAX_DEPTH))

    assert f"more than {MAX_DEPTH} levels" in complaint_about(f"- &a0 1\n{chain}")


def test_aliases_past_the_limit(complaint_about):
    levels = "".join(f"- &a{i + 1} [{f'*a{i}, ' * 10}]\n" for i in range(30))

    assert "aliases stand for more than 64 MiB" in complaint_about(f"- &a0 x\n{levels}")


def test_a_file_past_the_size_limit(save):
    path = save("")
    os.truncate(path, MAX_FILE_BYTES + 1)

    with pytest.raises(InputError, match="larger than 8 GiB"):
        read_objects([path])


def test_a_stream_past_the_size_limit(monkeypatch):
    monkeypatch.setattr(text, "MAX_FILE_BYTES", 100)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b" " * 101)))

    with pytest.raises(InputError, match="standard input: larger than"):
        read_objects(["-"])
