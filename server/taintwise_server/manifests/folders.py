"""Which files of a folder hold objects."""

import os
import re
from collections.abc import Iterator

from taintwise_server.manifests.text import read_beginning, refusal

_MANIFEST_SUFFIXES = (".yaml", ".yml", ".json")
_BACKUP_SUFFIXES = ("~", ".bak", ".orig")
_MANIFEST_START = re.compile(
    r"""(?:\s|---|\#[^\n]*)*+(?:[\[\s]*\{\s*|-\s+)?["']?(?:apiVersion|kind|metadata|items|spec)["']?\s*:"""
)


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
