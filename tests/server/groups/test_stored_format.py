"""The stored format. `stored/format-1.json` was written by the first release, and is never edited."""

import json
import uuid
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest

from taintwise_server.config.validation import declared_machine
from taintwise_server.groups.state.config_map_store import UnusableStateError, from_config_map, to_config_map
from taintwise_server.groups.state.record import BrakeState, GroupRecord, Outcome, Resize
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.anonymise import anonymise
from taintwise_simulator.templates.base_template import BaseTemplate, HeldDevice
from taintwise_simulator.templates.learning import GroupMemory, History, follow_declaration
from taintwise_simulator.templates.node_with_slices import PlacedTaint
from tests.support.runtimes import config_of

SAMPLE = Path(__file__).parent / "stored" / "format-1.json"
THEN = datetime(2026, 3, 1, 12, tzinfo=UTC)
DRIVER, MEMORY = "gpu.example.com", {"memory": {"value": "40Gi"}}


def machine(*slices):
    node = {
        "metadata": {"labels": {"pool": "gpu"}},
        "spec": {"taints": [{"key": "dedicated", "value": "ml", "effect": "NoSchedule"}]},
        "status": {"capacity": {"cpu": "32", "memory": "256Gi", "pods": "110"}},
    }
    entry = {"id": "a/b", "maxSize": 1, "node": node}
    entry["resourceSlices"] = [{"spec": {"driver": DRIVER, **spec}} for spec in slices]
    return anonymise(declared_machine(config_of(nodeGroups=[entry]).node_groups[0]))


def partition(name):
    attributes = {"profile": {"string": "3g"}, "index": {"int": 0}, "driver": {"version": "1.2.3"}}
    uses = [{"counterSet": "gpu-0", "counters": MEMORY}]
    device = {"name": name, "attributes": attributes, "capacity": MEMORY, "consumesCounters": uses}
    return device | {"taints": [{"key": "slow", "effect": "NoExecute"}]}


COUNTERS = {"sharedCounters": [{"name": "gpu-0", "counters": MEMORY}]}
DECLARED = BaseTemplate(machine(COUNTERS, {"devices": [partition("mig-0")]}))
RECORD = GroupRecord(
    GroupMemory(
        History(
            follow_declaration(None, DECLARED, THEN).declaration,
            THEN,
            BaseTemplate(
                DECLARED.machine,
                "node-1",
                {"cpu": 100},
                (HeldDevice(DRIVER, "mig-0", "kube-system/monitor"),),
                (PlacedTaint(DRIVER, "mig-0", Taint("new", "", "NoSchedule")),),
                (PlacedTaint("", "", Taint("old", "x", "NoExecute")),),
            ),
            {"dedicated=ml:NoSchedule": THEN},
        ),
        {"uid-1": frozenset({"", DRIVER}), "uid-2": frozenset({"*"}), "uid-3": frozenset()},
    ),
    BrakeState(3, 1, THEN, THEN, "node-2 is not ready"),
    (Resize(THEN.isoformat(), 2, 4, THEN),),
)


def test_the_sample_loads_whole_and_still_matches_its_declaration():
    assert from_config_map(json.loads(SAMPLE.read_text())) == ("a/b", RECORD)


def test_we_still_write_everything_that_the_sample_holds():
    ours, sample = to_config_map("a/b", RECORD), json.loads(SAMPLE.read_text())
    state, stored_state = (json.loads(each["data"].pop("state.json")) for each in (ours, sample))
    assert ours == sample
    assert state.items() >= stored_state.items()


def test_every_open_resize_is_stored_with_its_outcome_and_its_machines():
    resizes = tuple(
        Resize(f"r{size}", size, size - 1, THEN, outcome, (f"cloud://{size}",))
        for size, outcome in enumerate(Outcome, start=1)
    )
    record = replace(RECORD, resizes=resizes)
    assert from_config_map(to_config_map("a/b", record)) == ("a/b", record)


def large_record(nodes):
    slices = [{"devices": [partition(f"mig-{s}-{d}") for d in range(64)]} for s in range(16)]
    cleared = {str(uuid.uuid4()): frozenset({"", DRIVER}) for _ in range(nodes)}
    return GroupRecord(GroupMemory(History(learned=BaseTemplate(machine(COUNTERS, *slices))), cleared))


def test_5000_nodes_and_1024_partitions_fit_in_a_fifth_of_a_config_map():
    record = large_record(5000)
    manifest = to_config_map("big", record)
    assert len(json.dumps(manifest)) < 2**20 / 5
    assert from_config_map(manifest) == ("big", record)


def test_what_cannot_fit_is_refused():
    with pytest.raises(UnusableStateError, match="more than a ConfigMap holds"):
        to_config_map("huge", large_record(60_000))


@pytest.mark.parametrize(
    "damage",
    [
        {"data": None},
        {"data": {"format": "1", "nodeGroup": "another", "state.json": "{}"}},
        {"data": {"format": "1", "nodeGroup": "a/b"}},
        {"data": {"format": "1", "nodeGroup": "a/b"}, "binaryData": {"state.json.gz": "AAAA"}},
        {"data": {"format": "1", "nodeGroup": "a/b", "state.json": '{"learned": {"node": {"spec": 1}}}'}},
    ],
)
def test_damage_is_reported(damage):
    with pytest.raises(UnusableStateError):
        from_config_map(to_config_map("a/b", RECORD) | damage)
