import click

from taintwise.cli.inputs import Inputs, with_inputs
from taintwise.cli.output import emit, with_output


@click.command("template")
@click.argument("group")
@with_output
@with_inputs
def command(group: str, output: str, inputs: Inputs) -> None:
    """Show a new node of GROUP, and why each taint is dropped, kept or added."""
    from taintwise.cli.views.template import render
    from taintwise_simulator.templates.report import NoTemplateError, describe_template

    emit(inputs.ask(lambda cluster: describe_template(cluster, group), NoTemplateError), output, render)
