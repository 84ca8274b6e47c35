from collections.abc import Iterable

from rich.table import Table

from taintwise.cli.tables import table
from taintwise_simulator.scale_up.report import ScaleUp


def scale_up_table(scale_ups: Iterable[ScaleUp]) -> Table:
    rows = (
        (up.node_group, up.nodes, up.pods, "-" if up.hourly_cost is None else f"{up.hourly_cost:.2f}")
        for up in scale_ups
    )
    return table(("GROUP", "ADD NODES", "FOR PODS", "HOURLY COST"), rows)
