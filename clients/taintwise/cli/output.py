"""Prints an answer as a table, as JSON or as YAML."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, TypeVar

import click

from taintwise.cli.text import printable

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
    if output == "json":
        import json

        click.echo(json.dumps(_plain(answer), indent=2))
    elif output == "yaml":
        import yaml

        click.echo(yaml.safe_dump(_plain(answer), sort_keys=False), nl=False)
    else:
        from taintwise.cli.tables import show

        show(render(answer))


def warn(messages: Iterable[str]) -> None:
    """For output that a program reads, where nobody would see them."""
    for message in messages:
        click.echo(f"Warning: {printable(message)}", err=True)


def _plain(answer: object) -> object:
    """A manifest's keys are sorted, as kubectl's are: the Engine API keeps no order."""
    import msgspec

    return msgspec.json.decode(msgspec.json.encode(answer, order="deterministic"))
