from typing import TYPE_CHECKING

import click

from taintwise.cli.failures import BadInput, reported
from taintwise.cli.inputs import Inputs, with_inputs
from taintwise.cli.output import emit, with_output
from taintwise.cli.text import printable

if TYPE_CHECKING:
    from taintwise_simulator.objects.rules import DeviceTaintRule


@click.command("preview")
@click.argument("rule_files", nargs=-1, required=True, metavar="RULE.yaml...")
@with_output
@with_inputs
def command(rule_files: tuple[str, ...], output: str, inputs: Inputs) -> None:
    """Show what DeviceTaintRules would taint, evict and make the autoscaler buy. Applies nothing."""
    from taintwise.cli.views.preview import render
    from taintwise_simulator.objects.field_errors import FieldError
    from taintwise_simulator.preview.preview import PreviewError, preview

    if "-" in rule_files and "-" in inputs.files:
        raise BadInput("standard input can hold the rules or the cluster, but not both; put one in a file")
    rules = _read_rules(rule_files)
    answer = inputs.ask(lambda cluster: preview(cluster, rules), PreviewError, FieldError)
    emit(answer, output, render)
    if output != "table":
        # Whoever pipes the answer into a program must see these too.
        for warning in answer.warnings:
            click.echo(f"Warning: {printable(warning)}", err=True)


def _read_rules(files: tuple[str, ...]) -> list["DeviceTaintRule"]:
    from taintwise_server.files.objects import read_objects
    from taintwise_simulator.objects.rules import DeviceTaintRule

    with reported():
        rules = [obj for obj, _ in read_objects(files) if isinstance(obj, DeviceTaintRule)]
    if not rules:
        raise BadInput(printable(f"there is no DeviceTaintRule in {', '.join(files)}"))
    return rules
