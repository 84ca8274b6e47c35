import click

from taintwise.cli.inputs import Inputs, with_inputs
from taintwise.cli.output import emit, with_output


@click.command("drain")
@click.argument("nodes", nargs=-1, required=True, metavar="NODE...")
@with_output
@with_inputs
def command(nodes: tuple[str, ...], output: str, inputs: Inputs) -> None:
    """Show whether these nodes could be removed together, and where their pods would go. Changes nothing."""
    from taintwise.cli.views.drain import render
    from taintwise_simulator.drain.removal import UnknownNodeError, drain

    emit(inputs.ask(lambda cluster: drain(cluster, nodes), UnknownNodeError), output, render)
