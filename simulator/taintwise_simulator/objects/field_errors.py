"""Turns a decoder's complaint into the field, the value and the fix."""

import difflib
import json
import re
from collections.abc import Callable
from typing import Any

from msgspec import inspect

_COMPLAINT = re.compile(r"(.*?)(?: - at `(key` in `)?\$([^`]*)`)?", re.DOTALL)
_STEP = re.compile(r"\.([^.\[]+)|\[(\d+)\]|\[\.\.\.\]")
_SHOWN_CHARACTERS = 80
_ADVICE = {
    "str": "write text, in quotes if it looks like a number or a boolean",
    "int": "write a whole number",
    "float": "write a number",
    "bool": "write true or false",
    "array": "write a list",
    "object": "write a mapping of keys to values",
    "datetime": "write a time such as 2026-01-31T12:00:00Z",
}
NO_VALUE = object()


class FieldError(ValueError):
    """One field of a manifest or of the configuration is wrong. `problem` ends with the fix."""

    def __init__(self, field: str, value: object, problem: str) -> None:
        self.field, self.value, self.problem = field, value, problem
        shown = "" if value is NO_VALUE else f" is {show(value)}"
        super().__init__(f"{field or 'the top level'}{shown}: {problem}")

    def under(self, parent: str) -> "FieldError":
        joint = "." if parent and self.field and not self.field.startswith("[") else ""
        return FieldError(f"{parent}{joint}{self.field}", self.value, self.problem)


def explain(complaint: str, data: Any, complain: Callable[[Any], str], type_: type) -> FieldError:
    """`complain` decodes again and returns its complaint, which finds the map key that msgspec leaves out."""
    parts = _COMPLAINT.fullmatch(complaint)
    assert parts is not None
    problem, path = parts[1], _locate(parts[3] or "", data, lambda trial: complain(trial) == complaint)
    value = _value_at(data, path)
    if parts[2]:
        return FieldError(_spell(path), value, "a key is not text; put it in quotes")
    if missing := re.fullmatch(r"Object missing required field `(.*)`", problem):
        return FieldError(_spell([*path, missing[1]]), NO_VALUE, "it is missing; add it")
    if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", problem, re.DOTALL):
        close = difflib.get_close_matches(unknown[1], _choices_at(type_, path), n=1)
        fix = f"did you mean {close[0]}?" if close and close[0] != unknown[1] else "remove or move it"
        return FieldError(_spell([*path, unknown[1]]), value.get(unknown[1]), f"unknown key; {fix}")
    if problem.startswith("Invalid enum value"):
        return FieldError(
            _spell(path), value, f"unknown value; write one of {', '.join(_choices_at(type_, path))}"
        )
    return FieldError(_spell(path), value, _with_advice(problem))


def _choices_at(type_: type, path: list[str | int]) -> list[str]:
    """The keys, or the values, that may be written there."""
    match _type_at(inspect.type_info(type_), path):
        case inspect.StructType(fields=fields):
            return [field.encode_name for field in fields]
        case inspect.LiteralType(values=values):
            return list(map(str, values))
        case inspect.EnumType(cls=members):
            return [str(member.value) for member in members]
    return []


def _type_at(type_: inspect.Type, path: list[str | int]) -> inspect.Type:
    match type_:
        case inspect.Metadata(type=inner) | inspect.UnionType(types=(inner, *_)):
            return _type_at(inner, path)
        case inspect.StructType(fields=fields) if path:
            return _type_at(next(field.type for field in fields if field.encode_name == path[0]), path[1:])
        case inspect.CollectionType(item_type=inner) | inspect.DictType(value_type=inner) if path:
            return _type_at(inner, path[1:])
    return type_


def _with_advice(problem: str) -> str:
    if wrong_type := re.fullmatch(r"Expected `(\w+)(?: \| null)?`, got `\w+`", problem):
        return f"wrong type; {_ADVICE.get(wrong_type[1], 'write a ' + wrong_type[1])}"
    if "RFC3339" in problem or "timezone" in problem:
        return f"not a time; {_ADVICE['datetime']}"
    return problem[0].lower() + problem[1:].replace("`", "")


def _locate(written: str, data: Any, fails_alike: Callable[[Any], bool]) -> list[str | int]:
    path: list[str | int] = []
    for step in _STEP.finditer(written):
        if step[1] or step[2]:
            path.append(step[1] or int(step[2]))
            continue
        entries = _value_at(data, path)
        culprits = (key for key in entries if fails_alike(_replaced(data, path, {key: entries[key]})))
        path.append(next(culprits))
    return path


def _value_at(data: Any, path: list[str | int]) -> Any:
    for step in path:
        data = data[step]
    return data


def _replaced(data: Any, path: list[str | int], value: Any) -> Any:
    if not path:
        return value
    copy = data.copy()
    copy[path[0]] = _replaced(data[path[0]], path[1:], value)
    return copy


def _spell(path: list[str | int]) -> str:
    return "".join(f"[{step}]" if isinstance(step, int) else f".{step}" for step in path).lstrip(".")


def show(value: object) -> str:
    text = json.dumps(value, default=str, skipkeys=True)
    return text if len(text) <= _SHOWN_CHARACTERS else f"{text[:_SHOWN_CHARACTERS]}..."
