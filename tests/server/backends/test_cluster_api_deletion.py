"""The cluster-api back end removes exactly the named Machine, or nothing, whatever goes wrong."""

import asyncio
from functools import partial

import pytest

from taintwise_server.api.services.provider_replies import group_to_wire, instance_to_wire
from taintwise_server.common.errors import ClusterError
from tests.support import manifests
from tests.support.cluster_api import GPU, MARK
from tests.support.infrastructure import boot, mark_drained, occupy
from tests.support.live import until
from tests.support.runtimes import ref, refusal, running, seen, states, unregistered


@pytest.fixture
def run(control_plane):
    return partial(running, control_plane.kubeconfig, backend={"kind": "cluster-api"})


def delete(runtime, *names):
    return runtime.scaler.delete(GPU, [ref(runtime, name) for name in names])


def intercept(runtime, ending, instead):
    """The first write to a path with this ending goes to `instead(send)`."""
    client, request = runtime.backend._api, runtime.backend._api.request

    async def intercepted(method, path, *body):
        if method == "GET" or not path.endswith(ending):
            return await request(method, path, *body)
        client.request = request
        return await instead(partial(request, method, path, *body))

    client.request = intercepted


async def die_at(runtime, ending, change, *, sent):
    """Nothing more of the change runs after that write, as with kill -9."""

    async def die(send):
        if sent:
            await send()
        raise asyncio.CancelledError

    intercept(runtime, ending, die)
    with pytest.raises(asyncio.CancelledError):
        await change


async def doubt_ends(runtime):
    """A write that may still land blocks the group until its time is over."""
    runtime.clock.skip(minutes=5)
    await until(lambda: not runtime.group_faults, "its time to run out")


def outcome(capi):
    capi.reconcile()
    return capi.replicas(), capi.machines(), capi.marked()


KILL_POINTS = [("/c", False), ("/c", True), ("/scale", False), ("/scale", True)]


@pytest.mark.parametrize(("ending", "sent"), KILL_POINTS)
async def test_a_deletion_repeated_after_a_kill_lowers_the_count_once(capi, run, ending, sent):
    capi.running("a", "b", "c")
    async with run() as runtime:
        await die_at(runtime, ending, delete(runtime, "c"), sent=sent)
    async with run() as runtime:
        if (ending, sent) != ("/scale", True):
            assert "no known outcome" in await refusal(delete(runtime, "c"))
            await doubt_ends(runtime)
        await delete(runtime, "c")
        await delete(runtime, "c")
    assert outcome(capi) == (2, ["a", "b"], [])


async def test_a_mark_left_by_a_kill_does_not_draw_the_next_deletion(capi, run):
    capi.running("a", "b", "c")
    async with run() as runtime:
        await die_at(runtime, "/scale", delete(runtime, "a"), sent=False)
    async with run() as runtime:
        assert states(runtime, GPU) == ["RUNNING"] * 3
        await doubt_ends(runtime)
        await delete(runtime, "c")
    assert outcome(capi) == (2, ["a", "b"], [])


async def test_deletions_may_outrun_the_controller_but_an_order_may_not_undo_them(capi, run):
    capi.running("a", "b", "c", "d")
    async with run() as runtime:
        await asyncio.gather(delete(runtime, "d"), delete(runtime, "b", "c"))
        assert states(runtime, GPU) == ["DELETING"] * 3 + ["RUNNING"]
        assert "earlier deletion" in await refusal(runtime.scaler.increase(GPU, 1))
    assert outcome(capi) == (1, ["a"], [])


async def test_both_machines_go_if_the_controller_takes_the_second_for_the_first(capi, run):
    async def controller_acts(send):
        capi.reconcile()
        capi.patch("MachineDeployment", "gpu", {"status": {"replicas": 2}})
        await until(lambda: len(states(runtime, GPU)) == 2, "the Machine to go")
        return await send()

    capi.running("a", "b", "c")
    async with run() as runtime:
        await delete(runtime, "c")
        intercept(runtime, "/scale", controller_acts)
        await delete(runtime, "b")
    assert outcome(capi) == (1, ["a"], [])


