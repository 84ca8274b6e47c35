"""Between the engine's types and plain data or JSON."""

from functools import cache, lru_cache
from operator import attrgetter
from typing import Any, TypeVar

import msgspec

from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.field_errors import explain
from taintwise_simulator.objects.kinds import KIND_OF
from taintwise_simulator.objects.legacy import LEGACY_API_VERSIONS, upgrade
from taintwise_simulator.objects.meta import KubeObject, Manifest, clamp_text
from taintwise_simulator.objects.quantity import Quantity, parse_quantity

T = TypeVar("T")
Object = TypeVar("Object", bound=KubeObject)

_LONGEST_USUAL_SCALAR = 64
_TEXT_MAPS = frozenset(("labels", "annotations", "matchLabels", "nodeLabels", "nodeSelector"))
# Outside a pod, `nodeSelector` is a selector with these keys.
_SELECTOR_KEYS = frozenset(("nodeSelectorTerms", "matchLabels", "matchExpressions"))


def convert(data: object, type_: type[T]) -> T:
    """Plain data as `type_`, reading null as absent. Raises FieldError."""
    data = _with_usual_scalars(without_nulls(data))
    try:
        return msgspec.convert(data, type_, dec_hook=_decode_scalar)
    except msgspec.ValidationError as error:
        raise explain(str(error), data, lambda trial: _complaint(trial, type_), type_) from None


def from_manifest(model: type[Object], manifest: Manifest) -> Object:
    """A manifest of any served version. Raises FieldError."""
    return convert(upgrade(model.__name__, manifest), model)


def from_json(model: type[Object], body: bytes | msgspec.Raw, api_version: str = "") -> Object:
    """The fast way in for what an API server sends. Raises FieldError."""
    if api_version not in LEGACY_API_VERSIONS:
        try:
            decoded: Object = _decoder(model).decode(body)
        except msgspec.ValidationError:
            pass  # The slower way forgives nulls, and names what is wrong.
        else:
            return decoded
    return from_manifest(model, msgspec.json.decode(body))


def to_plain(value: object) -> Any:
    """Lists, dicts and scalars, as JSON would hold them."""
    return msgspec.json.decode(to_json(value))


def to_json(value: object) -> bytes:
    return _ENCODER.encode(value)


def to_manifest(obj: KubeObject) -> Manifest:
    kind = KIND_OF[type(obj)]
    return {"apiVersion": kind.api_version(), "kind": kind.name, **to_plain(obj)}


def fingerprint(value: object) -> bytes:
    """Equal for equal values, however their quantities are written and their maps ordered."""
    return _CANONICAL_ENCODER.encode(value)


def without_nulls(data: Any) -> Any:
    if isinstance(data, dict):
        return {
            key: _text_map(value) if key in _TEXT_MAPS else without_nulls(value)
            for key, value in data.items()
            if value is not None
        }
    if isinstance(data, list):
        return [without_nulls(item) for item in data]
    return data


def _text_map(entries: Any) -> Any:
    """To an API server a label written `key:` is there, with an empty value."""
    if isinstance(entries, dict) and _SELECTOR_KEYS.isdisjoint(entries):
        entries = {key: "" if value is None else value for key, value in entries.items()}
    return without_nulls(entries)


def _with_usual_scalars(data: Any, key: object = None) -> Any:
    """kubectl takes 2.0 for 2, and an API server sends years that msgspec cannot read."""
    if isinstance(data, dict):
        return {name: _with_usual_scalars(value, name) for name, value in data.items()}
    if isinstance(data, list):
        return [_with_usual_scalars(item) for item in data]
    if isinstance(data, str):
        return clamp_text(key, data)
    return int(data) if isinstance(data, float) and data.is_integer() and abs(data) < 2**53 else data


def _decode_scalar(type_: type, written: object) -> object:
    # A value of any other type fails to parse, with advice on how to write one.
    text = written if isinstance(written, str) else repr(written)
    if type_ is Quantity:
        return parse_quantity(text.strip(" "))
    if type_ is Duration:
        return Duration(text)
    raise NotImplementedError(type_)


# The hooks meet Quantities and Durations. Unlike a function, a getter runs no Python code.
_ENCODER = msgspec.json.Encoder(enc_hook=attrgetter("text"))
_CANONICAL_ENCODER = msgspec.json.Encoder(enc_hook=attrgetter("exact"), order="deterministic")


@lru_cache(maxsize=16384, typed=True)
def _decode_usual_scalar(type_: type, written: object) -> object:
    """A pod has a dozen quantities, and with this cache as the hook nearly none of them runs Python code."""
    if len(str(written)) > _LONGEST_USUAL_SCALAR:
        raise ValueError("too long to remember")
    return _decode_scalar(type_, written)


@cache
def _decoder(model: type) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(model, dec_hook=_decode_usual_scalar)


def _complaint(data: object, type_: type) -> str:
    try:
        msgspec.convert(data, type_, dec_hook=_decode_scalar)
    except msgspec.ValidationError as error:
        return str(error)
    return ""
