"""`taintwise devices`. The map has a row for each node, each set of alike nodes, or each group, as fits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from string import ascii_uppercase
from typing import NamedTuple

import click
from rich.text import Text

from taintwise.cli.asking import Asker, group_ids, with_asker
from taintwise.cli.names import as_nodes, node_names, with_namespace, with_selector
from taintwise.cli.output import Part, table, text, warnings
from taintwise_server.api.questions.catalog import ListDevices
from taintwise_simulator.reports.devices import DeviceEntry, DeviceMap, DeviceState, NodeDevices
from taintwise_simulator.reports.wording import some


@click.command("devices")
@click.argument("nodes", nargs=-1, metavar="[NODE...]")
@click.option("--group", default="", metavar="ID", shell_complete=group_ids, help="Only this group's nodes.")
@click.option("--driver", default="", metavar="NAME", help="Only this driver's devices.")
@click.option("--all", "in_full", is_flag=True, help="Give each node a row, however many there are.")
@with_selector("the devices of nodes")
@with_namespace("Only the devices that this namespace's claims hold.")
@with_asker
def command(
    nodes: tuple[str, ...],
    group: str,
    driver: str,
    in_full: bool,
    selector: str,
    namespace: str,
    asker: Asker,
) -> None:
    """Map which devices are free, in use or tainted, and by what. Name nodes to list each device."""
    asker.show(
        ListDevices(node_names(nodes), group, driver, selector, namespace),
        render_each if nodes or asker.is_wide else partial(render, in_full=in_full),
        lambda device_map: as_nodes(node.node for node in device_map.nodes),
    )


PLAIN_MARKS = {
    DeviceState.FREE: ".",
    DeviceState.IN_USE: "#",
    DeviceState.SHARED: "+",
    DeviceState.UNAVAILABLE: "-",
}
_STYLES = {".": "green", "#": "blue", "+": "cyan", "-": "dim"}
_LETTERS, _OTHERS = ascii_uppercase[:12], "Z"
_WIDEST = 40


class Marks:
    """One character for each device. Letters stand for taints, so that the map needs no colour."""

    def __init__(self, nodes: Sequence[NodeDevices]) -> None:
        self._devices: Counter[str] = Counter()
        self._nodes: dict[str, dict[str, None]] = defaultdict(dict)
        self._rules: dict[str, set[str]] = defaultdict(set)
        for node in nodes:
            for device in node.devices:
                self._note(node.node, device)
        self._letters = dict(zip((taint for taint, _ in self._devices.most_common()), _LETTERS, strict=False))

    def of(self, device: DeviceEntry) -> str:
        if device.state in PLAIN_MARKS:
            return PLAIN_MARKS[device.state]
        # The rarest, or one rule on a whole driver would hide every broken device.
        letter = max(self._letters.get(str(a.taint), _OTHERS) for a in device.taints if a.taint.blocks)
        return letter.lower() if device.state is DeviceState.TAINTED_IN_USE else letter

    def legend(self) -> Iterator[tuple[object, ...]]:
        """Mark, taint, source, devices and nodes."""
        for taint, letter in self._letters.items():
            where = some([name or "no single node" for name in self._nodes[taint]], 1)
            yield paint(letter), taint, sources(self._rules[taint]), f"{self._devices[taint]:,}", where
        if others := self._devices.keys() - self._letters.keys():
            yield (
                paint(_OTHERS),
                f"{len(others)} more taints",
                "",
                f"{sum(map(self._devices.__getitem__, others)):,}",
                "",
            )

    def _note(self, node: str, device: DeviceEntry) -> None:
        blocking = [(str(applied.taint), applied.rule) for applied in device.taints if applied.taint.blocks]
        self._devices.update(dict(blocking).keys())
        for taint, rule in blocking:
            self._nodes[taint][node] = None
            self._rules[taint].add(rule)


def sources(rules: set[str]) -> str:
    named = sorted(rules - {""})
    parts = ["the driver"] * ("" in rules) + [f"rule{'s' * (len(named) > 1)} {some(named, 2)}"] * bool(named)
    return ", ".join(parts)


def paint(marks: str) -> Text:
    """Too many become a bar, in which each kind of mark keeps its share, and at least one place."""
    if len(marks) > _WIDEST:
        counts = sorted(Counter(marks).items())
        marks = "".join(mark * max(1, round(count * _WIDEST / len(marks))) for mark, count in counts)
    return Text.assemble(*((mark, _STYLES.get(mark, "bold red")) for mark in marks))


_MOST_ROWS, _MOST_GROUPS = 40, 20
_KEY = ". free   # in use   + shared   - unavailable   A-Z tainted   a-z tainted and in use"


class _Row(NamedTuple):
    group: str
    nodes: list[str]
    driver: str
    marks: str


def render(device_map: DeviceMap, in_full: bool = False) -> Iterator[Part]:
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


def render_each(device_map: DeviceMap) -> Iterator[Part]:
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