async def test_a_refused_count_takes_the_mark_back(capi, run):
    async def forbid(_):
        raise ClusterError("forbidden", 403)

    capi.running("a", "b")
    async with run() as runtime:
        intercept(runtime, "/scale", forbid)
        assert "forbidden" in await refusal(delete(runtime, "b"))
    assert outcome(capi) == (2, ["a", "b"], [])


@pytest.mark.parametrize("order", [True, False])
async def test_an_unanswered_write_and_its_repetition_take_effect_once(capi, run, order):
    delayed = []

    async def lose(send):
        delayed.append(send)
        raise ClusterError("silence")

    capi.running("a", "b")
    async with run() as runtime:
        change = partial(runtime.scaler.increase, GPU, 1) if order else partial(delete, runtime, "b")
        intercept(runtime, "/scale", lose)
        assert "may or may not" in await refusal(change())
        assert capi.marked() == ([] if order else ["b"])
        assert runtime.scaler.group(GPU).target_size == (3 if order else 2)
        assert "no known outcome" in await refusal(change())
        await doubt_ends(runtime)
        assert runtime.scaler.group(GPU).target_size == 2
        await change()
        with pytest.raises(ClusterError, match="409"):
            await delayed[0]()
    assert capi.replicas() == (3 if order else 1)


async def test_a_write_whose_answer_is_lost_is_read_back(capi, run):
    async def lose_answer(send):
        await send()
        raise ClusterError("the connection failed")

    capi.running()
    async with run() as runtime:
        intercept(runtime, "/scale", lose_answer)
        await runtime.scaler.increase(GPU, 2)
        assert runtime.scaler.group(GPU).target_size == capi.replicas() == 2


@pytest.mark.parametrize(
    ("edit", "replicas"), [({"status": {"replicas": 9}}, 2), ({"spec": {"replicas": 5}}, 5)]
)
async def test_a_conflict_is_retried_only_if_the_count_is_unchanged(capi, run, edit, replicas):
    async def overtake(send):
        capi.patch("MachineDeployment", "gpu", edit)
        return await send()

    capi.running()
    async with run() as runtime:
        intercept(runtime, "/scale", overtake)
        await asyncio.gather(runtime.scaler.increase(GPU, 2), return_exceptions=True)
        assert runtime.scaler.group(GPU).target_size == capi.replicas() == replicas


@pytest.mark.parametrize("event", ["a pod arrives", "the caller gives up"])
async def test_a_slow_deletion_is_judged_again_before_it_counts(capi, api, run, event):
    async def dawdle(send):
        if event == "a pod arrives":
            await seen(runtime, occupy(api, "b"))
        else:
            calling.cancel()
        return await send()

    capi.running("a", "b")
    async with run() as runtime:
        intercept(runtime, "/b", dawdle)
        calling = asyncio.create_task(delete(runtime, "b"))
        await asyncio.gather(calling, return_exceptions=True)
        await runtime.scaler.delete(GPU, [])  # queues behind it
    assert outcome(capi) == (2, ["a", "b"], [])


@pytest.mark.parametrize("ending", ["/b", "/scale"])
async def test_a_pending_machine_that_registers_meanwhile_stays(capi, run, ending):
    async def register(send):
        capi.boot("b")
        capi.patch("MachineDeployment", "gpu", {"status": {"replicas": 1}})
        await until(lambda: states(runtime, GPU) == ["RUNNING"], "the Machine to run")
        return await send()

    capi.machine(capi.machine_set(capi.scalable(replicas=1), replicas=1), "b", booted=False)
    async with run() as runtime:
        intercept(runtime, ending, register)
        [pending] = runtime.scaler.group(GPU).instances
        assert "has just changed" in await refusal(runtime.scaler.delete(GPU, [unregistered(pending.id)]))
    assert outcome(capi) == (1, ["b"], [])


def start_rollout(capi):
    capi.machine_set(capi.get("MachineDeployment", "gpu"), revision=2)


def edit_deployment(spec):
    return lambda capi: capi.patch("MachineDeployment", "gpu", {"spec": spec})


