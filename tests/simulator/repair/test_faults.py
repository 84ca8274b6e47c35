"""What counts as a fault, and how its clock runs."""

from datetime import timedelta

import pytest

from taintwise_server.groups.state.repairs import load_repairs, store_repairs
from taintwise_simulator.objects.codec import convert
from taintwise_simulator.repair.faults import check_group
from taintwise_simulator.repair.memory import RepairMemory
from taintwise_simulator.repair.settings import RepairSettings
from tests.support import manifests as m
from tests.support.engine import NOW, cluster_of, node_group

XID, GAUDI = "gpu.nvidia.com/xid", "gaudi.intel.com/unhealthy"
MIG = [{"name": f"mig-{index}", "attributes": {"type": {"string": "mig"}}} for index in range(3)]


def pool(devices=4, **options):
    return m.resource_slice("a", m.gpus(devices) if isinstance(devices, int) else devices, **options)


def tainted(*taint, count=1):
    return pool(m.gpus(4, taints=[m.taint(*taint)], tainted=count))


def plugin(resource, healthy):
    node = m.node("a", room=m.ROOM | {resource: "8"})
    node["status"]["allocatable"][resource] = str(healthy)
    return node


def watch(*moments, **settings):
    """One a minute, with a restart after each. Returns the last checkup."""
    memory, group = RepairMemory(), node_group(m.group(), nodes={"a": None})
    for minute, objects in enumerate(moments):
        cluster = cluster_of(m.node("a"), *objects, groups=[group], now=NOW + timedelta(minutes=minute))
        found = check_group(cluster, group, memory, convert(settings, RepairSettings), {"a"})
        memory = load_repairs(store_repairs(found.memory))
        assert memory == found.memory
    return found


@pytest.mark.parametrize(
    ("objects", "settings", "count"),
    [
        ([tainted(XID, count=3)], {}, 3),
        ([tainted("HealthIssues-Memory", "NoExecute")], {}, 1),
        ([tainted(XID, "None")], {}, 0),
        ([tainted("gpu.amd.com/memory-partition-conflict", "NoExecute")], {}, 0),
        ([tainted("UnboundUnmanaged")], {}, 0),
        ([pool(), m.rule("r", pool="a")], {}, 0),
        ([pool(), m.rule("r", XID, pool="a")], {}, 0),
        ([pool(), m.rule("r", GAUDI, pool="a", device="gpu-0")], {}, 1),
        ([pool(), m.rule("r", GAUDI, driver=m.DRIVER)], {}, 0),
        ([pool(), m.rule("r", "a/b", pool="a")], {"faults": [{"key": "a/*"}]}, 4),
        ([tainted(XID, "NoSchedule", "13")], {"faults": [{"key": XID, "values": ["79"]}]}, 0),
        ([tainted(XID, "None")], {"faults": [{"key": XID, "effects": ["None"]}]}, 1),
        ([tainted(XID)], {"minFaultyDevices": 2}, 0),
        ([plugin("nvidia.com/gpu", 6)], {}, 2),
        ([plugin("example.com/licence", 6)], {}, 0),
        ([pool(3)], {}, 1),
        ([pool(3, slice_count=2)], {}, 0),
        ([], {}, 0),
        ([pool([*m.gpus(1), {"name": "other"}])], {}, 0),
    ],
)
def test_which_devices_of_a_healthy_node_have_become_faulty(objects, settings, count):
    assert len(watch([pool()], objects, **settings).faults.get("a", ())) == count


@pytest.mark.parametrize(
    "moments",
    [
        ([pool(3)], [pool(3)]),
        ([pool(MIG)], [pool(MIG[:1])]),
        ([pool(driver="dra.net")], [pool(3, driver="dra.net")]),
    ],
    ids=["always smaller", "partitions", "network interfaces"],
)
def test_fewer_devices_are_not_always_a_loss(moments):
    assert not watch(*moments).faults


@pytest.mark.parametrize(
    ("between", "minute"),
    [
        ([tainted(XID, "NoSchedule", "48")], 0),
        ([pool(3)], 0),
        ([], 0),
        ([pool(slice_count=2)], 0),
        ([pool()], 2),
    ],
    ids=["another value", "another fault", "no pool", "incomplete pool", "recovered"],
)
def test_only_a_recovery_resets_the_clock(between, minute):
    [clock] = watch([tainted(XID)], between, [tainted(XID)]).memory.clocks.values()

    assert clock.since == NOW + timedelta(minutes=minute)


def test_each_failure_doubles_the_pause_until_a_day_has_passed_without_one():
    memory, now, pauses = RepairMemory(), NOW, []
    for quiet_hours in (0, 0, 0, 25):
        now += timedelta(hours=quiet_hours)
        memory = memory.after_failure("no", now).after_failure("the same", now)
        pauses.append((memory.paused_until - now).total_seconds() / 60)
        now = memory.paused_until
    assert pauses == [30, 60, 120, 30]
