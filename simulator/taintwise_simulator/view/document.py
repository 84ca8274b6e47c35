"""Edits an object's JSON while the fields that we do not know pass through untouched."""

from typing import Any, TypeAlias

import msgspec

from taintwise_simulator.objects.kinds import KIND_OF
from taintwise_simulator.objects.meta import KubeObject

Fields: TypeAlias = dict[str, Any]
_FIELDS = msgspec.json.Decoder(dict[str, msgspec.Raw])


def fields_of(body: bytes | msgspec.Raw) -> Fields:
    """Opens one level. Each value stays encoded until it is opened in turn."""
    return _FIELDS.decode(body)


def seal(model: type[KubeObject], fields: Fields) -> bytes:
    """A list's items do not say what they are, but a watch event's object must."""
    kind = KIND_OF[model]
    return msgspec.json.encode({**fields, "apiVersion": kind.api_version(), "kind": kind.name})
