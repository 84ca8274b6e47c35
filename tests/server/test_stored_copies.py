"""The history, requests and repairs as stored. The copies in `groups/stored/` are never edited or renewed."""

import json
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import AsyncMock

from msgspec import structs

from taintwise_server.controllers.provisioning.request_store import Purchase, RequestState, RequestStore
from taintwise_server.events import history_store
from taintwise_server.groups.state.config_map_store import from_config_map
from taintwise_server.groups.state.record import Outcome, Resize, StockOut
from taintwise_simulator.repair.memory import FaultClock, Phase, Repair, RepairMemory
from taintwise_simulator.reports.history import Decision
from taintwise_simulator.templates.base_template import DaemonCost
from tests.server.groups.test_stored_format import RECORD, THEN

LEARNED = structs.replace(
    RECORD.memory.history.learned,
    daemon_costs={"kube-system/monitor": DaemonCost({"cpu": 100}, {"cpu": 200})},
    uneven_labels=frozenset({"rack", "canary"}),
    varying_labels=frozenset({"rack"}),
)
GROUP = replace(
    RECORD,
    memory=structs.replace(
        RECORD.memory,
        history=structs.replace(RECORD.memory.history, learned=LEARNED, losses_seen={"label a": THEN}),
        overdue=frozenset({"uid-2"}),
        complete=frozenset({"uid-1"}),
        orders={THEN: 2},
    ),
    resizes=(Resize("r1", 3, 2, THEN, Outcome.ACCEPTED, ("cloud://1",)),),
    stock_out=StockOut(THEN, THEN, 2, "no capacity"),
    repair=RepairMemory(
        {"uid-1": frozenset({"gpu.example.com  gpu-0"})},
        {"uid-1": FaultClock(THEN, frozenset({"gpu.example.com "}))},
        {"uid-1": Repair("node-1", Phase.DRAINING, THEN, 1, 4, ("node-4",), THEN, True)},
        *(THEN, frozenset({"uid-3"}), 1, THEN, "its spare is sick too"),
    ),
)
DECISIONS = [
    Decision("d1", THEN, THEN, "SCALE_UP", "gpu", "ordered 2", ("why",), ("n",), ("a/p",), 3, 2, 16.0)
]
REQUESTS = {
    "uid-1": RequestState(
        *(
            "default/train",
            THEN,
            4,
            (("0", "node-1", 2),),
            [Purchase("gpu", 3, 1, True, {7}, 1, ["cloud://2"])],
        ),
        *(8, True, True, ("TimedOut", "it got no room"), THEN),
    )
}


def stored(name):
    return json.loads((Path(__file__).parent / "groups" / "stored" / name).read_text())


def test_a_group_with_a_repair_and_a_stock_out_loads_whole():
    assert from_config_map(stored("format-1-repair.json")) == ("a/b", GROUP)


def test_the_history_loads_whole():
    assert history_store.from_config_map(stored("history-1.json")) == DECISIONS


async def test_the_state_of_requests_loads_whole():
    api = SimpleNamespace(request=AsyncMock(return_value={"items": [stored("provisioning-1.json")]}))
    store = RequestStore(SimpleNamespace(api=api), "kube-system")

    await store.load()

    assert store.entries == REQUESTS
