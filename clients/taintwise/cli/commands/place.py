import click

from taintwise.cli.failures import BadInput
from taintwise.cli.inputs import Inputs, with_inputs
from taintwise.cli.output import emit, with_output


@click.command("place")
@click.argument("gang", metavar="KIND/NAME")
@click.option("--flavor", metavar="NAME", help="The ResourceFlavor. By default, each that has a topology.")
@click.option("-n", "--namespace", metavar="NAME", help="Needed only if the name is ambiguous.")
@with_output
@with_inputs
def command(gang: str, flavor: str | None, namespace: str | None, output: str, inputs: Inputs) -> None:
    """Show where a Job, JobSet or Workload fits in a Kueue topology, or which nodes it lacks."""
    from taintwise.cli.views.place import render
    from taintwise_simulator.topology.errors import PlacementError
    from taintwise_simulator.topology.place import place

    kind, _, name = gang.partition("/")
    if not kind or not name or "/" in name:
        raise BadInput(f"{gang!r} is not KIND/NAME; write, for example, job/train, and a namespace with -n")
    emit(
        inputs.ask(lambda cluster: place(cluster, kind, name, namespace, flavor), PlacementError),
        output,
        render,
    )
