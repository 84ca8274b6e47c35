"""The documents of one file, in YAML or JSON whatever its name. Every fault is an InputError."""

import os
import re
from collections.abc import Iterable, Iterator
from copy import copy
from json import JSONDecodeError

from taintwise_server.manifests.document import TOO_DEEP, Document, TextError, is_too_deep
from taintwise_server.manifests.json_parser import parse_json
from taintwise_server.manifests.memory_budget import MemoryBudget
from taintwise_server.manifests.text import name_of, read_text, refusal
from taintwise_server.manifests.yaml_parser import parse_yaml

_JSON_START = re.compile(r'[\s\[]*\{\s*["}]')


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
