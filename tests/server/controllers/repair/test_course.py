"""Whole repairs, and each way in which one is held up or ended."""

import pytest
from msgspec.structs import replace

from taintwise_server.app.metrics.repairs import repairs
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice
from tests.server.controllers.repair.scene import SAFE, devices, repairing, sick, tenant
from tests.simulator.scale_down.pods import custom
from tests.support import manifests as m
from tests.support.stepped_loop import stepped

BUSY = (*sick("a"), *(tenant(f"p{index}", "a", app="web") for index in range(5)))
DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"


def budget(left):
    spec, status = {"selector": {"matchLabels": {"app": "web"}}}, {"disruptionsAllowed": left}
    manifest = m.manifest("PodDisruptionBudget", "web", {"namespace": "default"}, spec=spec, status=status)
    return manifest | {"apiVersion": "policy/v1"}


def metric(scene, name, **labels):
    samples = (s for family in repairs(scene.runtime.repair.recorder, ["gpu"]) for s in family.samples)
    return sum(
        s.value for s in samples if s.name == f"taintwise_{name}" and labels.items() <= s.labels.items()
    )


async def until_cordoned(scene):
    """A pod that takes long to end keeps the drain from finishing."""
    scene.put(m.pod("slow", {"deletionTimestamp": "2999-01-01T00:00:00Z"}, nodeName="a"))
    await scene.wait(80)
    assert scene.nodes["a"].spec.unschedulable and scene.pods == ["slow"]


@stepped
async def test_a_busy_node_gets_one_spare_that_is_kept_until_the_node_has_gone():
    async with repairing(*BUSY) as scene:
        await scene.wait(25)
        assert (scene.report(), scene.changes) == ({"a": ("WAITING",)}, [])
        await scene.wait(20)
        assert (scene.report(), scene.changes, scene.marked) == ({"a": ("UNDER_WAY",)}, [1], [])
        await until_cordoned(scene)
        [spare] = scene.nodes.keys() - {"a"}
        assert scene.nodes[spare].metadata.annotations[DISABLED] == "true"
        await scene.source.delete(Pod, "default/slow")
        await scene.wait(10)
        assert (list(scene.nodes), scene.changes, scene.marked) == ([spare], [1, -1], [])
        steps = ["ordered a node for it", "cordoned it", "evicted pods", "deleted its machine", "done"]
        assert scene.story[0].startswith("will order, cordon, evict, delete: since")
        assert scene.story[1:] == steps
        assert (metric(scene, "repair_steps_total"), metric(scene, "repairs_total", result="done")) == (4, 1)


@pytest.mark.parametrize(
    ("objects", "bounds", "can_replace", "changes"),
    [
        (sick("a"), (0, 5), True, [-1]),
        (sick("a"), (1, 1), True, [0]),
        (sick("a"), (1, 2), False, [1, -1]),
        (sick("a"), (0, 1), False, [-1, 1]),
        ((*BUSY, *sick("b", 0)), (0, 5), True, [-1]),
        ((*BUSY, *sick("b", 0)), (2, 2), True, [0]),
        ((*BUSY, *sick("b", 0)), (2, 3), True, [1, -1]),
    ],
)
@stepped
async def test_the_groups_bounds_decide_how_the_node_goes(objects, bounds, can_replace, changes):
    async with repairing(*objects, minSize=bounds[0], maxSize=bounds[1]) as scene:
        scene.runtime.backend.can_replace, before = can_replace, len(scene.nodes)
        await scene.wait(100)
        assert "a" not in scene.nodes
        assert (scene.changes, len(scene.nodes), scene.marked) == (changes, before + sum(changes), [])


