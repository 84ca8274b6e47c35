"""The autoscaler's per-group options, as its providers read them from annotations or tags."""

from collections.abc import Callable, Mapping
from typing import Any

from msgspec.structs import fields

from taintwise_server.config.schema import GroupOptions
from taintwise_simulator.objects.duration import Duration

_SWITCHES = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def _share(text: str) -> float:
    if not 0 <= (share := float(text)) <= 1:
        raise ValueError("write a number from 0 to 1")
    return share


def _switch(text: str) -> bool:
    if text.lower() not in _SWITCHES:
        raise ValueError("write true or false")
    return _SWITCHES[text.lower()]


# By the last word of the option's name.
Parsers = Mapping[str, Callable[[str], object]]
NUMBERS: Parsers = {"threshold": _share, "time": lambda text: Duration(text.lower())}
NUMBERS_AND_SWITCH: Parsers = {**NUMBERS, "utilization": _switch}


def options_in(
    values: Mapping[str, str], prefix: str, noun: str, parsers: Parsers
) -> tuple[GroupOptions, list[str]]:
    """An option that cannot be read keeps its default. Also returns what is wrong with each of those."""
    chosen: dict[str, Any] = {}
    problems = []
    for option in fields(GroupOptions):
        key, parse = prefix + option.encode_name.lower(), parsers.get(option.name.rpartition("_")[2])
        if parse and key in values:
            try:
                chosen[option.name] = parse(values[key])
            except ValueError as error:
                problems.append(f"{noun} {key} is {values[key]!r}: {error}")
    return GroupOptions(**chosen), problems
