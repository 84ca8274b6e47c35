"""The answer of `taintwise history`: what was decided, for which nodes and pods, and why."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from enum import StrEnum

from taintwise_simulator.objects.meta import Report, Time
from taintwise_simulator.reports.wording import some
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.resources import count_devices, is_about_equal


class Action(StrEnum):
    SCALE_UP = "SCALE_UP"
    WITHDRAW = "WITHDRAW"
    DELETE = "DELETE"
    VETO = "VETO"
    REFUSE = "REFUSE"
    PAUSE = "PAUSE"
    OUT_OF_STOCK = "OUT_OF_STOCK"
    PROVISION = "PROVISION"
    PROVISION_REFUSED = "PROVISION_REFUSED"
    LEARN = "LEARN"
    REPAIR = "REPAIR"
    DEVICE_TAINTED = "DEVICE_TAINTED"
    DEVICE_UNTAINTED = "DEVICE_UNTAINTED"


class Decision(Report, frozen=True):
    """It is also stored in this form, so a field may be added, with a default, but never changed."""

    id: str
    time: Time
    last_time: Time
    action: str  # an Action, or one that a later release has stored
    node_group: str = ""
    summary: str = ""
    reasons: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()  # those of an order are added as they join
    pods: tuple[str, ...] = ()
    count: int = 1  # how often it was repeated, up to `last_time`
    size_change: int = 0
    hourly_cost: float | None = None  # of that change

    @property
    def message(self) -> str:
        return f"{self.summary}: {'; '.join(self.reasons)}" if self.reasons else self.summary


class DecisionHistory(Report, frozen=True):
    decisions: tuple[Decision, ...]  # oldest first
    warnings: tuple[str, ...] = ()


def select(
    decisions: Iterable[Decision],
    since: datetime | None = None,
    *,
    node_group: str = "",
    node: str = "",
    pod: str = "",
    namespace: str = "",
) -> tuple[Decision, ...]:
    def names_pod(decision: Decision) -> bool:
        keys = (key.partition("/") for key in decision.pods)
        return any(namespace in ("", own) and pod in ("", name) for own, _, name in keys)

    chosen = (
        decision
        for decision in decisions
        if (since is None or decision.last_time >= since)
        and node_group in ("", decision.node_group)
        and (not node or node in decision.nodes)
        and (not (pod or namespace) or names_pod(decision))
    )
    return tuple(sorted(chosen, key=lambda decision: decision.time))


def template_changes(old: NodeWithSlices | None, new: NodeWithSlices) -> Iterator[str]:
    """What an operator would want to hear of. Small differences in memory and disk are left out."""
    if old is None:
        yield "it had no template before"
        return
    before, after = count_devices(old.node, old.slices), count_devices(new.node, new.slices)
    for name in sorted(before.keys() | after.keys()):
        if before[name] != after[name]:
            yield f"{after[name]} devices of {name}, not {before[name]}"
        elif _attributes(old, name) != _attributes(new, name):
            yield f"the devices of {name} have other attributes"
    had, has = old.node.allocatable, new.node.allocatable
    for name in sorted((had.keys() | has.keys()) - before.keys() - after.keys()):
        if not is_about_equal(name, had.get(name), has.get(name)):
            yield f"{has.get(name, 'no')} {name}, not {had.get(name, 'none')}"
    for what, was, now in (
        ("labels", _labels(old), _labels(new)),
        ("taints", set(old.count_taints()), set(new.count_taints())),
    ):
        if now - was:
            yield f"new {what}: {some(sorted(now - was), 5)}"
        if was - now:
            yield f"{what} that have gone: {some(sorted(was - now), 5)}"


def _labels(machine: NodeWithSlices) -> set[str]:
    return {f"{key}={value}" for key, value in machine.node.labels.items()}


def _attributes(machine: NodeWithSlices, driver: str) -> list[str]:
    devices = (device for own, device in machine.devices() if own == driver)
    return sorted(repr((sorted(d.attributes.items()), sorted(d.capacity.items()))) for d in devices)