@pytest.mark.parametrize(
    ("more", "options", "why"),
    [
        ([budget(0)], {}, "BlockedByPod"),
        ([tenant("q", "a", dict.fromkeys(SAFE, "false"))], {}, "BlockedByPod"),
        ([], {"drain": {"rules": [custom("keep", "BLOCK_DRAIN", before="SafeToEvict")]}}, "BlockedByPod"),
        ([tenant("q", "a", SAFE | {"kueue.x-k8s.io/workload": "w"})], {}, "RunningGang"),
        ([], {"maxSize": 1}, "NoPlaceToMovePods"),
        ([m.pod("q", {"annotations": SAFE}, nodeName="a", nodeSelector={"a": "b"})], {}, "NoPlaceToMovePods"),
        (sick("a", unschedulable=True), {}, "TakenOver"),
        (sick("a", ready="Unknown"), {}, "HealthUnknown"),
        (sick("b"), {}, "TooManyUnhealthy"),
        ([], {"options": {"zeroOrMaxNodeScaling": True}}, "GroupUnavailable"),
    ],
)
@stepped
async def test_a_blocked_repair_touches_nothing_and_says_why_once(more, options, why):
    async with repairing(*BUSY, *more, **options) as scene:
        before = scene.pods, scene.marked
        await scene.wait(60)
        assert scene.report()["a"][:2] == ("BLOCKED", why)
        assert (scene.pods, scene.marked, scene.changes) == (*before, [])
        assert [line[:8] for line in scene.story] == ["blocked:"] * len(scene.nodes)
        assert metric(scene, "repair_breaker_open") == (why == "TooManyUnhealthy")


@stepped
async def test_a_gang_is_broken_if_the_group_allows_it():
    member = tenant("q", "a", SAFE | {"kueue.x-k8s.io/workload": "w"})
    async with repairing(*sick("a"), member, repair={"breakGangs": True}) as scene:
        await scene.wait(80)
        assert (scene.pods, scene.changes) == ([], [1, -1])


@stepped
async def test_a_back_end_that_cannot_replace_is_blocked_at_its_minimum():
    async with repairing(*sick("a"), minSize=1, maxSize=1) as scene:
        scene.runtime.backend.can_replace = False
        await scene.wait(60)
        assert (scene.report(), scene.marked) == ({"a": ("BLOCKED", "CannotReplace")}, [])


@pytest.mark.parametrize("how", ["off", "dry run", "dry server", "standby"])
@stepped
async def test_it_changes_nothing_unless_it_is_on_and_leads(how):
    repair = {"enabled": how != "off", "dryRun": how == "dry run"}
    async with repairing(*BUSY, repair=repair, dry_run=how == "dry server") as scene:
        await scene.wait(60, leading=how != "standby")
        assert (len(scene.pods), scene.marked, scene.changes) == (5, [], [])
        assert [line.partition(":")[0] for line in scene.story] == [
            "dry run, would order, cordon, evict, delete"
        ] * how.startswith("dry")
        assert scene.runtime.repair._is_started == (how != "off")


async def recover(scene):
    scene.put(devices("a"))


async def switch_off(scene):
    scene.runtime.reconfigure(replace(scene.config, repair=replace(scene.config.repair, enabled=False)))


def edit(patch):
    return lambda scene: scene.source.patch(Node, "a", patch)


def annotate(key, value):
    return edit({"metadata": {"annotations": {key: value}}})


@pytest.mark.parametrize(
    ("event", "why", "is_cordoned", "left"),
    [
        (recover, "recovered", False, {}),
        (switch_off, "turned off", False, {}),
        (edit({"spec": {"unschedulable": None}}), "lifted our cordon", False, {}),
        (annotate("taintwise.dev/cordoned-for", None), "someone else has cordoned", True, {}),
        (
            annotate("taintwise.dev/do-not-repair", "true"),
            "annotated",
            False,
            {"taintwise.dev/do-not-repair"},
        ),
        (annotate(DISABLED, "true"), "annotated", False, {DISABLED}),
        (lambda scene: scene.wait(120), "timeout", False, {}),
    ],
)
@stepped
async def test_a_repair_that_ends_early_undoes_only_what_is_ours(event, why, is_cordoned, left):
    async with repairing(*BUSY, repair={"timeout": "2m"}) as scene:
        await until_cordoned(scene)
        await event(scene)
        await scene.source.delete(Pod, "default/slow")
        await scene.wait(60)
        node = scene.nodes["a"]
        assert (node.spec.unschedulable, set(node.metadata.annotations)) == (is_cordoned, set(left))
        assert set(scene.marked) <= {"a"}
        assert any(line.startswith("given up") and why in line for line in scene.story)
        assert scene.changes == [1]


