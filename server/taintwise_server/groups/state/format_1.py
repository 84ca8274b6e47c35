"""Version 1 of the stored format. Every later release must read it.

These structs are the format, and share nothing with the engine's, so that a change there cannot alter it.
Nodes, slices and taints are Kubernetes manifests. A key may be added here, but never renamed or reused.
"""

from collections import defaultdict

import msgspec

from taintwise_server.groups.state.record import BrakeState, GroupRecord, Outcome, Resize, StockOut
from taintwise_server.groups.state.repairs import StoredRepairs, load_repairs, store_repairs
from taintwise_simulator.objects.codec import convert, from_manifest, to_manifest, to_plain
from taintwise_simulator.objects.meta import Manifest, Time
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.base_template import BaseTemplate, DaemonCost, HeldDevice
from taintwise_simulator.templates.learning import GroupMemory, History
from taintwise_simulator.templates.node_with_slices import NodeWithSlices, PlacedTaint


class _Stored(msgspec.Struct, rename="camel", omit_defaults=True):
    pass


class _PlacedTaint(_Stored):
    driver: str
    device: str
    taint: Manifest


class _HeldDevice(_Stored):
    driver: str
    device: str
    daemon_set: str


class _DaemonCost(_Stored):
    specified_milli: dict[str, int]
    admitted_milli: dict[str, int]


class _Learned(_Stored):
    node: Manifest
    resource_slices: list[Manifest] = []
    learned_from: str = ""
    static_requests_milli: dict[str, int] = {}
    held_devices: list[_HeldDevice] = []
    unconfirmed_taints: list[_PlacedTaint] = []
    expired_taints: list[_PlacedTaint] = []
    daemon_costs: dict[str, _DaemonCost] = {}
    uneven_labels: list[str] = []
    varying_labels: list[str] = []


class _Started(_Stored):
    parts: list[str]  # "" is the node itself, "*" is everything, and any other is a driver
    node_uids: list[str]
    overdue: bool = False
    had_all_devices: bool = False


class _Orders(_Stored):
    placed: Time
    count: int


class _Brake(_Stored):
    failures: int = 0
    pauses: int = 0
    until: Time | None = None
    counts_from: Time | None = None
    last_failure: str = ""


class _StockOut(_Stored):
    since: Time
    until: Time
    times: int
    message: str


class _Resize(_Stored):
    from_size: int
    to_size: int
    until: Time
    id: str = ""
    outcome: str = "unknown"
    instances: list[str] = []


class _State(_Stored):
    declaration: str
    learn_after: Time | None = None
    learned: _Learned | None = None
    taints_seen: dict[str, Time] = {}
    started: list[_Started] = []
    brake: _Brake | None = None
    # The first release knows only this key, for a resize with no known outcome. It repeats one of `resizes`.
    open_change: _Resize | None = None
    resizes: list[_Resize] = []
    losses_seen: dict[str, Time] = {}
    orders_without_node: list[_Orders] = []
    stock_out: _StockOut | None = None
    repair: StoredRepairs | None = None


def encode(record: GroupRecord) -> bytes:
    history, brake = record.memory.history, record.brake
    state = _State(
        history.declaration,
        history.learn_after,
        _store_base_template(history.learned) if history.learned else None,
        history.taints_seen,
        _store_progress(record.memory),
        losses_seen=history.losses_seen,
        orders_without_node=[_Orders(*order) for order in sorted(record.memory.orders.items())],
    )
    if brake:
        state.brake = _Brake(brake.failures, brake.pauses, brake.until, brake.counts_from, brake.last_failure)
    if out := record.stock_out:
        state.stock_out = _StockOut(out.since, out.until, out.times, out.message)
    if record.repair:
        state.repair = store_repairs(record.repair)
    for resize in record.resizes:
        sizes = (resize.from_size, resize.to_size, resize.until)
        state.resizes.append(_Resize(*sizes, resize.id, resize.outcome.value, list(resize.instances)))
        if resize.outcome is Outcome.UNKNOWN:
            state.open_change = _Resize(*sizes)
    return msgspec.json.encode(state, order="deterministic")


