"""Finds keys that Kubernetes does not have. Decoding drops them, so a misspelt one changes the answer."""

import re
from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from functools import cache, lru_cache
from typing import Any, NamedTuple

import msgspec

from taintwise_simulator.objects.api_keys import KEYS, KNOWN_KINDS
from taintwise_simulator.objects.legacy import upgrade
from taintwise_simulator.objects.meta import KubeObject, Manifest

_MOST_WARNINGS = 20
_LONGEST_KEY = 80
_POSITION = re.compile(r"\[\d+\]")


class UnknownKey(NamedTuple):
    place: str  # the object, or the part of the configuration
    path: str
    nearest: str | None


def in_manifest(kind: str, manifest: Manifest, place: str) -> Iterator[UnknownKey]:
    """In a custom resource, only the pod specs are checked."""
    if kind in KNOWN_KINDS:
        return _walk(kind, upgrade(kind, manifest), place, "")
    return (key for path, spec in _pod_specs(manifest, "") for key in _walk("PodSpec", spec, place, path))


def in_objects(objects: Iterable[tuple[KubeObject, bytes]]) -> Iterator[UnknownKey]:
    """Each object comes with its whole JSON, which is walked only if a strict decoder refuses it."""
    for obj, body in objects:
        kind = type(obj).__name__
        if _is_clean(kind, body) if kind in KNOWN_KINDS else b'"containers"' not in body:
            continue
        for key in in_manifest(kind, msgspec.json.decode(body), f"{kind} {obj.key}"):
            # What an API server has stored may have fields newer than ours. A near miss is a later edit.
            if key.nearest or not obj.metadata.uid:
                yield key


def key_warnings(keys: Iterable[UnknownKey]) -> tuple[str, ...]:
    """One for each slip, however many devices or objects repeat it."""
    first: dict[str, UnknownKey] = {}
    repeats: dict[str, int] = {}
    for key in keys:
        slip = _POSITION.sub("", key.path)
        first.setdefault(slip, key)
        repeats[slip] = repeats.get(slip, -1) + 1
        if len(first) > _MOST_WARNINGS:
            del first[slip]
            return (*(_warning(key, 0) for key in first.values()), "more unknown keys are ignored")
    return tuple(_warning(key, repeats[slip]) for slip, key in first.items())


def _warning(key: UnknownKey, repeats: int) -> str:
    others = f" (and {repeats} more like it)" if repeats else ""
    fix = f"did you mean {key.nearest}?" if key.nearest else "remove or move it"
    return f"{key.place}: {key.path.lstrip('.')}{others}: unknown key, so it is ignored; {fix}"


def _walk(type_name: str, value: Any, place: str, path: str) -> Iterator[UnknownKey]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _walk(type_name, item, place, f"{path}[{index}]")
    for key, part in value.items() if isinstance(value, dict) else ():
        child = KEYS[type_name].get(key)
        if child is None:
            shown = str(key)[:_LONGEST_KEY]
            yield UnknownKey(place, f"{path}.{shown}", _nearest(type_name, shown))
        elif child.is_map and isinstance(part, dict):
            for name, entry in part.items():
                yield from _walk(child.type_name, entry, place, f"{path}.{key}.{str(name)[:_LONGEST_KEY]}")
        elif child.type_name:
            yield from _walk(child.type_name, part, place, f"{path}.{key}")


@lru_cache(maxsize=1024)
def _nearest(type_name: str, key: str) -> str | None:
    known = {each.lower(): each for each in KEYS[type_name]}
    return next((known[each] for each in get_close_matches(key.lower(), known, n=1, cutoff=0.7)), None)


def _pod_specs(value: Any, path: str) -> Iterator[tuple[str, Manifest]]:
    if isinstance(value, list):
        for index, item in enumerate(value):
            yield from _pod_specs(item, f"{path}[{index}]")
    elif isinstance(value, dict):
        if path.endswith(("template.spec", "Template.spec")) and "containers" in value:
            yield path, value
        else:
            for key, part in value.items():
                yield from _pod_specs(part, f"{path}.{str(key)[:_LONGEST_KEY]}")


def _is_clean(kind: str, body: bytes) -> bool:
    try:
        _decoder(kind).decode(body)
    except msgspec.ValidationError:
        return False
    return True


@cache
def _decoder(kind: str) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(_strict(kind))


@cache
def _strict(type_name: str) -> Any:
    fields = []
    for key, child in KEYS[type_name].items():
        type_: Any = msgspec.Raw
        if child.type_name:
            inner = _strict(child.type_name)
            type_ = dict[str, inner] if child.is_map else inner | list[inner]  # type: ignore[valid-type]
        fields.append((key, type_, None))
    return msgspec.defstruct(type_name, fields, forbid_unknown_fields=True, gc=False)
