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


_HEADERS = ("GROUP", "MIN", "TARGET", "MAX", "NODES", "UPCOMING", "HOURLY PRICE", "NEW DEVICES", "TEMPLATE")


def render(groups: GroupList) -> Iterator[Part]:
    yield (
        table(_HEADERS, map(_row, groups.node_groups))
        if groups.node_groups
        else text("There is no node group.")
    )
    yield from warnings(groups.warnings)


def _row(group: GroupSummary) -> tuple[object, ...]:
    states = {"typical": group.typical, "atypical": group.atypical, "starting": group.starting}
    tainted = group.tainted_template_devices
    source = f"learned from {group.learned_from}" if group.learned_from else "declared"
    return (
        *(group.id, group.min_size, group.target_size, group.max_size),
        ", ".join(f"{count} {state}" for state, count in states.items() if count) or "none",
        group.upcoming,
        "-" if group.hourly_price is None else f"{group.hourly_price:.2f}",
        text(f"{group.template_devices}, {tainted} tainted", "red") if tainted else group.template_devices,
        source if group.has_template else text("none", "bold red"),
    )
