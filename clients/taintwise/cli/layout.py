"""Fits tables and text to a terminal. Lines break only at spaces, so that every name can be copied whole."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import zip_longest

from rich.cells import cell_len
from rich.text import Text

_GAP = 2
# Sentences in a narrower column are harder to read than on lines of their own.
_NARROWEST_PROSE = 24
_SHORT_CELL = 10


def wrap(line: Text, width: int, hanging: int = 0) -> list[Text]:
    """Later lines are indented like the first, plus `hanging`. A word wider than `width` sticks out."""
    if line.cell_len <= width:
        return [line]
    plain = line.plain
    indent = len(plain) - len(plain.lstrip())
    spans: list[tuple[int, int]] = []
    for word in re.finditer(r"\S+", plain):
        if (
            spans
            and indent + hanging * (len(spans) > 1) + cell_len(plain[spans[-1][0] : word.end()]) <= width
        ):
            spans[-1] = spans[-1][0], word.end()
        else:
            spans.append(word.span())
    return [
        Text(" " * (indent + hanging * bool(index))) + line[start:end]
        for index, (start, end) in enumerate(spans)
    ]


@dataclass(frozen=True)
class Table:
    headers: Sequence[Text]
    rows: Sequence[Sequence[Text]]

    def lines(self, width: int) -> Iterator[Text]:
        """The last columns, if they have no room, go on lines of their own below each row."""
        widths = self._widths(width)
        yield from _side_by_side(self.headers, widths)
        for row in self.rows:
            if any(cell.plain for cell in row[: len(widths)]):
                yield from _side_by_side(row, widths)
            for header, cell in list(zip(self.headers, row, strict=True))[len(widths) :]:
                if cell.plain not in ("", "-"):
                    yield from wrap(
                        Text.assemble("    ", (f"{header.plain}: ", "dim"), cell), width, hanging=2
                    )

    def _widths(self, width: int) -> list[int]:
        """Of the columns that fit side by side."""
        columns = list(zip(self.headers, *self.rows, strict=True))
        full = [max(cell.cell_len for cell in column) for column in columns]
        if _total(full) <= width:
            return full
        widths = list(map(_least_width, columns))
        while len(widths) > 1 and _total(widths) > width:
            widths.pop()
        # What is left completes the columns that lack the least, and then goes to the long texts.
        for index in sorted(range(len(widths)), key=lambda index: full[index] - widths[index]):
            widths[index] = min(full[index], widths[index] + max(width - _total(widths), 0))
        return widths


def _total(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _least_width(column: Sequence[Text]) -> int:
    longest_word = max((cell_len(word) for cell in column for word in cell.plain.split()), default=0)
    longest_cell = max((cell.cell_len for cell in column[1:]), default=0)
    return max(longest_word, min(longest_cell, _NARROWEST_PROSE if longest_cell > 40 else _SHORT_CELL))


def _side_by_side(cells: Sequence[Text], widths: Sequence[int]) -> Iterator[Text]:
    wrapped = (wrap(cell, width) for cell, width in zip(cells, widths, strict=False))
    for parts in zip_longest(*wrapped, fillvalue=Text()):
        line = Text()
        for part, width in zip(parts, widths, strict=True):
            line.append(part).append(" " * (width - part.cell_len + _GAP))
        line.rstrip()
        yield line
