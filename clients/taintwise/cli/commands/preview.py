import click

from taintwise.cli.asking import Asker, with_asker
from taintwise.cli.failures import BadInput, reported
from taintwise.cli.inputs import FILE
from taintwise.cli.output import emit, warn, with_output
from taintwise.cli.text import printable


@click.command("preview", short_help="Show what a DeviceTaintRule would do.")
@click.argument("rule_files", nargs=-1, required=True, type=FILE, metavar="RULE.yaml...")
@with_output
@with_asker
def command(rule_files: tuple[str, ...], output: str, asker: Asker) -> None:
    """Show what DeviceTaintRules would taint, evict and make the autoscaler buy. Applies nothing."""
    from taintwise.cli.views.preview import render
    from taintwise_server.api.questions.catalog import PreviewRules

    if "-" in rule_files and "-" in asker.inputs.files:
        raise BadInput("standard input can hold the rules or the cluster, but not both; put one in a file")
    answer = asker.ask(PreviewRules(rule_manifests=_read_rules(rule_files)))
    emit(answer, output, render)
    if output != "table":
        warn(answer.warnings)


def _read_rules(files: tuple[str, ...]) -> tuple[str, ...]:
    from taintwise_server.manifests.objects import read_objects
    from taintwise_simulator.objects.rules import DeviceTaintRule

    with reported():
        rules = [body.decode() for obj, body in read_objects(files) if isinstance(obj, DeviceTaintRule)]
    if not rules:
        raise BadInput(printable(f"there is no DeviceTaintRule in {', '.join(files)}"))
    return tuple(rules)
