"""Kubernetes objects from files, as an API server would hold them. Every fault is an InputError."""

import gc
import itertools
import logging
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import msgspec

from taintwise_server.manifests.documents import files_under, read_documents
from taintwise_server.manifests.left_out import LeftOut
from taintwise_server.manifests.limits import TOO_DEEP, TooLargeError, check_object, is_too_deep
from taintwise_server.manifests.manifests import Found, describe, find_manifests, is_other_data
from taintwise_server.manifests.text import STANDARD_INPUT, name_of, refusal
from taintwise_server.manifests.validation import check_alike, validate
from taintwise_simulator.objects.codec import from_json, without_nulls
from taintwise_simulator.objects.defaults import Priorities, with_defaults
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.kinds import KIND_OF, Kind
from taintwise_simulator.objects.legacy import upgrade
from taintwise_simulator.objects.meta import KubeObject, Manifest
from taintwise_simulator.objects.pod import PriorityClass

_PROGRESS_EVERY = 5000
_log = logging.getLogger(__name__)


class LoadedObject(NamedTuple):
    obj: KubeObject
    body: bytes  # its whole JSON, with defaults, in the kind's preferred version

    @property
    def manifest(self) -> Manifest:
        return msgspec.json.decode(self.body, type=Manifest)


def read_objects(
    sources: Sequence[str], on_progress: Callable[[str], None] | None = None, left_out: LeftOut | None = None
) -> list[LoadedObject]:
    """Each source is a file, a folder, or `-` for standard input.

    Kinds that we do not read go to `left_out`, or else its warnings to the log.
    """
    logged = LeftOut()
    with _collector_paused():
        loaded = _load(_find_in_sources(sources, on_progress or (lambda _: None), left_out or logged))
    for warning in logged.warnings():
        _log.warning("%s", warning)
    return loaded


def load_objects(
    manifests: Iterable[object], label: str, *, bounded: bool = False, left_out: LeftOut | None = None
) -> list[LoadedObject]:
    """The same for manifests, or lists of them, in memory. Errors name `label` in place of a file."""
    content = list(manifests)
    if is_too_deep(content):
        raise refusal(label, TOO_DEEP)
    found = find_manifests(content, label, left_out or LeftOut())
    return _load(map(_within_limits, itertools.count(1), found) if bounded else found)


def _within_limits(number: int, found: Found) -> Found:
    try:
        check_object(number, found.manifest)
    except TooLargeError as error:
        raise refusal(f"{found.place}: {describe(found.manifest)}", error) from None
    return found


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Parsed data has no cycles, and searching it for them again and again doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _find_in_sources(
    sources: Sequence[str], on_progress: Callable[[str], None], left_out: LeftOut
) -> Iterator[Found]:
    for source, in_folder in _distinct_files(sources):
        on_progress(f"Reading {name_of(source)}")
        for count, found in enumerate(_find_in_file(source, in_folder, left_out), 1):
            if count % _PROGRESS_EVERY == 0:
                on_progress(f"Reading {name_of(source)}: {count:,} objects")
            yield found


def _distinct_files(sources: Sequence[str]) -> Iterable[tuple[str, bool]]:
    files: dict[str, tuple[str, bool]] = {}
    for source in map(os.fspath, sources):
        is_folder = source != STANDARD_INPUT and os.path.isdir(source)
        for file in files_under(source) if is_folder else [source]:
            files.setdefault(file if file == STANDARD_INPUT else os.path.realpath(file), (file, is_folder))
    return files.values()


def _find_in_file(source: str, in_folder: bool, left_out: LeftOut) -> Iterator[Found]:
    document = None
    for document in read_documents(source):
        if not (in_folder and is_other_data(document.content)):
            place = f"{name_of(source)}: line {document.line}"
            yield from find_manifests(document.content, place, left_out, items_before=document.items_before)
    if document is None and source == STANDARD_INPUT:
        raise refusal(name_of(source), "it is empty; check the command that feeds it")
    if document is None and not in_folder:
        _log.warning("%s is empty", name_of(source))


def _load(manifests: Iterable[Found]) -> list[LoadedObject]:
    loaded: dict[tuple[type, str], tuple[LoadedObject, str]] = {}
    unnamed = []
    for kind, manifest, place in manifests:
        try:
            entry = _decode(kind, manifest)
            if not entry.obj.name:
                unnamed.append(entry)
                continue
            first, first_place = loaded.setdefault((kind.model, entry.obj.key), (entry, place))
            if first is not entry:
                check_alike(entry.obj, first.obj, first_place)
        except FieldError as error:
            raise refusal(f"{place}: {describe(manifest)}", error) from None
    named = [entry for entry, _ in loaded.values()]
    return _with_priorities(named + _with_generated_names(unnamed, {entry.obj.name for entry in named}))


def _decode(kind: Kind, manifest: Manifest) -> LoadedObject:
    current: Manifest = upgrade(kind.name, without_nulls(manifest)) | {"apiVersion": kind.api_version()}
    entry = _entry(kind, with_defaults(kind, current))
    prefix = current.get("metadata", {}).get("generateName")
    if not entry.obj.name and not (prefix and isinstance(prefix, str)):
        raise FieldError("metadata.name", NO_VALUE, "it is missing; add it")
    if not entry.obj.metadata.uid:  # What an API server has stored may use values newer than we know.
        validate(entry.obj)
    return entry


def _entry(kind: Kind, manifest: Manifest) -> LoadedObject:
    try:
        body = msgspec.json.encode(manifest, order="deterministic")
    except UnicodeEncodeError as error:
        raise FieldError("a text", error.object, "it holds half of a surrogate pair; remove that") from None
    return LoadedObject(from_json(kind.model, body), body)


def _with_generated_names(entries: list[LoadedObject], taken: set[str]) -> list[LoadedObject]:
    """Numbered rather than random, so that the same files give the same answer."""
    named, numbers = [], itertools.count(1)
    for obj, manifest in ((entry.obj, entry.manifest) for entry in entries):
        names = (f"{manifest['metadata']['generateName']}{number:05}" for number in numbers)
        metadata = manifest["metadata"] | {"name": next(name for name in names if name not in taken)}
        named.append(_entry(KIND_OF[type(obj)], manifest | {"metadata": metadata}))
    return named


def _with_priorities(entries: list[LoadedObject]) -> list[LoadedObject]:
    priorities = Priorities(entry.obj for entry in entries if isinstance(entry.obj, PriorityClass))
    for index, entry in enumerate(entries):
        kind, manifest = KIND_OF[type(entry.obj)], entry.manifest
        if (resolved := priorities.resolve(kind, manifest)) is not manifest:
            entries[index] = _entry(kind, resolved)
    return entries
