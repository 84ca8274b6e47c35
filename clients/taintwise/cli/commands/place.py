import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.failures import BadInput
from taintwise.cli.output import emit, with_output


@click.command("place", short_help="Place a gang in a Kueue topology.")
@click.argument("gang", metavar="KIND/NAME")
@click.option("--flavor", metavar="NAME", help="The ResourceFlavor. By default, each that has a topology.")
@click.option("-n", "--namespace", metavar="NAME", help="Needed only if the name is ambiguous.")
@with_output
@with_asker
def command(gang: str, flavor: str | None, namespace: str | None, output: str, asker: Asker) -> None:
    """Show where a Job, JobSet or Workload fits in a Kueue topology, or which nodes it lacks."""
    from taintwise.cli.views.place import render
    from taintwise_server.api.questions.catalog import PlaceGang

    kind, _, name = gang.partition("/")
    if not kind or not name or "/" in name:
        raise BadInput(f"{gang!r} is not KIND/NAME; write, for example, job/train, and a namespace with -n")
    emit(asker.ask(PlaceGang(kind, name, namespace or "", flavor or "")), output, render)
