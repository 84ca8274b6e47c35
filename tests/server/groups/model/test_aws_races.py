"""The races that are particular to AWS, each by itself."""

import pytest

from tests.server.groups.model.aws_cloud import instance_id
from tests.server.groups.model.world import World

PROTECT = "SetInstanceProtection"


@pytest.fixture
def world():
    """With two busy nodes, m-0 and m-1."""
    world = World("aws")
    world.run(world.scale_to(2, [0]))
    world.wait(300)
    for node in world.cloud.nodes:
        world.cloud.start_pod(node)
    yield world
    violations = world.cloud.violations
    world.close()
    assert not violations


def fail_to_order(world, size=3):
    world.cloud.set_stock(False)
    assert world.run(world.scale_to(size, [0]))
    world.wait(12)


def errors(world):
    instances = world.replicas[0].runtime.scaler.group("gpu").instances
    return [instance.error.code for instance in instances if instance.error]


def test_a_launch_just_before_the_write_costs_only_the_new_instance(world):
    world.cloud.protected.add(instance_id("m-1"))  # by its user
    fail_to_order(world)
    world.cloud.before_write["SetDesiredCapacity"] = lambda: world.cloud.set_stock(True)

    assert world.run(world.lower(1))

    assert [machine.terminating for machine in world.cloud.machines.values()] == [False, False, True]
    world.wait(400)
    assert world.cloud.protected == {instance_id("m-1")}


def test_a_launch_while_instances_are_being_protected_stops_the_write(world):
    fail_to_order(world)
    world.cloud.before_write[PROTECT] = lambda: world.cloud.set_stock(True)

    assert not world.run(world.lower(1))
    assert world.cloud.size == 3


@pytest.mark.parametrize("may_protect", [True, False])
def test_an_order_that_has_not_failed_is_withdrawn_only_behind_protection(world, may_protect):
    world.cloud.denied |= set() if may_protect else {PROTECT}
    world.cloud._record = lambda *_: None
    fail_to_order(world)
    world.wait(130)

    assert world.run(world.lower(1)) == may_protect
    assert may_protect or "only after a launch has failed" in world.trace[-1]


def test_a_failure_counts_only_for_the_order_that_met_it(world):
    world.cloud.denied.add(PROTECT)
    fail_to_order(world, 4)
    assert errors(world) == ["InsufficientCapacity"] * 2
    assert world.run(world.lower(2))
    world.wait(3)

    world.cloud._record = lambda *_: None
    fail_to_order(world)
    assert errors(world) == []


def test_a_reading_that_goes_back_does_not_turn_an_order_into_a_decrease(world):
    stale = world.cloud._history[-1]
    assert world.run(world.scale_to(5, [0]))
    world.wait(35)
    for node in world.cloud.nodes:
        world.cloud.start_pod(node)
    world.cloud._history.append(stale)
    world.wait(11)

    assert not world.run(world.scale_to(3, [0]))
    assert "has just had a desired capacity of 5" in world.trace[-1]


def test_an_instance_that_aws_is_replacing_is_not_terminated_with_a_decrement(world):
    world.cloud.termination_seconds = 60
    stale = world.cloud._history[-1]
    world.cloud.start_replacing("m-0")
    world.cloud._history.append((stale[0], stale[1] | {"Activities": world.cloud._activities}))

    world.run(world.scale_down("m-0"))

    assert (world.cloud.size, world.cloud.calls["TerminateInstanceInAutoScalingGroup"]) == (2, 0)


def test_a_deletion_that_fails_halfway_is_not_repeated(world):
    for node in ("m-0", "m-1"):
        world.cloud.end_pods(node)
    world.cloud.termination_seconds, world.cloud.write_faults = 60, ["throttled", None]
    refs = [world.ref("m-0"), world.ref("m-1")]
    world.wait(1)

    assert not world.run(world.delete(refs))
    assert "1 of 2 instances" in world.trace[-1]
    assert not world.run(world.delete(refs))
    assert world.cloud.size == 1


def test_a_replacement_keeps_the_size(world):
    assert not world.run(world.replace("m-0"))
    world.cloud.end_pods("m-0")
    world.wait(1)

    assert world.run(world.replace("m-0"))
    world.wait(40)
    assert (world.cloud.size, len(world.cloud.nodes), world.cloud.nodes[0]) == (2, 2, "m-1")


def test_a_steady_group_costs_each_replica_one_call_a_minute(world):
    world.cloud.calls.clear()
    world.wait(600)
    assert world.cloud.calls.keys() == {"DescribeAutoScalingGroups"}
    assert 18 <= world.cloud.calls.total() <= 22


def test_a_long_outage_freezes_the_group_until_aws_answers(world):
    runtime = world.replicas[0].runtime
    world.cloud.denied.add("DescribeAutoScalingGroups")
    world.wait(240)
    assert "AWS has not answered since" in runtime.group_faults["gpu"]
    assert runtime.scaler.group("gpu").target_size == 2

    world.cloud.denied.clear()
    world.wait(70)
    assert runtime.group_faults == {}
