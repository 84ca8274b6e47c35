"""Shows that a long command is alive: on a terminal's standard error, and only once it has taken a while."""

import sys
import threading
from typing import TYPE_CHECKING, Self

from taintwise.cli.text import printable

if TYPE_CHECKING:
    from rich.text import Text

_PATIENCE_SECONDS = 1.0


class Progress:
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
        if self._done.wait(_PATIENCE_SECONDS):
            return
        from rich.console import Console

        with Console(stderr=True).status(self._text(), refresh_per_second=4) as status:
            while not self._done.wait(0.25):
                status.update(self._text())

    def _text(self) -> "Text":
        from rich.text import Text

        return Text(printable(self._message))