@stepped
async def test_a_node_that_the_autoscaler_removes_keeps_its_cordon_and_frees_the_spare():
    async with repairing(*BUSY) as scene:
        await until_cordoned(scene)
        await edit({"spec": {"taints": [m.taint("ToBeDeletedByClusterAutoscaler")]}})(scene)
        await scene.wait(10)
        assert scene.marked == ["a"] and scene.nodes["a"].spec.unschedulable
        await scene.source.delete(Node, "a")
        await scene.wait(10)
        assert (scene.marked, scene.changes) == ([], [1])
        assert not scene.runtime.state.repairs["gpu"].is_paused(scene.clock())


@stepped
async def test_a_budget_that_runs_out_while_the_spare_boots_costs_no_pod_and_frees_the_spare():
    async with repairing(*BUSY, repair={"timeout": "2m"}) as scene:
        await scene.wait(40)
        scene.put(budget(0))
        await scene.wait(60)
        assert scene.report()["a"][:2] == ("BLOCKED", "BlockedByPod") and "a" not in scene.marked != []
        await scene.wait(70)
        assert (len(scene.pods), scene.marked, scene.changes) == (5, [], [1])


@pytest.mark.parametrize("objects", [BUSY, sick("a")], ids=["spare", "replacement"])
@stepped
async def test_new_nodes_that_are_sick_too_end_the_purchases(objects):
    bounds = {} if objects is BUSY else {"minSize": 1, "maxSize": 1}
    async with repairing(*objects, repair={"maxUnhealthyShare": 1}, **bounds) as scene:
        scene.source.store.subscribe(
            ResourceSlice,
            lambda old, new: new and not old and scene.put(devices(new.spec.node_name, 1) | name_of(new)),
            existing=False,
        )
        await scene.wait(300)
        assert len([change for change in scene.changes if change >= 0]) == 1
        assert all("BackingOff" in reasons for reasons in scene.report().values()) and scene.report()
        assert scene.marked == []


def name_of(slice_):
    return {"metadata": {"name": slice_.name}}


@stepped
async def test_a_spare_that_is_out_of_stock_is_asked_for_once():
    async with repairing(*BUSY, simulated={"outOfStock": True}) as scene:
        await scene.wait(400)
        assert (scene.changes, len(scene.pods), scene.report()) == ([1], 5, {"a": ("BLOCKED", "BackingOff")})


@stepped
async def test_repairs_take_turns():
    objects = [each for name in "abc" for each in (*sick(name), tenant(name, name))]
    options = {"maxUnhealthyShare": 1, "maxConcurrent": 2}
    async with repairing(*objects, repair=options) as scene:
        await scene.wait(40)
        assert scene.report()["c"] == ("DUE", "MaxConcurrent")
        await scene.wait(80)
        assert not scene.nodes.keys() & set("abc")
        assert (scene.changes.count(1), scene.marked) == (2, [])  # the third found room


@stepped
async def test_a_fault_that_ends_while_the_deletion_is_stored_saves_the_machine():
    async with repairing(*sick("a")) as scene:
        save = scene.runtime.state.save_intent

        async def recovers_meanwhile(group_id):
            await recover(scene)
            return await save(group_id)

        scene.runtime.state.save_intent = recovers_meanwhile
        await scene.wait(60)
        assert scene.nodes["a"].spec.unschedulable  # until a deletion that was sent would have shown
        await scene.wait(180)
        assert (list(scene.nodes), scene.changes, scene.marked) == (["a"], [], [])
