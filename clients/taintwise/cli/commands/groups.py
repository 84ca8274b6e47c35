import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.output import emit, with_output


@click.command("groups", short_help="List the node groups.")
@with_output
@with_asker
def command(output: str, asker: Asker) -> None:
    """List the node groups, with their sizes and what a new node brings."""
    from taintwise.cli.views.groups import render
    from taintwise_server.api.questions.catalog import ListNodeGroups

    emit(asker.ask(ListNodeGroups()), output, render)
