"""`taintwise place`, and its table."""

from collections.abc import Iterator

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.inputs import BadInput
from taintwise.cli.names import with_namespace
from taintwise.cli.output import Part, scale_up_table, table, text, warnings
from taintwise_server.api.questions.catalog import PlaceGang
from taintwise_simulator.topology.report import Placement, PodSetPlacement


@click.command("place")
@click.argument("gang", metavar="KIND/NAME")
@click.option("--flavor", metavar="NAME", help="The ResourceFlavor. By default, each that has a topology.")
@with_namespace("Needed only if the name is ambiguous.")
@with_asker
def command(gang: str, flavor: str | None, namespace: str, asker: Asker) -> None:
    """Show where a workload, such as a Job, fits in a Kueue topology, or which nodes it lacks."""
    kind, _, name = gang.partition("/")
    if not kind or not name or "/" in name:
        raise BadInput(f"{gang!r} is not KIND/NAME; write, for example, job/train, and a namespace with -n")
    asker.show(PlaceGang(kind, name, namespace, flavor or ""), render, lambda placed: [gang] * placed.fits)


def render(placement: Placement) -> Iterator[Part]:
    verdict, style = ("fits", "bold green") if placement.fits else ("does not fit", "bold red")
    yield text(f"{placement.kind} {placement.gang} {verdict} in flavor {placement.flavor}", style)
    if placement.fits:
        rows = (row for pod_set in placement.pod_sets for row in _rows(pod_set))
        yield table(("PODSET", "ASKS FOR", "WITHIN", "DOMAIN", "PODS"), rows)
    else:
        yield from _refusal(placement)
    yield from warnings(placement.warnings)


def _rows(pod_set: PodSetPlacement) -> Iterator[tuple[object, ...]]:
    head = (pod_set.name, f"{pod_set.mode.lower()} {pod_set.level}", "/".join(pod_set.within) or "-")
    for index, domain in enumerate(pod_set.domains):
        yield *(("", "", "") if index else head), "/".join(domain.values), domain.count


def _refusal(placement: Placement) -> Iterator[Part]:
    if placement.shortfall:
        yield text(f"  {placement.shortfall.message}")
    yield from (text(f"  {reason.message}") for reason in placement.reasons)
    yield ""
    if placement.awaited_nodes:
        yield text(f"Nodes that it needs, and that are ordered already: {placement.awaited_nodes}")
    for pod_set in placement.pod_sets:
        if pod_set.within:
            yield text(f"With new nodes, PodSet {pod_set.name} fits within {'/'.join(pod_set.within)}.")
    if placement.scale_ups:
        yield scale_up_table(placement.scale_ups)
    elif not placement.awaited_nodes:
        yield text("No scale-up is known to help.")
