"""The map shrinks as the cluster grows: a row for each node, each set of alike nodes, or each group."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from typing import NamedTuple

from rich.console import RenderableType

from taintwise.cli.tables import table, text, warnings
from taintwise.cli.views.device_marks import PLAIN_MARKS, Marks, paint, sources
from taintwise_simulator.reports.devices import DeviceEntry, DeviceMap, DeviceState, NodeDevices
from taintwise_simulator.reports.wording import some

_MOST_ROWS, _MOST_GROUPS = 40, 20
_KEY = ". free   # in use   + shared   - unavailable   A-Z tainted   a-z tainted and in use"


class _Row(NamedTuple):
    group: str
    nodes: list[str]
    driver: str
    marks: str


def render(device_map: DeviceMap, in_full: bool = False) -> Iterator[RenderableType]:
    marks = Marks(device_map.nodes)
    rows = sorted(row for node in device_map.nodes for row in _rows_of(node, marks))
    yield text(_headline(device_map), "bold")
    if rows:
        rows, remark = (rows, "") if in_full else _shrink(rows)
        yield ""
        yield table(("GROUP", "NODES", "DRIVER", "DEVICES", "FREE", "IN USE", "TAINTED"), map(_cells, rows))
        yield ""
        yield text(_KEY, "dim")
        if remark:
            yield text(f"{remark} Narrow it with --group or --driver, or see each node with --all.", "dim")
    if legend := list(marks.legend()):
        yield ""
        yield table(("", "TAINT", "FROM", "DEVICES", "ON"), legend)
    yield from warnings(device_map.warnings)


def render_each(device_map: DeviceMap) -> Iterator[RenderableType]:
    yield text(_headline(device_map), "bold")
    if rows := [_device_row(node, device) for node in device_map.nodes for device in node.devices]:
        yield ""
        yield table(("NODE", "DRIVER", "DEVICE", "STATE", "CLAIMS", "TAINTS"), rows)
    yield from warnings(device_map.warnings)


def _device_row(node: NodeDevices, device: DeviceEntry) -> tuple[object, ...]:
    taints = "; ".join(f"{applied.taint} from {sources({applied.rule})}" for applied in device.taints)
    state = text(_spell(device.state), "" if device.state in PLAIN_MARKS else "bold red")
    return node.node, device.driver, device.name, state, some(device.claims) or "-", taints or "-"


def _headline(device_map: DeviceMap) -> str:
    states = Counter(device.state for node in device_map.nodes for device in node.devices)
    if not states:
        return "There are no devices."
    nodes = sum(bool(node.node) for node in device_map.nodes)
    tally = ", ".join(f"{states[state]:,} {_spell(state)}" for state in DeviceState if states[state])
    return f"{_count(states.total(), 'device')} on {_count(nodes, 'node')}: {tally}"


def _rows_of(node: NodeDevices, marks: Marks) -> Iterator[_Row]:
    by_driver = defaultdict(list)
    for device in node.devices:
        by_driver[device.driver].append(marks.of(device))
    for driver, own in by_driver.items():
        yield _Row(node.node_group, [node.node or "no single node"], driver, "".join(own))


def _shrink(rows: list[_Row]) -> tuple[list[_Row], str]:
    if len(rows) <= _MOST_ROWS:
        return rows, ""
    alike = _gather(rows, lambda row: (row.group, row.driver, _sorted(row.marks)))
    if len(alike) <= _MOST_ROWS:
        merged = [same[0]._replace(nodes=_names(same), marks=_sorted(same[0].marks)) for same in alike]
        return merged, "Alike nodes share a row, which shows one of them."
    groups = sorted(_gather(rows, lambda row: (row.group, row.driver)), key=_urgency)
    summed = sorted(_summed(same[0].group, same) for same in groups[:_MOST_GROUPS])
    rest = [row for same in groups[_MOST_GROUPS:] for row in same]
    for same in _gather(rest, lambda row: row.driver):
        summed.append(_summed(f"{len({row.group for row in same})} more", same))
    return summed, "Each row sums up a group, and its bar shows shares."


def _urgency(rows: list[_Row]) -> tuple[int, int]:
    """The groups with the most tainted devices keep a row of their own."""
    return -sum(mark.isalpha() for row in rows for mark in row.marks), -len(rows)


def _summed(label: str, rows: list[_Row]) -> _Row:
    return _Row(label, [_count(len(rows), "node")], rows[0].driver, "".join(row.marks for row in rows))


def _gather(rows: list[_Row], key: Callable[[_Row], Hashable]) -> list[list[_Row]]:
    gathered = defaultdict(list)
    for row in rows:
        gathered[key(row)].append(row)
    return list(gathered.values())


def _cells(row: _Row) -> tuple[object, ...]:
    counts = Counter(row.marks)
    in_use = counts["#"] + counts["+"] + sum(count for mark, count in counts.items() if mark.islower())
    tainted = sum(count for mark, count in counts.items() if mark.isalpha())
    numbers = (f"{number:,}" for number in (counts["."], in_use, tainted))
    return row.group or "-", some(row.nodes, 1), row.driver, paint(row.marks), *numbers


def _names(rows: list[_Row]) -> list[str]:
    return [name for row in rows for name in row.nodes]


def _sorted(marks: str) -> str:
    return "".join(sorted(marks))


def _spell(state: DeviceState) -> str:
    return "tainted and in use" if state is DeviceState.TAINTED_IN_USE else state.lower().replace("_", " ")


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
