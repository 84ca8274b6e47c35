"""However the same objects are saved, they read the same."""

import io
import json
import subprocess
import sys

import pytest
import yaml

from taintwise_server.common.errors import InputError
from taintwise_server.manifests.documents import read_single_document
from taintwise_server.manifests.objects import load_objects, read_objects
from tests.server.kube.protobuf import populated
from tests.support import manifests

OBJECTS = [populated.node("n"), populated.local_slice("s"), populated.pod("p")]
CLEAN = load_objects(OBJECTS, "clean")
YAML = yaml.safe_dump_all(OBJECTS, allow_unicode=True)
LINES = [json.dumps(item, ensure_ascii=False) for item in OBJECTS]
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}
JSON = json.dumps(LIST, indent=4, ensure_ascii=False)
OTHER_KINDS = [
    {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "n"}},
    {"apiVersion": "v1", "kind": "Endpoints", "metadata": {"name": "n"}},
    {"apiVersion": "batch.volcano.sh/v1alpha1", "kind": "Job", "metadata": {"name": "j"}, "spec": 3},
    {"apiVersion": "example.com/v1", "kind": "AllowList", "metadata": {"name": "a"}},
]
LOG = b"==== START %s\n{ \xff\x00 kind: Pod==== END %s\n" % ((b"logs for container c of pod a/b ====",) * 2)


def typed_list(item):
    bare = {key: value for key, value in item.items() if key not in ("kind", "apiVersion")}
    return {"apiVersion": item["apiVersion"], "kind": f"{item['kind']}List", "items": [bare]}


FORMS = {
    "YAML documents": YAML,
    "empty documents": f"---\n# nothing\n---\n{YAML}...\n---\nnull\n---\n{{}}\n---\n",
    "YAML list, with aliases": yaml.safe_dump(LIST),
    "flow style": yaml.safe_dump(LIST, default_flow_style=True),
    "unquoted timestamps": YAML.replace(f"'{manifests.LONG_AGO}'", manifests.LONG_AGO),
    "JSON list": JSON,
    "JSON with tabs": json.dumps(LIST, indent="\t"),
    "whole numbers with a point": json.dumps(json.loads(JSON, parse_int=float)),
    "JSON array": json.dumps(OBJECTS),
    "JSON lines": "\n".join(LINES),
    "concatenated JSON": "".join(LINES),
    "JSON between YAML separators": "\n---\n".join(LINES),
    "typed lists": "".join(json.dumps(typed_list(item)) for item in OBJECTS),
    "lists in a list": json.dumps({**LIST, "items": [LIST, {"kind": "PodList", "items": None}, None]}),
    "other kinds": yaml.safe_dump_all([*OTHER_KINDS, *OBJECTS]),
    "every object twice": f"{YAML}---\n{JSON}",
    "nulls": json.dumps([{"status": None, **item, "extra": None} for item in OBJECTS]),
    "logs that are not text": LOG + JSON.encode() + b"\n" + LOG,
    "BOM": YAML.encode("utf-8-sig"),
    "joined files with BOMs": b"".join(line.encode("utf-8-sig") for line in LINES),
    "joined YAML files with BOMs": b"".join(f"---\n{line}\n".encode("utf-8-sig") for line in LINES),
    "CRLF": YAML.replace("\n", "\r\n"),
    "PowerShell YAML": YAML.replace("\n", "\r\n").encode("utf-16"),
    "PowerShell JSON": JSON.replace("\n", "\r\n").encode("utf-16"),
    "UTF-16 big-endian": f"\ufeff{YAML}".encode("utf-16-be"),
    "UTF-32": JSON.encode("utf-32"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_objects(save, form):
    assert len(CLEAN) == 3
    loaded = read_objects([save(FORMS[form], "any name")])

    assert [(entry.obj, entry.manifest) for entry in loaded] == [
        (entry.obj, entry.manifest) for entry in CLEAN
    ]


def test_standard_input_is_read_once(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(YAML.encode("utf-16"))))

    assert read_objects(["-", "-"]) == CLEAN


def test_empty_standard_input_is_not_taken_for_an_empty_cluster(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO()))

    with pytest.raises(InputError, match="standard input: it is empty"):
        read_objects(["-"])


def test_an_empty_file_gets_a_warning(save, caplog):
    path = save("# the export failed\n")

    assert read_objects([path]) == []
    assert caplog.messages == [f"{path} is empty"]


def test_numbers_serve_as_quantities(save):
    head = "apiVersion: v1\nkind: Node\nmetadata: {name: n}\n"
    text = head + "status: {capacity: {a: 8, b: 0.1, c: 1e3, d: 1.5e+3}}"

    [(node, _)] = read_objects([save(text)])

    assert [amount.milli for amount in node.status.capacity.values()] == [8000, 100, 10**6, 1500_000]


@pytest.mark.parametrize(
    ("text", "content"),
    [
        ("", None),
        ("a: [yes, Off, ~, 0x10, 0644, 1_000, -1.5]", {"a": [True, False, None, 16, 420, 1000, -1.5]}),
        (
            "[1:30, =, 089, .inf, 2026-01-01, '1', !!str 2]",
            ["1:30", "=", "089", ".inf", "2026-01-01", "1", "2"],
        ),
        ("{1: a, on: b}", {"1": "a", "on": "b"}),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: *a}", [{"x": 1, "y": 1}, {"x": 1, "y": 2}]),
        ("<<: [{x: 1}, {x: 2, y: 2}]", {"x": 1, "y": 2}),
        ("log: |\n  ==== START logs for x ====\n", {"log": "==== START logs for x ====\n"}),
        ('{"a": "\\u003a", "b": 1e999}', {"a": ":", "b": "1e999"}),
    ],
)
def test_a_single_document_is_plain_data(save, text, content):
    assert read_single_document(save(text)) == content


def test_a_second_document_is_refused_where_one_is_expected(save):
    with pytest.raises(InputError, match="line 3: a second document"):
        read_single_document(save("a: 1\n---\nb: 2\n"))


def test_progress_names_the_file_and_counts(save):
    path = save(json.dumps([manifests.manifest("Namespace", f"n{i}") for i in range(5000)]))
    messages = []

    read_objects([path], messages.append)

    assert messages == [f"Reading {path}", f"Reading {path}: 5,000 objects"]


def test_the_readers_import_nothing_slow():
    code = "import sys, taintwise_server.manifests.objects; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout

    assert {"kubernetes", "aiohttp", "grpc"}.isdisjoint(modules.split())
