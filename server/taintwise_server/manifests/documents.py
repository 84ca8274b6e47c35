"""The files of a folder, and the documents of a file in YAML or JSON. Every fault is an InputError."""

import os
import re
from collections.abc import Iterable, Iterator
from copy import copy
from json import JSONDecodeError

from taintwise_server.manifests.limits import TOO_DEEP, Document, MemoryBudget, TextError, is_too_deep
from taintwise_server.manifests.parsers import parse_json, parse_yaml
from taintwise_server.manifests.text import name_of, read_beginning, read_text, refusal

_JSON_START = re.compile(r'[\s\[]*\{\s*["}]')
_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
_BACKUP_SUFFIXES = ("~", ".bak", ".orig")
_MANIFEST_START = re.compile(
    r"""(?:\s|---|\#[^\n]*)*+(?:[\[\s]*\{\s*|-\s+)?["']?(?:apiVersion|kind|metadata|items|spec)["']?\s*:"""
)


def read_documents(source: str) -> Iterator[Document]:
    """`source` is a file, or `-` for standard input. Empty documents are left out."""
    try:
        for document in parse_documents(read_text(source)):
            if is_too_deep(document.content):
                raise TextError(document.line, TOO_DEEP)
            if document.content is not None:
                yield document
    except TextError as error:
        raise refusal(name_of(source), error) from None


def read_single_document(path: str | os.PathLike[str]) -> object:
    """None if the file is empty."""
    source = os.fspath(path)
    documents = read_documents(source)
    first = next(documents, None)
    if second := next(documents, None):
        raise refusal(name_of(source), f"line {second.line}: a second document starts here; merge the two")
    return first.content if first else None


def parse_documents(text: str, budget: MemoryBudget | None = None) -> Iterable[Document]:
    """Raises TextError, or TooLargeError."""
    if not _JSON_START.match(text):
        return parse_yaml(text, budget)
    unspent = copy(budget)
    try:
        return parse_json(text, budget)
    except JSONDecodeError as error:
        if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
            raise TextError(error.lineno, "the JSON ends too soon, so the file was cut short") from None
        fault = TextError(error.lineno, f"not valid JSON at column {error.colno}: {error.msg}")
    # YAML can start like JSON, and go on with comments, bare words or `---`.
    if budget and unspent:
        budget.values, budget.collections = unspent.values, unspent.collections
    try:
        return list(parse_yaml(text, budget))
    except TextError as yaml_fault:
        raise (yaml_fault if "\n---" in text else fault) from None


def files_under(folder: str) -> Iterator[str]:
    try:
        yield from _walk(folder, set())
    except OSError as error:
        raise refusal(str(error.filename), f"cannot be read: {error.strerror}") from None


def _walk(folder: str, visited: set[str]) -> Iterator[str]:
    """A ConfigMap mount keeps its files in hidden folders, and shows each through a link."""
    visited.add(os.path.realpath(folder))
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if name.startswith(".") or name.endswith(_BACKUP_SUFFIXES):
            continue
        if os.path.isdir(path):
            if os.path.realpath(path) not in visited:
                yield from _walk(path, visited)
        elif name.lower().endswith(_MANIFEST_SUFFIXES) or _starts_like_a_manifest(path):
            yield path


def _starts_like_a_manifest(path: str) -> bool:
    return os.path.isfile(path) and _MANIFEST_START.match(read_beginning(path)) is not None
