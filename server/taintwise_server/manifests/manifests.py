"""Finds the manifests of the kinds that we read in a document, however its lists wrap them."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from functools import lru_cache
from typing import Any, NamedTuple

from taintwise_server.manifests.left_out import LeftOut
from taintwise_server.manifests.text import refusal
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.gangs import PodGroup
from taintwise_simulator.objects.kinds import ALL_KINDS, KIND_NAMED, UNWATCHED_KINDS, Kind, find_kind
from taintwise_simulator.objects.meta import Manifest, object_key

_KIND_NAME = re.compile(r"[A-Za-z][A-Za-z0-9-]{0,252}")
_KIND_IN_ANY_CASE = {kind.name.lower(): kind for kind in ALL_KINDS}
# No custom resource can live in these, so a familiar kind in the wrong one is a slip.
_BUILT_IN_GROUPS = ("", "apps", "batch", "extensions", "policy")


class Found(NamedTuple):
    kind: Kind
    manifest: Manifest
    place: str  # the file, and where in it


def find_manifests(
    content: Any, place: str, left_out: LeftOut, implied: Manifest | None = None, items_before: int = 0
) -> Iterator[Found]:
    """`implied` is the kind and version that a typed list, such as PodList, gives its items."""
    if isinstance(content, list):
        for index, item in enumerate(content, items_before):
            if item is not None:
                yield from find_manifests(item, f"{place}, item {index + 1}", left_out, implied)
    elif not isinstance(content, dict):
        problem = "not a Kubernetes object; give YAML or JSON, such as `kubectl get -o yaml` prints"
        raise refusal(place, FieldError("", content, problem))
    elif _is_list(content):
        item_kind = (content.get("kind") or "").removesuffix("List")
        implied = {"kind": item_kind, "apiVersion": content.get("apiVersion")} if item_kind else None
        yield from find_manifests(content["items"] or [], place, left_out, implied, items_before)
    elif content:
        manifest = content | {key: value for key, value in (implied or {}).items() if not content.get(key)}
        try:
            kind = _kind_of(manifest)
        except FieldError as error:
            raise refusal(f"{place}: {describe(manifest)}", error) from None
        if kind:
            yield Found(kind, manifest, place)
        else:
            left_out.add(manifest, describe(manifest), place)


def is_other_data(content: Any) -> bool:
    """Whether this is plainly no manifest, like a configuration or a chart's values."""
    return isinstance(content, dict) and content.keys().isdisjoint(("kind", "metadata", "spec", "items"))


def describe(manifest: Manifest) -> str:
    """As far as a manifest that may be malformed tells its kind and name."""
    metadata = manifest.get("metadata")
    name = _text(metadata, "name") or _text(metadata, "generateName")
    key = object_key(_text(metadata, "namespace"), name) if name else "without a name"
    return f"{_text(manifest, 'kind') or 'object'} {key}"


def _text(mapping: Any, key: str) -> str:
    value = mapping.get(key) if isinstance(mapping, dict) else None
    return value[:253] if isinstance(value, str) else ""


def _is_list(content: Manifest) -> bool:
    kind = content.get("kind") or "List"
    return "items" in content and isinstance(kind, str) and kind.endswith("List")


def _kind_of(manifest: Manifest) -> Kind | None:
    """None for a kind that no decision reads."""
    name, api_version = manifest.get("kind"), manifest.get("apiVersion")
    if not isinstance(name, str) or not _KIND_NAME.fullmatch(name):
        raise _wrong("kind", name, "write the object's kind, such as Pod")
    if name.endswith("List") and name.removesuffix("List").lower() in ("", *_KIND_IN_ANY_CASE):
        raise _wrong("items", None, "write the list's objects there, or [] for none")
    kind = _KIND_IN_ANY_CASE.get(name.lower()) or _misspelt(name, str(api_version))
    if kind is None:
        return None
    served = [kind.api_version(version) for version in kind.versions]
    if api_version not in served:
        if _is_another_projects(kind, api_version) or _is_another_version(kind, api_version):
            return None
        raise _wrong("apiVersion", api_version, f"write {' or '.join(served)}")
    if name != kind.name:
        raise _wrong("kind", name, f"write {kind.name}")
    return kind


@lru_cache(maxsize=1024)
def _misspelt(name: str, api_version: str) -> Kind | None:
    neighbours = [kind.name for kind in ALL_KINDS if api_version in map(kind.api_version, kind.versions)]
    close = get_close_matches(name, neighbours, n=1, cutoff=0.85)
    return KIND_NAMED[close[0]] if close else None


def _is_another_projects(kind: Kind, api_version: object) -> bool:
    if not isinstance(api_version, str) or find_kind(api_version, kind.name):
        return False
    return api_version.rpartition("/")[0] not in _BUILT_IN_GROUPS


def _is_another_version(kind: Kind, api_version: object) -> bool:
    """These APIs still change, and a cluster's dump must open whichever version it serves."""
    is_young = kind.model is PodGroup or (kind in UNWATCHED_KINDS and kind.group not in _BUILT_IN_GROUPS)
    return is_young and isinstance(api_version, str) and find_kind(api_version, kind.name) is kind


def _wrong(field: str, value: object, fix: str) -> FieldError:
    return (
        FieldError(field, NO_VALUE, f"it is missing; {fix}")
        if value is None
        else FieldError(field, value, fix)
    )
