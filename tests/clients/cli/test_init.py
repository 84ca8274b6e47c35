import json

import pytest
import yaml

from tests.clients.cli.running import answer, printed, run, saved
from tests.support.manifests import DRIVER, ROOM, gpus, node, pod, resource_slice, rule, taint
from tests.support.server import Server

EKS, TYPE = "eks.amazonaws.com/nodegroup", "node.kubernetes.io/instance-type"


def machine(name, devices=8, day=1, **fields):
    devices = gpus(devices, uuid_prefix=name) if isinstance(devices, int) else devices
    return [
        node(name, since=f"2026-01-{day:02}T00:00:00Z", **fields),
        *[resource_slice(name, devices)] * bool(devices),
    ]


def sizes(*machines):
    return {entry["id"]: entry["maxSize"] for entry in answer("init", objects=list(machines))["nodeGroups"]}


@pytest.mark.parametrize("output", ["table", "json"])
def test_the_draft_loads_and_gives_an_empty_group_the_template_of_the_live_nodes(tmp_path, output):
    awkward = {"on": "yes", "octal": "0o17", "e": "1e3", "none": "null", "empty": "", "example.com/node": "a"}
    second_pool = resource_slice("a", gpus(1), name="second")
    second_pool["spec"]["pool"]["name"] = "a-more"
    sick = gpus(
        8, uuid_prefix="a", taints=[taint("gpu.nvidia.com/xid"), taint("example.com/slow")], tainted=1
    )
    static = pod("static", {"annotations": {"kubernetes.io/config.mirror": "x"}}, nodeName="a", cpu="2")
    rules = [rule("reserve", driver=DRIVER, device="gpu-7")]
    live = [
        *machine("a", sick, group="gpu", labels=awkward, taints=[taint("gpu")]),
        second_pool,
        static,
        *rules,
    ]
    (config := tmp_path / "config.yaml").write_text(printed("init", "-o", output, objects=live))

    learned = answer("template", "gpu", objects=live)
    declared = answer("template", "gpu", "--config", config, objects=rules)

    assert (learned["learnedFrom"], declared["learnedFrom"]) == ("a", "")
    assert (declared["node"], declared["resourceSlices"]) == (learned["node"], learned["resourceSlices"])
    assert declared["node"]["status"]["allocatable"]["cpu"] == "30"
    assert not any(word in config.read_text() for word in ("GPU-a", "xid", "freeze"))


def test_our_label_comes_first_then_a_clouds_and_then_the_shape():
    assert sizes(
        machine("a", group="ours", labels={EKS: "theirs"}),
        *(machine(name, labels={EKS: "theirs"}) for name in "bc"),
        *(machine(name, labels={TYPE: "p4d.24xlarge"}) for name in "de"),
        machine("f", labels={TYPE: "p4d.24xlarge"}, taints=[taint("team")]),
        machine("g", 0),
        machine(
            "h", 0, room=ROOM | {"memory": "262140Mi"}, taints=[taint("node.kubernetes.io/unschedulable")]
        ),
        machine("i", 4),
    ) == {
        "ours": 1,
        "theirs": 2,
        "p4d-24xlarge": 2,
        "p4d-24xlarge-2": 1,
        "32cpu-256gi": 2,
        "32cpu-256gi-4dev": 1,
    }


@pytest.mark.parametrize(
    ("oldest_first", "drafted"), [((8, 8, 7), 8), ((8, 7), 8), ((8, 8, 8, 4, 4), 4), ((8, 8, 0), 8)]
)
def test_one_odd_node_is_not_copied_but_a_new_machine_type_is(oldest_first, drafted):
    machines = [machine(f"n{day}", count, day, group="gpu") for day, count in enumerate(oldest_first, 1)]

    (entry,) = answer("init", objects=machines)["nodeGroups"]

    assert len(entry["resourceSlices"][0]["spec"]["devices"]) == drafted


def test_comments_say_what_to_decide():
    zones = ({EKS: "gpu", "topology.kubernetes.io/zone": zone} for zone in "xy")
    machines = [
        machine(name, labels=labels, taints=[taint("team")]) for name, labels in zip("ab", zones, strict=True)
    ]

    lines = printed("init", objects=[*machines, machine("c", group="sick", ready="False")]).splitlines()

    comments = " ".join(line.strip("# ") for line in lines if line.lstrip().startswith("#"))
    for topic in (
        "real machines",
        "today's size",
        "hourlyPrice",
        "taints team",
        "2 zones",
        "Grouped by the label",
        "healthy",
    ):
        assert topic in comments


def test_what_a_given_configuration_says_is_kept(tmp_path):
    entries = [
        {"id": "gpu", "maxSize": 7, "options": {"scaleDownUnneededTime": "5m"}},
        {"id": "idle", "maxSize": 1},
    ]
    config = saved(tmp_path / "c.json", {"taints": {"status": ["audit"]}, "nodeGroups": entries})

    draft = answer("init", "--config", config, objects=machine("a", group="gpu", taints=[taint("audit")]))

    assert draft["taints"] == {"status": ["audit"]}
    assert [
        {key: entry[key] for key in given} for entry, given in zip(draft["nodeGroups"], entries, strict=True)
    ] == entries
    assert "spec" not in draft["nodeGroups"][0]["node"]


