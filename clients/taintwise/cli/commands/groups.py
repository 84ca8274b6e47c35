"""`taintwise groups`, and its table."""

from collections.abc import Iterator

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.names import with_selector
from taintwise.cli.output import Part, table, text, warnings
from taintwise_server.api.questions.catalog import ListNodeGroups
from taintwise_simulator.reports.groups import GroupList, GroupSummary


@click.command("groups")
@with_selector("the groups with a new or present node")
@with_asker
def command(selector: str, asker: Asker) -> None:
    """List the node groups, with their sizes and what a new node brings."""
    asker.show(ListNodeGroups(selector), render, lambda groups: (group.id for group in groups.node_groups))


_HEADERS = (
    "GROUP",
    "STATUS",
    "MIN",
    "TARGET",
    "MAX",
    "NODES",
    "UPCOMING",
    "HOURLY PRICE",
    "NEW DEVICES",
    "TEMPLATE",
)


def render(groups: GroupList) -> Iterator[Part]:
    listed = groups.node_groups
    has_priorities, has_plugins = any(g.priority for g in listed), any(g.plugin_devices for g in listed)
    headers = (*_HEADERS, *["PRIORITY"] * has_priorities, *["PLUGIN DEVICES"] * has_plugins)
    rows = ((*_row(g), *[g.priority] * has_priorities, *[_plugin_devices(g)] * has_plugins) for g in listed)
    yield table(headers, rows) if listed else text("There is no node group.")
    yield from warnings(f"group {g.id}: {g.status_message}" for g in listed if g.status_message)
    yield from warnings(groups.warnings)


def _row(group: GroupSummary) -> tuple[object, ...]:
    states = {"typical": group.typical, "atypical": group.atypical, "starting": group.starting}
    devices, tainted = group.template_devices + group.template_plugin_devices, group.tainted_template_devices
    source = f"learned from {group.learned_from}" if group.learned_from else "declared"
    status = text(group.status.lower().replace("_", " "), "bold red" if group.status_message else "")
    return (
        *(group.id, status, group.min_size, group.target_size, group.max_size),
        ", ".join(f"{count} {state}" for state, count in states.items() if count) or "none",
        group.upcoming,
        "-" if group.hourly_price is None else f"{group.hourly_price:.2f}",
        text(f"{devices}, {tainted} tainted", "red") if tainted else devices,
        source if group.has_template else text("none", "bold red"),
    )


def _plugin_devices(group: GroupSummary) -> object:
    unhealthy = group.unhealthy_plugin_devices
    return (
        text(f"{group.plugin_devices}, {unhealthy} unhealthy", "red") if unhealthy else group.plugin_devices
    )
