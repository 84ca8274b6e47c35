import pytest

from taintwise_simulator.reports.preview.preview import PreviewError, preview
from tests.simulator.reports.preview.claims import holding
from tests.simulator.scale_down.pods import running
from tests.support.engine import cluster_of, decode, node_group
from tests.support.manifests import (
    DRIVER,
    claim_template,
    device_class,
    gpus,
    group,
    node,
    pod,
    resource_slice,
    rule,
    taint,
)

EVICT_A = rule("freeze", effect="NoExecute", pool="a")
NO_SELECTOR = EVICT_A | {"spec": {"taint": EVICT_A["spec"]["taint"]}}
GPU_GROUP = [node_group(group(devices=2))]
ON_A = holding(running(), "gpu-0")


def previewed(rules, *objects, **cluster):
    """Nodes `a` and `b` have two GPUs each."""
    nodes = (made for name in "ab" for made in (node(name), resource_slice(name, gpus(2))))
    base = cluster_of(device_class(), claim_template(), *nodes, *objects, **cluster)
    return preview(base, [decode(each) for each in (rules if isinstance(rules, list) else [rules])])


def bought(scale_ups):
    return [(each.node_group, each.nodes) for each in scale_ups]


def tolerating(seconds=None, effect="NoExecute", **fields):
    return {"operator": "Exists", "effect": effect, "tolerationSeconds": seconds, **fields}


def stamped(manifest, at):
    return manifest | {"spec": manifest["spec"] | {"taint": manifest["spec"]["taint"] | {"timeAdded": at}}}


@pytest.mark.parametrize(
    ("selector", "devices", "on_a_new_node"),
    [
        ({"pool": "a"}, ["a/gpu-0", "a/gpu-1"], 0),
        ({"driver": DRIVER, "device": "gpu-1"}, ["a/gpu-1", "b/gpu-1"], 1),
        ({"driver": "other.example.com"}, [], 0),
        ({}, ["a/gpu-0", "a/gpu-1", "b/gpu-0", "b/gpu-1"], 2),
    ],
)
def test_the_devices_that_a_rule_reaches(selector, devices, on_a_new_node):
    answer = previewed(rule("new", **selector), rule("standing", pool="b"), groups=GPU_GROUP)
    assert [f"{each.node}/{each.device}" for each in answer.devices] == devices
    assert [(each.node_group, each.tainted, each.devices) for each in answer.new_nodes] == [
        ("gpu", on_a_new_node, 2)
    ]
    assert any("EMPTY SELECTOR" in warning for warning in answer.warnings) == (not selector)
    assert any("selects no device" in warning for warning in answer.warnings) == (not devices)


@pytest.mark.parametrize(
    ("version", "devices", "evictions"),
    [(None, 0, 0), ((1, 34, 3), 4, 1), ((1, 36, 0), 4, 0), ((1, 37, 1), 0, 0)],
)
def test_a_rule_without_a_selector_follows_the_release(version, devices, evictions):
    answer = previewed(NO_SELECTOR, *ON_A, server_version=version)
    assert (len(answer.devices), len(answer.evictions)) == (devices, evictions)
    assert answer.rules[0].unrestricted
    assert "HAS NO SELECTOR" in answer.warnings[0]


@pytest.mark.parametrize(
    ("tolerations", "seconds", "may_return"),
    [
        ([], 0, False),
        ([tolerating()], None, None),
        ([tolerating(effect="")], 0, True),
        ([tolerating(effect="NoSchedule")], 0, False),
        ([tolerating(key="other")], 0, False),
        ([tolerating(300), tolerating(60)], 60, True),
        ([tolerating(60), tolerating()], None, None),
        ([tolerating(-5)], 0, True),
    ],
)
def test_when_a_pod_is_evicted(tolerations, seconds, may_return):
    answer = previewed(EVICT_A, *holding(running(), "gpu-0", tolerations=tolerations))
    expected = [] if seconds is None else [(seconds, may_return)]
    assert [(each.after_seconds, each.may_return) for each in answer.evictions] == expected


def test_a_toleration_beyond_the_calendar_is_no_error():
    answer = previewed(EVICT_A, *holding(running(), "gpu-0", tolerations=[tolerating(2**63 - 1)]))
    assert answer.evictions[0].at.year == 9999


def test_a_toleration_that_the_allocation_lacks_does_not_help():
    answer = previewed(
        EVICT_A, *holding(running(), "gpu-0", tolerations=[tolerating()], allocated_tolerations=[])
    )
    assert [each.after_seconds for each in answer.evictions] == [0]
    assert "not in its allocation" in answer.warnings[0]


