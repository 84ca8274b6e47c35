"""`taintwise devices`. The map has a row for each node, each set of alike nodes, or each group, as fits."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from functools import partial
from typing import NamedTuple

import click

from taintwise.cli.asking import Asker, group_ids, with_asker
from taintwise.cli.device_marks import PLAIN_MARKS, UNHEALTHY, Marks, paint, plugin_marks, sources
from taintwise.cli.names import as_nodes, node_names, with_namespace, with_selector
from taintwise.cli.output import Part, table, text, warnings
from taintwise_server.api.questions.catalog import ListDevices
from taintwise_server.common.clock import system_clock
from taintwise_simulator.reports.devices import DeviceEntry, DeviceMap, DeviceState, NodeDevices
from taintwise_simulator.reports.wording import some


@click.command("devices")
@click.argument("nodes", nargs=-1, metavar="[NODE...]")
@click.option("--group", default="", metavar="ID", shell_complete=group_ids, help="Only this group's nodes.")
@click.option("--driver", default="", metavar="NAME", help="Only this driver's devices.")
@click.option("--all", "in_full", is_flag=True, help="Give each node a row, however many there are.")
@click.option(
    "--tainted", is_flag=True, help="List each tainted device, with its age, source, pod and owner."
)
@with_selector("the devices of nodes")
@with_namespace("Only the devices that this namespace's claims hold.")
@with_asker
def command(
    nodes: tuple[str, ...],
    group: str,
    driver: str,
    in_full: bool,
    tainted: bool,
    selector: str,
    namespace: str,
    asker: Asker,
) -> None:
    """Map which devices are free, in use or tainted, and by what. Name nodes to list each device."""
    asker.show(
        ListDevices(node_names(nodes), group, driver, selector, namespace, tainted),
        render_tainted
        if tainted
        else render_each
        if nodes or asker.is_wide
        else partial(render, in_full=in_full),
        lambda device_map: as_nodes(node.node for node in device_map.nodes),
    )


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
        has_unhealthy = any(UNHEALTHY in row.marks for row in rows)
        yield text(_KEY + f"   {UNHEALTHY} unhealthy" * has_unhealthy, "dim")
        if remark:
            yield text(f"{remark} Narrow it with --group or --driver, or see each node with --all.", "dim")
    if legend := list(marks.legend()):
        yield ""
        yield table(("", "TAINT", "FROM", "DEVICES", "ON"), legend)
    yield from warnings(device_map.warnings)


def render_each(device_map: DeviceMap) -> Iterator[Part]:
    yield text(_headline(device_map), "bold")
    rows = [_device_row(node, device) for node in device_map.nodes for device in node.devices]
    rows += [
        (
            node.node,
            p.resource,
            f"{p.total}",
            f"{p.free} free, {p.in_use} in use, {p.unhealthy} unhealthy",
            "-",
            "-",
        )
        for node in device_map.nodes
        for p in node.plugin_devices
    ]
    if rows:
        yield ""
        yield table(("NODE", "DRIVER", "DEVICE", "STATE", "CLAIMS", "TAINTS"), rows)
    yield from warnings(device_map.warnings)


def render_tainted(device_map: DeviceMap) -> Iterator[Part]:
    rows = [row for node in device_map.nodes for row in _tainted_rows(node)]
    headers = ("NODE", "DEVICE", "TAINT", "AGE", "SOURCE", "POD", "OWNER")
    yield table(headers, rows) if rows else text("No device is tainted or unhealthy.")
    yield from warnings(device_map.warnings)


def _tainted_rows(node: NodeDevices) -> Iterator[tuple[object, ...]]:
    for device in node.devices:
        pods = some([user.pod for user in device.pods]) or "-"
        owners = some(list(dict.fromkeys(user.owner for user in device.pods if user.owner))) or "-"
        for applied in (each for each in device.taints if each.taint.blocks):
            source = f"rule {applied.rule}" if applied.rule else device.driver
            yield node.node or "-", device.name, applied.taint, _age(applied.time_added), source, pods, owners
    for plugin in node.plugin_devices:
        yield node.node, f"{plugin.unhealthy} of {plugin.total}", "unhealthy", "-", plugin.resource, "-", "-"


def _age(since: datetime | None) -> str:
    """In the largest unit of which it has two, much as kubectl's."""
    if since is None:
        return "-"
    seconds = max(int((system_clock() - since).total_seconds()), 0)
    units = (("d", 86400), ("h", 3600), ("m", 60))
    return next((f"{seconds // size}{unit}" for unit, size in units if seconds >= 2 * size), f"{seconds}s")


def _device_row(node: NodeDevices, device: DeviceEntry) -> tuple[object, ...]:
    taints = "; ".join(f"{applied.taint} from {sources({applied.rule})}" for applied in device.taints)
    state = text(_spell(device.state), "" if device.state in PLAIN_MARKS else "bold red")
    return node.node, device.driver, device.name, state, some(device.claims) or "-", taints or "-"


def _headline(device_map: DeviceMap) -> str:
    states = Counter(device.state for node in device_map.nodes for device in node.devices)
    plugins = Counter("".join(plugin_marks(p) for node in device_map.nodes for p in node.plugin_devices))
    states += Counter({state: plugins[mark] for state, mark in PLAIN_MARKS.items()})
    total = states.total() + plugins[UNHEALTHY]
    if not total:
        return "There are no devices."
    nodes = sum(bool(node.node) for node in device_map.nodes)
    counts = {_spell(state): states[state] for state in DeviceState} | {"unhealthy": plugins[UNHEALTHY]}
    tally = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
    return f"{_count(total, 'device')} on {_count(nodes, 'node')}: {tally}"


def _rows_of(node: NodeDevices, marks: Marks) -> Iterator[_Row]:
    by_driver = defaultdict(list)
    for device in node.devices:
        by_driver[device.driver].append(marks.of(device))
    by_driver |= {plugin.resource: [plugin_marks(plugin)] for plugin in node.plugin_devices}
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
    return -sum(mark.isalpha() or mark == UNHEALTHY for row in rows for mark in row.marks), -len(rows)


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
    tainted = sum(count for mark, count in counts.items() if mark.isalpha()) + counts[UNHEALTHY]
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
