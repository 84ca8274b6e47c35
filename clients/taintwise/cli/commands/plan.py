import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.output import emit, with_output


@click.command("plan", short_help="Show where pending pods go, and what to buy.")
@with_output
@with_asker
def command(output: str, asker: Asker) -> None:
    """Show where each pending pod can go, which nodes to add, and why the rest cannot run."""
    from taintwise.cli.views.plan import render
    from taintwise_server.api.questions.catalog import Plan

    emit(asker.ask(Plan()), output, render)