def decode(body: bytes) -> GroupRecord:
    """Raises msgspec.DecodeError or FieldError."""
    state = msgspec.json.decode(body, type=_State)
    history = History(
        declaration=state.declaration,
        learn_after=state.learn_after,
        learned=_load_base_template(state.learned) if state.learned else None,
        taints_seen=state.taints_seen,
        losses_seen=state.losses_seen,
    )
    cleared: dict[str, frozenset[str]] = {}
    for started in state.started:
        cleared |= dict.fromkeys(started.node_uids, frozenset(started.parts))
    brake, out = state.brake, state.stock_out
    return GroupRecord(
        GroupMemory(
            history,
            cleared,
            frozenset(uid for started in state.started if started.overdue for uid in started.node_uids),
            frozenset(
                uid for started in state.started if started.had_all_devices for uid in started.node_uids
            ),
            {orders.placed: orders.count for orders in state.orders_without_node},
        ),
        BrakeState(brake.failures, brake.pauses, brake.until, brake.counts_from, brake.last_failure)
        if brake
        else None,
        tuple(map(_load_resize, state.resizes or filter(None, [state.open_change]))),
        StockOut(out.since, out.until, out.times, out.message) if out else None,
        repair=load_repairs(state.repair) if state.repair else None,
    )


def _load_resize(stored: _Resize) -> Resize:
    id_ = stored.id or stored.until.isoformat()
    return Resize(
        id_, stored.from_size, stored.to_size, stored.until, Outcome(stored.outcome), tuple(stored.instances)
    )


def _store_progress(memory: GroupMemory) -> list[_Started]:
    uids: dict[tuple[tuple[str, ...], bool, bool], list[str]] = defaultdict(list)
    for uid, parts in memory.cleared.items():
        uids[tuple(sorted(parts)), uid in memory.overdue, uid in memory.complete].append(uid)
    return [
        _Started(list(parts), sorted(nodes), overdue, complete)
        for (parts, overdue, complete), nodes in sorted(uids.items())
    ]


def _store_base_template(base_template: BaseTemplate) -> _Learned:
    def taints(placed: tuple[PlacedTaint, ...]) -> list[_PlacedTaint]:
        return [_PlacedTaint(p.driver, p.device, to_plain(p.taint)) for p in placed]

    return _Learned(
        to_manifest(base_template.machine.node),
        [to_manifest(slice_) for slice_ in base_template.machine.slices],
        base_template.learned_from,
        base_template.static_requests,
        [_HeldDevice(held.driver, held.device, held.daemon_set) for held in base_template.held],
        taints(base_template.unconfirmed),
        taints(base_template.expired),
        {key: _DaemonCost(cost.specified, cost.admitted) for key, cost in base_template.daemon_costs.items()},
        sorted(base_template.uneven_labels),
        sorted(base_template.varying_labels),
    )


def _load_base_template(learned: _Learned) -> BaseTemplate:
    def taints(placed: list[_PlacedTaint]) -> tuple[PlacedTaint, ...]:
        return tuple(PlacedTaint(p.driver, p.device, convert(p.taint, Taint)) for p in placed)

    slices = tuple(from_manifest(ResourceSlice, manifest) for manifest in learned.resource_slices)
    return BaseTemplate(
        machine=NodeWithSlices(from_manifest(Node, learned.node), slices),
        learned_from=learned.learned_from,
        static_requests=learned.static_requests_milli,
        held=tuple(HeldDevice(held.driver, held.device, held.daemon_set) for held in learned.held_devices),
        unconfirmed=taints(learned.unconfirmed_taints),
        expired=taints(learned.expired_taints),
        daemon_costs={
            key: DaemonCost(c.specified_milli, c.admitted_milli) for key, c in learned.daemon_costs.items()
        },
        uneven_labels=frozenset(learned.uneven_labels),
        varying_labels=frozenset(learned.varying_labels),
    )
