"""Manifests, in whatever form a caller has them, as a request carries them."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from pathlib import PurePath
from typing import Any, TypeAlias

from taintwise.client.errors import InvalidRequestError
from taintwise_protos.taintwise.v1 import engine_pb2 as pb

# A manifest, or YAML or JSON text with any number of them.
Source: TypeAlias = Mapping[str, Any] | str
Objects: TypeAlias = Source | Iterable[Source]


def what_if(objects: Objects) -> pb.WhatIf:
    return pb.WhatIf(manifests=as_texts(objects))


def as_texts(objects: Objects) -> list[str]:
    """Text keeps every integer exact, which a Struct does not."""
    sources = [objects] if isinstance(objects, Mapping | str | PurePath) else objects
    try:
        return [
            source if isinstance(source, str) else json.dumps(source, default=_plain) for source in sources
        ]
    except (TypeError, ValueError) as error:
        raise InvalidRequestError(f"not a manifest: {error}", "INVALID_ARGUMENT") from None


def names(given: str | Iterable[str]) -> list[str]:
    return [given] if isinstance(given, str) else list(given)


def _plain(value: object) -> object:
    """YAML loaders turn timestamps into dates."""
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"it holds a {type(value).__name__}; give dicts, or the text of a file")
