"""Operators' rules: their place, their overrides, and how they select pods."""

import pytest

from tests.simulator.scale_down.pods import WEB, budget, custom, decide, running

MIRROR = running(owner=None, meta={"annotations": {"kubernetes.io/config.mirror": "x"}})
SAFE, BARE = running(safe="true"), running(owner=None)
CASES = {
    "blocks what a built-in rule allows": (
        SAFE,
        [custom("keep", "BLOCK_DRAIN", before="SafeToEvict")],
        "keep",
    ),
    "comes too late to block": (SAFE, [custom("keep", "BLOCK_DRAIN", after="SafeToEvict")], "SafeToEvict"),
    "allows what a built-in rule blocks": (BARE, [custom("go", "DRAIN_OK", before="Replicated")], "go"),
    "comes too late to allow": (BARE, [custom("go", "DRAIN_OK", after="Replicated")], "Replicated"),
    "with no place it comes first": (MIRROR, [custom("keep", "BLOCK_DRAIN")], "keep"),
    "outcomes are not ranked": (SAFE, [custom("go", "DRAIN_OK"), custom("keep", "BLOCK_DRAIN")], "go"),
    "before another custom rule": (
        SAFE,
        [custom("go", "DRAIN_OK"), custom("keep", "BLOCK_DRAIN", before="go")],
        "keep",
    ),
    "overrides a later block": (BARE, [custom("go", "DRAIN_OK", overrides=["BLOCK_DRAIN"])], "go"),
    "an outcome that is not listed discards the candidate": (
        MIRROR,
        [custom("go", "DRAIN_OK", overrides=["BLOCK_DRAIN"])],
        "Mirror",
    ),
    "a candidate with nothing to override is lost": (
        running(),
        [custom("keep", "BLOCK_DRAIN", overrides=["DRAIN_OK"])],
        "",
    ),
    "no opinion can be overridden": (
        running(),
        [custom("keep", "BLOCK_DRAIN", overrides=["UNDEFINED"])],
        "keep",
    ),
    "the oldest candidate wins": (
        SAFE,
        [
            custom("other", "DRAIN_OK", overrides=["BLOCK_DRAIN"]),
            custom("old", "SKIP_DRAIN", overrides=["DRAIN_OK"]),
            custom("new", "BLOCK_DRAIN", overrides=["DRAIN_OK"]),
        ],
        "old",
    ),
}


@pytest.mark.parametrize(("pod", "rules", "winner"), CASES.values(), ids=CASES)
def test_the_deciding_rule(pod, rules, winner):
    outcomes = {rule["name"]: rule["outcome"] for rule in rules}
    outcomes |= {
        "": "DRAIN_OK",
        "SafeToEvict": "DRAIN_OK",
        "Mirror": "SKIP_DRAIN",
        "Replicated": "BLOCK_DRAIN",
    }
    assert decide(pod, WEB, rules=rules)[:2] == (winner, outcomes[winner])


def test_a_rule_keeps_its_place_beside_one_that_is_switched_off():
    rules = [custom("go", "DRAIN_OK", after="LocalStorage")]
    assert decide(running(), WEB, budget(0), rules=rules, skipNodesWithLocalStorage=False)[0] == "go"


BROKEN = "pod.metadata.labels['absent'] == 'x'"


@pytest.mark.parametrize(
    ("selection", "expected"),
    [
        ({"selector": {"matchLabels": {"app": "db"}}}, None),
        ({"selector": {"matchExpressions": [{"key": "app", "operator": "Exists"}]}}, "CustomRule"),
        ({"selector": None, "cel": "pod.spec.priorityClassName == 'training'"}, "CustomRule"),
        ({"selector": None, "cel": "pod.metadata.namespace == 'other'"}, None),
        ({"cel": "pod.metadata.name == 'other'"}, None),
        ({"selector": {"matchLabels": {"app": "db"}}, "cel": BROKEN}, None),
        ({"cel": BROKEN}, "UnexpectedError"),
    ],
    ids=["labels differ", "expression", "CEL true", "CEL false", "both must hold", "labels first", "failure"],
)
def test_which_pods_a_blocking_rule_selects(selection, expected):
    rules = [custom("keep", "BLOCK_DRAIN", **selection)]
    assert decide(running(priorityClassName="training"), WEB, rules=rules)[2] == expected


def test_a_failing_expression_allows_nothing():
    assert decide(BARE, rules=[custom("go", "DRAIN_OK", cel=BROKEN)])[0] == "Replicated"
