import pytest

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason
from taintwise_simulator.reports.explain import with_remedy
from tests.clients.cli.running import answer, printed, run, saved
from tests.support.manifests import (
    DRIVER,
    claim_template,
    device_class,
    group,
    node,
    pod,
    rule,
    taint,
    workload,
)

BASE = [device_class(), claim_template()]
WANTS_GPU = pod("p", claim="one-gpu")
FREEZE = rule("freeze", driver=DRIVER)


@pytest.fixture
def explain(tmp_path):
    def explain(name, *objects, groups=(), read=answer):
        config = saved(tmp_path / "config.json", {"nodeGroups": groups or [group("cpu", devices=0), group()]})
        return read("explain", name, "--config", config, objects=[*BASE, *objects])

    return explain


def remedies(obstacles):
    return [obstacle["remedy"] for obstacle in obstacles]


@pytest.mark.parametrize("code", Code)
def test_every_reason_has_a_remedy(code):
    assert with_remedy(Reason(code, "")).remedy


def test_each_group_gets_its_say_and_the_closest_comes_first(explain):
    explained = explain("p", WANTS_GPU, FREEZE)

    gpu, cpu = explained["groups"]
    assert (explained["verdict"], gpu["nodeGroup"], gpu["newNode"]) == ("CANNOT_FIT", "gpu", "DOES_NOT_FIT")
    assert remedies(gpu["onNewNode"]) == [
        "tolerate example.com/freeze:NoSchedule in request gpu, or delete DeviceTaintRule freeze"
    ]
    assert cpu["onNewNode"][0]["reason"]["code"] == "TOO_FEW_DEVICES"


def test_following_all_remedies_of_a_group_unblocks_the_pod(explain):
    groups = [group(taints=[taint("dedicated")])]
    tolerant = claim_template("tolerant", tolerations=[{"key": "example.com/freeze", "operator": "Exists"}])
    mended = pod("p", claim="tolerant", cpu="32", tolerations=[{"key": "dedicated", "operator": "Exists"}])

    before = explain("p", pod("p", claim="one-gpu", cpu="33"), FREEZE, groups=groups)
    after = explain("p", mended, tolerant, FREEZE, groups=groups)

    assert [remedy.partition(",")[0] for remedy in remedies(before["groups"][0]["onNewNode"])] == [
        "tolerate dedicated:NoSchedule in the pod",
        "tolerate example.com/freeze:NoSchedule in request gpu",
        "request at most 32 of cpu",
    ]
    assert (after["verdict"], after["nodeGroup"]) == ("NEEDS_NODES", "gpu")


def test_a_pod_that_others_crowd_out_is_told_of_the_limit(explain):
    explained = explain("d-8", workload("Deployment", "d", 9, claim="one-gpu"), groups=[group(maxSize=1)])

    assert explained["summary"] == "it would fit alone, but other pending pods take the room"
    assert remedies(explained["obstacles"]) == ["raise the maxSize of group gpu above 1"]


def test_a_fault_of_the_pod_is_said_once(explain):
    explained = explain("p", pod("p", claim="absent"))

    assert remedies(explained["obstacles"]) == [
        "create ResourceClaimTemplate default/absent, or correct the name"
    ]
    assert explained["groups"] == []


def test_a_gated_pod_also_learns_where_it_would_go(explain):
    explained = explain("p", pod("p", schedulingGates=[{"name": "queue"}]), node("a"))

    assert (explained["verdict"], explained["obstacles"][0]["reason"]["code"]) == ("IGNORED", "GATED")
    assert [explained["groups"][0][key] for key in ("nodeGroup", "nodeWithRoom", "newNode")] == [
        "",
        "a",
        None,
    ]


def test_a_bound_pod_does_not_wait(explain):
    shown = explain("pod/p", pod("p", nodeName="a"), read=printed)

    assert shown == "Pod default/p: not waiting: it is bound to node a\n"


def test_alike_groups_share_an_entry(explain):
    shown = explain("default/p", WANTS_GPU, FREEZE, groups=[group(f"g{n}") for n in range(20)], read=printed)

    assert shown.count("To unblock") == 1 and "and 12 more" in shown


def test_many_groups_are_cut_short_unless_all_are_asked_for():
    objects = [pod("p"), *(node(f"n{number}", group=f"g{number}") for number in range(15))]

    assert "5 more groups fit no better" in printed("explain", "p", objects=objects)
    assert printed("explain", "p", "--all", objects=objects).count("Group g") == 15


def test_an_ambiguous_name_needs_its_namespace(tmp_path):
    pods = ["-f", saved(tmp_path / "pods.json", [pod("p"), pod("p", {"namespace": "other"})])]

    assert "default, other each have a pod p" in run("explain", "p", *pods).stderr
    assert answer("explain", "p", "-n", "other", *pods)["pod"] == "other/p"
    assert run("explain", "default/p", "-n", "other", *pods).exit_code == 2
