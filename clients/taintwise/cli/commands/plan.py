import click

from taintwise.cli.inputs import Inputs, with_inputs
from taintwise.cli.output import emit, with_output


@click.command("plan")
@with_output
@with_inputs
def command(output: str, inputs: Inputs) -> None:
    """Show where each pending pod can go, which nodes to add, and why the rest cannot run."""
    from taintwise.cli.views.plan import render
    from taintwise_simulator.objects.field_errors import FieldError
    from taintwise_simulator.planning.plan import plan

    emit(inputs.ask(plan, FieldError), output, render)
