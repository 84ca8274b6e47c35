"""From a file or standard input to text."""

import json
import os
import re
import sys
from typing import BinaryIO

from taintwise_server.common.errors import InputError, printable
from taintwise_server.manifests.limits import MAX_FILE_BYTES, TextError, line_at

STANDARD_INPUT = "-"
_CHUNK_BYTES = 2**24
_LOG_START = re.compile(r"==== START (logs for [^\n]* ====)\r?\n")
_UNDECODED = re.compile("[\udc80-\udcff]")


def name_of(source: str) -> str:
    return "standard input" if source == STANDARD_INPUT else printable(source)


def refusal(place: str, problem: object) -> InputError:
    return InputError(printable(f"{place}: {problem}"))


def read_text(source: str) -> str:
    """Without the container logs that `kubectl cluster-info dump` mixes in. Raises TextError."""
    data = _read_bytes(source)
    encoding = json.detect_encoding(data[:4])  # YAML and JSON have the same rules for this
    try:
        text = data.decode(encoding, "surrogateescape")  # Logs may hold any bytes.
    except UnicodeDecodeError as error:
        raise refusal(name_of(source), f"not valid {encoding.upper()} text ({error.reason})") from None
    del data
    # Files that were joined keep their byte order marks.
    text = _without_logs(text).replace("\n\ufeff", "\n")
    if not text.isascii() and (undecoded := _UNDECODED.search(text)):
        problem = f"byte {ord(undecoded[0]) & 0xFF:#x} is not UTF-8 text; save the file as UTF-8"
        raise TextError(line_at(text, undecoded.start()), problem)
    return text


def read_beginning(path: str) -> str:
    with open(path, "rb") as file:
        data = file.read(2**16)
    return data.decode(json.detect_encoding(data), "replace")


def _read_bytes(source: str) -> bytearray:
    try:
        if source == STANDARD_INPUT:
            return _read_within_limit(sys.stdin.buffer, source)
        with open(source, "rb") as file:
            _check_size(os.fstat(file.fileno()).st_size, source)
            return _read_within_limit(file, source)
    except OSError as error:
        raise refusal(name_of(source), f"cannot be read: {error.strerror}") from None


def _read_within_limit(stream: BinaryIO, source: str) -> bytearray:
    data = bytearray()
    while chunk := stream.read(_CHUNK_BYTES):
        data += chunk
        _check_size(len(data), source)
    return data


def _check_size(size: int, source: str) -> None:
    if size > MAX_FILE_BYTES:
        problem = (
            f"larger than {MAX_FILE_BYTES / 2**30:g} GiB, which is the limit; split it into several files"
        )
        raise refusal(name_of(source), problem)


def _without_logs(text: str) -> str:
    """Each log leaves as many empty lines, so that line numbers stay true."""
    kept, position = [], 0
    while start := _find_log(text, position):
        last_line = f"==== END {start[1]}"
        end = text.find(last_line, start.end())
        if end < 0:
            raise TextError(line_at(text, start.start()), "this log never ends, so the dump was cut short")
        kept += [text[position : start.start()], "\n" * text.count("\n", start.start(), end)]
        position = end + len(last_line)
    return "".join([*kept, text[position:]])


def _find_log(text: str, position: int) -> re.Match[str] | None:
    """An indented one is part of some object's text."""
    starts = _LOG_START.finditer(text, position)
    return next((start for start in starts if start.start() == 0 or text[start.start() - 1] == "\n"), None)
