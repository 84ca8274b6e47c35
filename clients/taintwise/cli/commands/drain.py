import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.output import emit, with_output


@click.command("drain", short_help="Show whether nodes could be removed.")
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...")
@with_output
@with_asker
def command(nodes: tuple[str, ...], output: str, asker: Asker) -> None:
    """Show whether these nodes could be removed together, and where their pods would go. Changes nothing."""
    from taintwise.cli.views.drain import render
    from taintwise_server.api.questions.catalog import CheckDrain

    emit(asker.ask(CheckDrain(nodes)), output, render)
