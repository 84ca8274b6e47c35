"""`taintwise preview`, and its table."""

from collections import defaultdict
from collections.abc import Iterator

import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.inputs import FILE, BadInput, reported
from taintwise.cli.names import as_pods
from taintwise.cli.output import Part, emit, scale_up_table, table, text, warn
from taintwise_server.api.questions.catalog import PreviewRules
from taintwise_server.common.errors import printable
from taintwise_server.manifests.objects import read_objects
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.reports.preview.report import Eviction, NewNode, Preview
from taintwise_simulator.reports.wording import some
from taintwise_simulator.scale_up.report import Verdict


@click.command("preview")
@click.argument("rule_files", nargs=-1, required=True, type=FILE, metavar="RULE.yaml...")
@with_asker
def command(rule_files: tuple[str, ...], asker: Asker) -> None:
    """Show what DeviceTaintRules would taint, evict and make the autoscaler buy. Applies nothing."""
    if "-" in rule_files and "-" in asker.inputs.files:
        raise BadInput("standard input can hold the rules or the cluster, but not both; put one in a file")
    answer = asker.ask(PreviewRules(rule_manifests=_read_rules(rule_files)))
    emit(answer, asker.output, render, lambda preview: as_pods(each.pod for each in preview.evictions))
    if asker.output in ("json", "yaml"):
        warn(answer.warnings)


def _read_rules(files: tuple[str, ...]) -> tuple[str, ...]:
    with reported():
        rules = [body.decode() for obj, body in read_objects(files) if isinstance(obj, DeviceTaintRule)]
    if not rules:
        raise BadInput(printable(f"there is no DeviceTaintRule in {', '.join(files)}"))
    return tuple(rules)


def render(preview: Preview) -> Iterator[Part]:
    alarm = "bold white on red" if any(rule.unrestricted for rule in preview.rules) else "bold yellow"
    alike = defaultdict(list)
    for rule in preview.rules:
        alike[f"{rule.taint}{' (replaces a rule)' * rule.replaces}"].append(rule.rule)
    for taint, names in alike.items():
        yield text(f"DeviceTaintRule {some(names, 1)}: {taint}", "bold")
    for section in (_devices, _evictions, _purchases, _new_nodes):
        yield ""
        yield from section(preview)
    if preview.warnings:
        yield ""
        yield from (text(f"Warning: {message}", alarm) for message in preview.warnings)


def _devices(preview: Preview) -> Iterator[Part]:
    pools = defaultdict(list)
    for each in preview.devices:
        pools[each.rule, each.driver, each.pool, each.node or "-"].append(each.device)
    yield text(f"Devices tainted: {len({(d.driver, d.pool, d.device) for d in preview.devices})}", "bold")
    if pools:
        rows = ((*pool, ", ".join(names)) for pool, names in pools.items())
        yield table(("RULE", "DRIVER", "POOL", "NODE", "DEVICES"), rows)


def _evictions(preview: Preview) -> Iterator[Part]:
    yield text(f"Pods evicted: {len(preview.evictions)}", "bold")
    if preview.evictions:
        rows = (row for eviction in preview.evictions for row in _eviction_rows(eviction))
        yield table(("POD", "NODE", "WHEN", "THEN", "NOTES"), rows)
    if preview.stranded:
        yield text(f"Pending pods that lose their place: {', '.join(preview.stranded)}")


def _eviction_rows(eviction: Eviction) -> Iterator[tuple[object, ...]]:
    when = f"after {eviction.after_seconds}s" if eviction.after_seconds else "at once"
    then = {
        Verdict.FITS_NOW: f"fits node {eviction.destination}",
        Verdict.NEEDS_NODES: f"needs a new node of {eviction.node_group}",
        Verdict.UNKNOWN: "unknown",
    }.get(eviction.verdict, "fits nowhere")
    notes = list(_notes(eviction)) or [""]
    yield eviction.pod, eviction.node, when, then, notes[0]
    yield from (("", "", "", "", note) for note in notes[1:])


def _notes(eviction: Eviction) -> Iterator[str]:
    if not eviction.recreated:
        yield "no controller recreates it, so nothing is bought for it"
    elif eviction.may_return:
        yield "its claim tolerates the taint: the new pod may get a tainted device and be evicted again"
    if eviction.already_due:
        yield "a taint that is there already evicts it too"
    if eviction.verdict not in (Verdict.FITS_NOW, Verdict.NEEDS_NODES):
        yield from (reason.message for reason in eviction.reasons)


def _purchases(preview: Preview) -> Iterator[Part]:
    now, before = (
        sum(up.nodes for up in ups) for ups in (preview.scale_ups, preview.scale_ups_without_rules)
    )
    yield text(f"Nodes bought: {now} (without the rule: {before})", "bold")
    if preview.scale_ups:
        yield scale_up_table(preview.scale_ups)


def _new_nodes(preview: Preview) -> Iterator[Part]:
    tainted = [node for node in preview.new_nodes if node.tainted]
    if tainted:
        yield text("New nodes would be tainted too:", "bold")
        yield table(("RULE", "GROUP", "DEVICES TAINTED"), map(_new_node_row, tainted))
    elif preview.new_nodes:
        yield text("New nodes would not be tainted.", "bold")
    else:
        yield text("No node group is known to have devices, so there is no new node to judge.")


def _new_node_row(node: NewNode) -> tuple[object, ...]:
    return node.rule, node.node_group, f"{node.tainted} of {node.devices}"
