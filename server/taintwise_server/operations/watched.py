"""A value that follows its files. Polling is the one way that works on every volume, ConfigMaps included."""

import asyncio
import logging
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from taintwise_server.errors import InputError
from taintwise_server.operations.journal import Journal

Value = TypeVar("Value")
_POLL_SECONDS = 0.5
_log = logging.getLogger(__name__)


class Watched(Generic[Value]):
    area: str

    def __init__(self, subject: str, paths: Sequence[Path]) -> None:
        """Loads the first value. Raises InputError."""
        self.subject = subject
        self.fault = ""  # why the files as they stand are not in use
        self.reloads = self.failures = 0
        self.listeners: list[Callable[[], None]] = []  # hear of each new value
        # A pipe can be read only once.
        self._paths = [path for path in paths if path.is_file()]
        self._judged = self._read()
        self.value = self._load()

    def _load(self) -> Value:
        """Raises InputError. It may run in a thread."""
        raise NotImplementedError

    def _adopt(self, value: Value) -> None:
        """Puts a later value to use, or raises InputError having changed nothing."""
        raise NotImplementedError

    async def follow(self, journal: Journal) -> None:
        previous = self._judged
        while self._paths:
            await asyncio.sleep(_POLL_SECONDS)
            contents = await asyncio.to_thread(self._read)
            # Files that still change are being written, and half of one may well be valid.
            if contents == previous != self._judged:
                await self._reload(contents, journal)
            previous = contents

    def _read(self) -> list[bytes | None]:
        return list(map(_content, self._paths))

    async def _reload(self, contents: list[bytes | None], journal: Journal) -> None:
        try:
            value = await asyncio.to_thread(self._load)
            if self._read() != contents:
                return
            self._adopt(value)
        except Exception as error:
            self._judged, self.fault = contents, str(error)
            self.failures += 1
            surprise = not isinstance(error, InputError)
            _log.error("keeping the old %s (%s): %s", self.area, self.subject, error, exc_info=surprise)
            return
        self._judged, self.fault, self.value = contents, "", value
        self.reloads += 1
        _log.info("reloaded the %s (%s)", self.area, self.subject)
        journal.note(self.area, self.subject, "reloaded")
        for listener in self.listeners:
            listener()


def _content(path: Path) -> bytes | None:
    try:
        return path.read_bytes()
    except OSError:
        return None
