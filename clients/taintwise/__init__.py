"""The Python client of taintwise's Engine API. The names in `__all__` are public, and nothing else is."""

import importlib
from typing import TYPE_CHECKING

from taintwise.client.errors import (
    DeadlineError,
    InvalidRequestError,
    NotFoundError,
    TaintwiseError,
    UnavailableError,
)

__all__ = [
    "AsyncClient",
    "Client",
    "DeadlineError",
    "InvalidRequestError",
    "NotFoundError",
    "TaintwiseError",
    "Tls",
    "UnavailableError",
    "messages",
]

if TYPE_CHECKING:
    from taintwise.client.asynchronous import AsyncClient
    from taintwise.client.blocking import Client
    from taintwise.client.connection import Tls
    from taintwise_protos.taintwise.v1 import engine_pb2 as messages
else:
    _HOMES = {"AsyncClient": "asynchronous", "Client": "blocking", "Tls": "connection"}

    def __getattr__(name: str) -> object:
        """Loads gRPC on first use: the command line lives in this package too, and must start quickly."""
        if name == "messages":
            return importlib.import_module("taintwise_protos.taintwise.v1.engine_pb2")
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"taintwise.client.{_HOMES[name]}"), name)
