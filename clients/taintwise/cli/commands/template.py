import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.completing import group_ids
from taintwise.cli.output import emit, with_output


@click.command("template", short_help="Show a group's new node, and its taints.")
@click.argument("group", shell_complete=group_ids)
@with_output
@with_asker
def command(group: str, output: str, asker: Asker) -> None:
    """Show a new node of GROUP, and why each taint is dropped, kept or added."""
    from taintwise.cli.views.template import render
    from taintwise_server.api.questions.catalog import GetTemplate

    emit(asker.ask(GetTemplate(group)), output, render)