def test_the_control_plane_is_left_out_with_a_warning():
    result = run(
        "init", "-f", "-", stdin=json.dumps(node("cp", labels={"node-role.kubernetes.io/control-plane": ""}))
    )

    assert yaml.safe_load(result.stdout)["nodeGroups"] == []
    assert "they run the control plane: cp" in result.stderr


def test_cluster_text_cannot_leave_a_comment_or_a_value(tmp_path):
    nasty = "x\nmaxSize: 99\x1b[2J\u2028 #"
    objects = [machine(nasty, labels={EKS: nasty}), machine("b", gpus(1, model=nasty), group="ok")]

    (config := tmp_path / "config.yaml").write_text(text := printed("init", objects=objects))

    assert yaml.safe_load(text) == answer("init", objects=objects)
    assert text.replace("\n", "").isprintable()
    assert [group["maxSize"] for group in answer("groups", "--config", config)["nodeGroups"]] == [1, 1]


@pytest.mark.parametrize(
    ("provider_ids", "kind"),
    [
        (["aws:///us-east-1a/i-1"], "none"),
        ([""], "none"),
        (["taintwise://gpu/n0", "gce://p/z/n"], "none"),
        (["taintwise://gpu/n0"], "simulated"),
    ],
)
def test_only_simulated_nodes_get_the_simulated_back_end(provider_ids, kind):
    nodes = [node(f"n{index}", group="gpu", providerID=id_) for index, id_ in enumerate(provider_ids)]

    assert answer("init", objects=nodes)["backend"] == {"kind": kind}


def test_a_draft_of_real_nodes_answers_questions_and_changes_nothing(tmp_path):
    real = machine("a", group="gpu", providerID="aws:///us-east-1a/i-1")
    draft = answer("init", objects=real)
    draft["nodeGroups"][0]["maxSize"] = 3
    config = saved(tmp_path / "c.json", draft)
    big = [pod(f"p{index}", cpu="30") for index in range(2)]

    assert answer("plan", "--config", config, objects=[*real, *big])["scaleUps"][0]["nodes"] == 1
    assert answer("init", "--config", config, objects=real) == draft
    with Server(tmp_path, config=draft, objects=real) as server:
        server.call("Refresh")
        doomed = [{"name": "a", "providerID": "aws:///us-east-1a/i-1"}]
        assert "kind is none" in str(server.refusal("NodeGroupDeleteNodes", id="gpu", nodes=doomed))
        assert "kind is none" in str(server.refusal("NodeGroupIncreaseSize", id="gpu", delta=1))
        assert server.target() == 1


@pytest.mark.parametrize(
    ("oldest_first", "drafted"),
    [("11", "1"), ("12", None), ("1122", None), ("1112", None), ("--1", None), ("1-11", "1")],
)
def test_a_rack_is_declared_only_if_the_nodes_share_it(oldest_first, drafted):
    machines = [
        machine(f"n{day}", day=day, group="gpu", labels={} if rack == "-" else {"example.com/rack": rack})
        for day, rack in enumerate(oldest_first, 1)
    ]

    (entry,) = answer("init", objects=machines)["nodeGroups"]

    assert entry["node"]["metadata"]["labels"].get("example.com/rack") == drafted
    assert "example.com/rack" in printed("init", objects=machines) or oldest_first == "--1"


def test_declared_features_are_drafted():
    (real,) = machine("a", 0, group="cpu")
    real["status"]["declaredFeatures"] = ["RestartAllContainersOnContainerExits"]

    (entry,) = answer("init", objects=[real])["nodeGroups"]

    assert entry["node"]["status"]["declaredFeatures"] == real["status"]["declaredFeatures"]


def test_the_draft_matches_the_nodes_that_it_was_drafted_from(tmp_path):
    objects = [
        *(machine(name, labels={EKS: "theirs", TYPE: "small"}) for name in "ab"),
        machine("c", labels={TYPE: "large"}),
        machine("d", labels={TYPE: "small"}),
        machine("e", 4),
        machine("h", 2, labels={"pool": "two"}),
        machine("f", group="ours", labels={EKS: "theirs"}),
        machine("cp", 0, labels={"node-role.kubernetes.io/control-plane": ""}),
    ]
    (config := tmp_path / "config.yaml").write_text(printed("init", objects=objects))
    later = [*objects, machine("g", labels={TYPE: "large"}), machine("i", 2, labels={"pool": "two"})]

    groups = answer("groups", "--config", config, objects=later)["nodeGroups"]

    assert {group["id"]: (group["targetSize"], group["typical"]) for group in groups} == {
        "theirs": (2, 2),
        "large": (2, 2),
        "small": (1, 1),
        "32cpu-256gi-4dev": (1, 1),
        "32cpu-256gi-2dev": (2, 2),
        "ours": (1, 1),
    }
    assert answer("init", "--config", config, objects=objects) == yaml.safe_load(config.read_text())
