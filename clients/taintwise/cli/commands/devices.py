from functools import partial

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.completing import group_ids
from taintwise.cli.output import emit, with_output


@click.command("devices", short_help="Map free, used and tainted devices.")
@click.argument("nodes", nargs=-1, metavar="[NODE...]")
@click.option("--group", default="", metavar="ID", shell_complete=group_ids, help="Only this group's nodes.")
@click.option("--driver", default="", metavar="NAME", help="Only this driver's devices.")
@click.option("--all", "in_full", is_flag=True, help="Give each node a row, however many there are.")
@with_output
@with_asker
def command(
    nodes: tuple[str, ...], group: str, driver: str, in_full: bool, output: str, asker: Asker
) -> None:
    """Map which devices are free, in use or tainted, and by what. Name nodes to list each device."""
    from taintwise.cli.views.devices import render, render_each
    from taintwise_server.api.questions.catalog import ListDevices

    emit(
        asker.ask(ListDevices(nodes, group, driver)),
        output,
        render_each if nodes else partial(render, in_full=in_full),
    )
