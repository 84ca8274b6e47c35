"""Prints an answer as a table, as JSON or as YAML."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

import click

if TYPE_CHECKING:
    from rich.console import RenderableType

Answer = TypeVar("Answer")

with_output = click.option(
    "-o",
    "--output",
    type=click.Choice(["table", "json", "yaml"]),
    default="table",
    help="How to print the answer.",
)


def emit(answer: Answer, output: str, render: Callable[[Answer], Iterable["RenderableType"]]) -> None:
    from taintwise_simulator.objects.codec import to_plain

    if output == "json":
        import json

        click.echo(json.dumps(to_plain(answer), indent=2))
    elif output == "yaml":
        import yaml

        click.echo(yaml.safe_dump(to_plain(answer), sort_keys=False), nl=False)
    else:
        from taintwise.cli.tables import show

        show(render(answer))
