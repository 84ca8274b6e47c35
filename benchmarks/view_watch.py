"""Watches the view as the autoscaler does, and notes when each event arrives."""

import contextlib
import os
import queue
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from http.client import HTTPException
from typing import Self, TypeAlias

from tests.support.view import ViewServer

Arrivals: TypeAlias = queue.SimpleQueue[tuple[float, bytes]]
_READ_BYTES = 1 << 20


class ViewWatch:
    def __init__(self, server: ViewServer, path: str) -> None:
        # It is quiet for as long as the other rows take.
        self._response = server.open(f"{path}?watch=true&sendInitialEvents=false", timeout=None)
        self._arrivals: Arrivals | None = None
        self._reader = threading.Thread(target=self._read)

    def __enter__(self) -> Self:
        self._reader.start()
        return self

    def __exit__(self, *_: object) -> None:
        with (
            contextlib.suppress(OSError, AttributeError),  # the server has hung up already
            socket.socket(fileno=os.dup(self._response.fileno())) as connection,
        ):
            connection.shutdown(socket.SHUT_RDWR)
        self._reader.join()
        self._response.close()

    @contextmanager
    def recording(self) -> Iterator[Arrivals]:
        """Each event's line, with its time by `perf_counter`."""
        self._arrivals = Arrivals()
        try:
            yield self._arrivals
        finally:
            self._arrivals = None

    def _read(self) -> None:
        rest = b""
        with contextlib.suppress(OSError, HTTPException):
            while chunk := self._response.read1(_READ_BYTES):
                *lines, rest = (rest + chunk).split(b"\n")
                if arrivals := self._arrivals:
                    for line in lines:
                        arrivals.put((time.perf_counter(), line))