@pytest.mark.parametrize(("version", "seconds"), [((1, 35, 0), 240), ((1, 36, 0), 300)])
def test_a_changed_effect_restarts_the_clock_from_1_36(version, seconds):
    standing = stamped(rule("freeze", pool="a"), "2026-06-01T11:59:00Z")
    user = holding(running(), "gpu-0", tolerations=[tolerating(300)])
    answer = previewed(EVICT_A, standing, *user, server_version=version)
    assert (answer.rules[0].replaces, answer.evictions[0].after_seconds) == (True, seconds)


def test_a_taint_that_is_there_already_may_come_first_but_alone_names_no_pod():
    broken = (resource_slice(name, gpus(2, taints=[taint("xid", "NoExecute")])) for name in "ab")
    user = holding(running(), "gpu-0", tolerations=[tolerating(300, key="example.com/freeze")])
    answer = previewed(EVICT_A, *broken, *user, *holding(running("q", "b"), "gpu-0"))
    assert [(e.pod, e.after_seconds, e.already_due) for e in answer.evictions] == [("default/p", 0, True)]


@pytest.mark.parametrize(("version", "evicted"), [((1, 34, 0), 0), ((1, 35, 0), 1)])
def test_a_device_that_is_no_longer_published(version, evicted):
    assert len(previewed(EVICT_A, *holding(running(), "gone"), server_version=version).evictions) == evicted


@pytest.mark.parametrize(("effect", "is_idle"), [("NoSchedule", False), ("None", True)])
def test_other_effects_evict_nobody(effect, is_idle):
    answer = previewed(rule("freeze", effect=effect, pool="a"), *ON_A)
    assert (answer.evictions, bool(answer.warnings)) == ((), is_idle)


def crowd(**fields):
    """Both GPUs of `a` and one of `b` are in use."""
    places = (("p", "a", "gpu-0"), ("q", "a", "gpu-1"), ("r", "b", "gpu-0"))
    return [made for name, on, device in places for made in holding(running(name, on, **fields), device)]


def test_evicted_pods_fill_the_room_elsewhere_and_then_new_nodes():
    answer = previewed(EVICT_A, *crowd(), groups=GPU_GROUP)
    fates = [(each.verdict, each.destination, each.node_group) for each in answer.evictions]
    assert fates == [("FITS_NOW", "b", ""), ("NEEDS_NODES", "", "gpu")]
    assert (bought(answer.scale_ups), answer.scale_ups_without_rules) == ([("gpu", 1)], ())


def test_nothing_is_bought_for_pods_that_do_not_come_back():
    answer = previewed(EVICT_A, *crowd(owner=None), groups=GPU_GROUP)
    assert [(e.recreated, e.verdict) for e in answer.evictions] == [
        (False, "FITS_NOW"),
        (False, "NEEDS_NODES"),
    ]
    assert answer.scale_ups == ()


def test_nothing_is_bought_when_new_nodes_are_tainted_too():
    waiting = [pod(name, claim="one-gpu") for name in "vw"]
    answer = previewed(
        rule("freeze", effect="NoExecute", driver=DRIVER), *crowd(), *waiting, groups=GPU_GROUP
    )
    assert [each.verdict for each in answer.evictions] == ["CANNOT_FIT"] * 3
    assert answer.stranded == ("default/v", "default/w")
    assert (answer.scale_ups, bought(answer.scale_ups_without_rules)) == ((), [("gpu", 1)])


def test_no_schedule_rules_make_pending_pods_need_nodes():
    answer = previewed([rule(name, pool=name) for name in "ab"], pod("v", claim="one-gpu"), groups=GPU_GROUP)
    assert (bought(answer.scale_ups), answer.stranded) == ([("gpu", 1)], ())


def test_it_says_who_stays_on_a_device_behind_an_extended_resource():
    status = {"extendedResourceClaimStatus": {"resourceClaimName": "p"}}
    answer = previewed(EVICT_A, running(status=status), ON_A[1])
    assert answer.evictions == ()
    assert "devices of pod default/p stay in use" in answer.warnings[0]


def test_it_says_when_the_input_lacks_the_claims():
    assert (
        "no allocated ResourceClaim for pod default/p"
        in previewed(EVICT_A, running(claim="one-gpu")).warnings[0]
    )


@pytest.mark.parametrize(("rules", "message"), [([], "no DeviceTaintRule"), ([EVICT_A] * 2, "named freeze")])
def test_bad_questions(rules, message):
    with pytest.raises(PreviewError, match=message):
        previewed(rules)
