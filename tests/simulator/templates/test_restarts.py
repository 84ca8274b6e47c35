"""What a later run knows of an earlier one, through the stored format."""

import json

import pytest

from taintwise_server.groups.state import format_1
from taintwise_server.groups.state.record import GroupRecord
from tests.support.engine import NOW
from tests.support.fleet import OneGroup, member
from tests.support.manifests import DRIVER, ROOM, gpus, group, pod, resource_slice, taint, workload

BOOT = taint("readiness.k8s.io/fabric")
# Of `neuron_group()`, as the first release works it out.
FIRST_DIGEST = "1ee83eaee77eb0ddd010027b9d9d4bb26029aa5ac0b43c8d86872d6a7af5daa8"


def stored(memory):
    return format_1.decode(format_1.encode(GroupRecord(memory))).memory


def test_all_history_is_stored():
    gpu = OneGroup(group(), workload("DaemonSet", "agent"))
    owned = {"ownerReferences": [{"kind": "DaemonSet", "name": "agent", "controller": True}]}
    for name in "abc":
        gpu.join(name, labels={"rack": name, "pool": None})
        gpu.put(pod(f"agent-{name}", owned, cpu="2", nodeName=name))
    gpu.join("stuck", 0)
    gpu.resize(5)
    gpu.wait(minutes=15)
    memory = gpu.memory
    learned = memory.history.learned

    assert all([memory.overdue, memory.complete, memory.orders, memory.history.losses_seen])
    assert all([learned.daemon_costs, learned.uneven_labels, learned.varying_labels])
    assert stored(memory) == memory


@pytest.mark.parametrize("is_standby", [False, True])
def test_an_order_keeps_its_age_and_a_started_node_stays_started(is_standby):
    first = OneGroup(group())
    first.join("a")
    first.wait(minutes=-10)
    first.resize(2)
    memory = stored(first.memory)
    present = member("a", since=NOW.isoformat(), taints=[BOOT]), resource_slice("a", gpus(8))

    second = OneGroup(group(), *present, target=2, memory=None if is_standby else memory)
    if is_standby:
        assert second.state("a") == "STARTING"
        second.registry.tracked("gpu").adopt(memory)
        second.resize(2)

    assert (second.state("a"), second.upcoming) == ("ATYPICAL", 1)
    second.wait(minutes=6)
    assert second.upcoming == 0


@pytest.mark.parametrize(
    ("parts", "on_node", "on_devices", "state"),
    [
        (["*"], [BOOT], [BOOT], "ATYPICAL"),
        (["", DRIVER], [BOOT], [BOOT], "ATYPICAL"),
        ([""], [BOOT], [], "ATYPICAL"),
        ([""], [], [BOOT], "STARTING"),
        ([DRIVER], [BOOT], [], "STARTING"),
        ([], [BOOT], [], "STARTING"),
    ],
)
def test_the_parts_that_the_first_release_stored_keep_their_meaning(parts, on_node, on_devices, state):
    digest = OneGroup(group()).memory.history.declaration
    body = {"declaration": digest, "started": [{"parts": parts, "nodeUids": ["uid-a"]}]}
    present = (
        member("a", since=NOW.isoformat(), taints=on_node),
        resource_slice("a", gpus(8, taints=on_devices)),
    )

    gpu = OneGroup(group(), *present, memory=format_1.decode(json.dumps(body).encode()).memory)

    assert gpu.state("a") == state


def neuron_group():
    attributes = {"networkNodeLayer1": {"string": "nn-1"}, "uuid": {"string": "1"}, "slot": {"int": 3}}
    slices = [{"spec": {"driver": "neuron.aws.com", "devices": [{"name": "d", "attributes": attributes}]}}]
    labels = {"resource.nvidia.com/computeDomain": "1", "nvidia.com/gpu.clique": "a.0"}
    return group(labels=labels, room=ROOM, resourceSlices=slices)


def test_new_per_machine_attributes_do_not_make_a_declaration_look_changed():
    gpu = OneGroup(neuron_group(), perMachineAttributes={"neuron.aws.com": ["slot"]})

    assert gpu.memory.history.declaration == FIRST_DIGEST
    assert "nn-1" not in repr(gpu.template.machine)
