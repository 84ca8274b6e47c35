"""One character for each device, in the map of `taintwise devices`."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from string import ascii_uppercase

from rich.text import Text

from taintwise_simulator.reports.device_health import PluginDevices
from taintwise_simulator.reports.devices import DeviceEntry, DeviceState, NodeDevices
from taintwise_simulator.reports.wording import some

PLAIN_MARKS = {
    DeviceState.FREE: ".",
    DeviceState.IN_USE: "#",
    DeviceState.SHARED: "+",
    DeviceState.UNAVAILABLE: "-",
}


UNHEALTHY = "!"
_STYLES = {".": "green", "#": "blue", "+": "cyan", "-": "dim"}


_LETTERS, _OTHERS = ascii_uppercase[:12], "Z"
_WIDEST = 40


class Marks:
    """Letters stand for taints, so that the map needs no colour."""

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


def plugin_marks(plugin: PluginDevices) -> str:
    """A plugin does not say which of its devices are which."""
    in_use = plugin.total - plugin.unhealthy - plugin.free
    return "#" * in_use + "." * plugin.free + UNHEALTHY * plugin.unhealthy
