"""What a command prints: its answer as a table, JSON or YAML, and progress while it works."""

import json
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Self, TypeAlias, TypeVar

import click
import msgspec
import yaml
from rich.console import Console
from rich.text import Text

from taintwise.cli.layout import Table, wrap
from taintwise_server.common.errors import printable
from taintwise_simulator.scale_up.report import ScaleUp, Verdict

Answer = TypeVar("Answer")
Part: TypeAlias = Table | Text | str

FORMATS = ("table", "wide", "name", "json", "yaml")


def with_output(command: Callable[..., None], formats: Sequence[str] = FORMATS) -> Callable[..., None]:
    return click.option(
        "-o", "--output", type=click.Choice(formats), default=formats[0], help="How to print the answer."
    )(command)


def emit(
    answer: Answer,
    output: str,
    render: Callable[[Answer], Iterable[Part]],
    names: Callable[[Answer], Iterable[str]] = lambda _: (),
) -> None:
    """`names` gives the lines of `-o name`."""
    if output == "json":
        click.echo(json.dumps(plain(answer), indent=2))
    elif output == "yaml":
        click.echo(yaml.safe_dump(plain(answer), sort_keys=False), nl=False)
    elif output == "name":
        click.echo("".join(f"{printable(name)}\n" for name in names(answer)), nl=False)
        warn(getattr(answer, "warnings", ()))
    else:
        show(render(answer), wraps=output != "wide")


def warn(messages: Iterable[str]) -> None:
    """For output that a program reads, where nobody would see them."""
    for message in messages:
        click.echo(f"Warning: {printable(message)}", err=True)


def plain(answer: object) -> Any:
    """A manifest's keys are sorted, as kubectl's are: the Engine API keeps no order."""
    return msgspec.json.decode(msgspec.json.encode(answer, order="deterministic"))


# In a pipe, rows stay on one line each, for grep.
_PIPE_WIDTH = 10_000


def text(content: object, style: str = "") -> Text:
    """Text goes in as text, never as markup."""
    return content if isinstance(content, Text) else Text(printable(str(content)), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    return Table([text(header, "bold") for header in headers], [list(map(text, row)) for row in rows])


def warnings(messages: Iterable[str]) -> list[Text]:
    return [text(f"Warning: {message}", "bold yellow") for message in messages]


def show(parts: Iterable[Part], wraps: bool = True) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    width = console.width if console.is_terminal and wraps else _PIPE_WIDTH
    lines = [
        line
        for part in parts
        for line in (part.lines(width) if isinstance(part, Table) else wrap(text(part), width))
    ]
    console.print(Text("\n").join(lines), soft_wrap=True)


def scale_up_table(scale_ups: Iterable[ScaleUp]) -> Table:
    rows = (
        (up.node_group, up.nodes, up.pods, "-" if up.hourly_cost is None else f"{up.hourly_cost:.2f}")
        for up in scale_ups
    )
    return table(("GROUP", "ADD NODES", "FOR PODS", "HOURLY COST"), rows)


VERDICT_STYLES = {
    Verdict.FITS_NOW: "green",
    Verdict.NEEDS_NODES: "cyan",
    Verdict.CANNOT_FIT: "red",
    Verdict.UNKNOWN: "yellow",
    Verdict.IGNORED: "dim",
}


_PROGRESS_DELAY_SECONDS = 1.0


class Progress:
    """Shows on a terminal's standard error that a command is alive, once it has taken a while."""

    def __init__(self) -> None:
        self._message = "Starting"
        self._done = threading.Event()
        self._painter = threading.Thread(target=self._paint, daemon=True) if sys.stderr.isatty() else None

    def __enter__(self) -> Self:
        if self._painter:
            self._painter.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._done.set()
        if self._painter:
            self._painter.join()

    def tell(self, message: str) -> None:
        self._message = message

    def _paint(self) -> None:
        if self._done.wait(_PROGRESS_DELAY_SECONDS):
            return
        with Console(stderr=True).status(text(self._message), refresh_per_second=4) as status:
            while not self._done.wait(0.25):
                status.update(text(self._message))
