"""The building blocks of what people read. Text goes in as text, never as markup."""

from collections.abc import Iterable, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from taintwise.cli.text import printable

# In a pipe, rows stay on one line each, for grep.
_PIPE_WIDTH = 10_000


def text(content: object, style: str = "") -> Text:
    return content if isinstance(content, Text) else Text(printable(str(content)), style)


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> Table:
    grid = Table(box=None, pad_edge=False, header_style="bold")
    for header in headers:
        grid.add_column(text(header), overflow="fold")
    for row in rows:
        grid.add_row(*map(text, row))
    return grid


def warnings(messages: Iterable[str]) -> list[Text]:
    return [text(f"Warning: {message}", "bold yellow") for message in messages]


def show(parts: Iterable[RenderableType]) -> None:
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    with console.capture() as captured:
        for part in parts:
            console.print(part)
    console.file.write("".join(f"{line.rstrip()}\n" for line in captured.get().splitlines()))