@pytest.mark.parametrize(
    ("trouble", "why", "spared_a_drain"),
    [
        (start_rollout, "a rollout is under way", True),
        (edit_deployment({"template": {"spec": {"version": "v9"}}}), "a rollout is under way", True),
        (
            lambda capi: capi.annotate("Machine", "a", {MARK: "yes"}),
            "Machine default/a has someone else's",
            True,
        ),
        (edit_deployment({"replicas": 4}), "yet to be created", False),
        (edit_deployment({"replicas": 2}), "being scaled down", False),
    ],
)
async def test_a_deletion_that_might_miss_is_refused(capi, run, trouble, why, spared_a_drain):
    capi.running("a", "b", "c")
    trouble(capi)
    before = capi.replicas(), capi.marked()
    async with run() as runtime:
        assert why in await refusal(delete(runtime, "c"))
        assert group_to_wire(runtime.scaler.group(GPU)).minSize == (3 if spared_a_drain else 0)
        assert (capi.replicas(), capi.marked()) == before
        await runtime.scaler.increase(GPU, 1)


async def test_a_provider_id_spelt_differently_still_finds_its_node(capi, api, run):
    machine_set = capi.machine_set(capi.scalable(replicas=1), replicas=1)
    capi.machine(machine_set, "m", booted=False)
    capi.patch("Machine", "m", {"spec": {"providerID": "aws:///I-1"}})
    async with run(calling=True) as runtime:
        boot(api, "n", "aws:///zone-a/i-1")
        await seen(runtime, occupy(api, "n"))
        await until(lambda: states(runtime, GPU) == ["RUNNING"], "the Node to be matched")
        [instance] = runtime.scaler.group(GPU).instances
        assert instance_to_wire(instance, runtime.registry.node_of(instance)).id == "aws:///zone-a/i-1"
        assert "is Node n with" in await refusal(runtime.scaler.delete(GPU, [unregistered("aws:///I-1")]))
        [event] = await until(
            lambda: [e for e in api.our_events("default") if e["reason"] == "ProviderIDMismatch"], "the Event"
        )
        assert event["involvedObject"]["name"] == "n"

        await seen(runtime, mark_drained(api, "n"))
        await delete(runtime, "n")
    assert outcome(capi) == (0, [], [])


HEALTHY = [{"type": "NodeHealthy", "status": "True"}]


@pytest.mark.parametrize(
    ("provider_id", "status", "why"),
    [
        ("test://zone-b/i-1", {}, "may be Node n with 'test://zone-a/i-1'"),
        ("other://n", {}, "may be Node n"),
        ("other://x", {"nodeRef": {"name": "n"}}, "but its Node n has 'test://zone-a/i-1'"),
        ("other://x", {"nodeRef": {"name": "far"}, "conditions": HEALTHY}, "not in this cluster"),
    ],
)
async def test_a_machine_that_only_seems_unregistered_is_kept(capi, api, run, provider_id, status, why):
    capi.machine(capi.machine_set(capi.scalable(replicas=1), replicas=1), "m", booted=False, status=status)
    capi.patch("Machine", "m", {"spec": {"providerID": provider_id}})
    api.create(manifests.node("n", providerID="test://zone-a/i-1"))
    occupy(api, "n")
    async with run() as runtime:
        assert runtime.registry.membership.group_of(*ref(runtime, "n"), {}) is None
        assert why in await refusal(runtime.scaler.delete(GPU, [unregistered(provider_id)]))
    assert (capi.replicas(), capi.marked()) == (1, [])


async def test_a_machine_with_no_provider_id_yet_stays_while_the_node_of_its_name_is_busy(capi, api, run):
    capi.machine(capi.machine_set(capi.scalable(replicas=1), replicas=1), "m", booted=False)
    api.create(manifests.node("m", providerID="test://zone-a/i-1"))
    occupy(api, "m")
    async with run() as runtime:
        [pending] = runtime.scaler.group(GPU).instances
        assert "may be Node m" in await refusal(runtime.scaler.delete(GPU, [unregistered(pending.id)]))
        assert "may be Node m" in await refusal(runtime.scaler.decrease_target(GPU, -1))
    assert (capi.replicas(), capi.marked()) == (1, [])


async def test_two_machines_that_claim_one_node_both_stay(capi, run):
    capi.running("a", "b")
    capi.patch("Machine", "a", {"spec": {"providerID": "test://zone-a/b"}})
    async with run() as runtime:
        assert "both claim to be b" in await refusal(delete(runtime, "b"))
