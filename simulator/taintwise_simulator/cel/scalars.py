"""Kubernetes' quantity and semver functions.

The library cannot tell two message types apart in one overloaded function. So these values, and those of
network.py and formats.py, are one message with a kind and a canonical text. `==` then compares by value.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from taintwise_simulator.cel.messages import Scalar
from taintwise_simulator.cel.semver import Semver, parse_semver
from taintwise_simulator.objects.quantity import parse_quantity

_QUANTITY, _VERSION = "quantity", "version"


def text_of(scalar: Any, *kinds: str) -> str:
    if scalar.kind not in kinds:
        raise ValueError(f"a {scalar.kind} is not a {kinds[0]}")
    return str(scalar.text)


def quantity(value: Fraction) -> Any:
    return Scalar(kind=_QUANTITY, text=str(value))


def version(text: str, normalize: bool = False) -> Any:
    return Scalar(kind=_VERSION, text=str(parse_semver(text, normalize)))


def _amount(scalar: Any) -> Fraction:
    return Fraction(text_of(scalar, _QUANTITY))


def _semver(scalar: Any) -> Semver:
    return parse_semver(text_of(scalar, _VERSION))


def _compare(left: Any, right: Any) -> int:
    order: Callable[[Any], Any] = _amount if left.kind == _QUANTITY else lambda v: _semver(v).precedence
    return int(order(left) > order(right)) - int(order(left) < order(right))


def _is_integer(scalar: Any) -> bool:
    amount = _amount(scalar)
    return amount.denominator == 1 and -(2**63) <= amount < 2**63


def _as_integer(scalar: Any) -> int:
    if not _is_integer(scalar):
        raise ValueError("the quantity is not an integer")
    return int(_amount(scalar))


def succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


FUNCTIONS: dict[str, Callable[..., object]] = {
    "quantity string -> quantity": lambda text: quantity(parse_quantity(text).value),
    "isQuantity string -> bool": succeeds(parse_quantity),
    "sign quantity -> int": lambda q: (_amount(q) > 0) - (_amount(q) < 0),
    ".add quantity quantity -> quantity": lambda a, b: quantity(_amount(a) + _amount(b)),
    ".add quantity int -> quantity": lambda a, b: quantity(_amount(a) + b),
    ".sub quantity quantity -> quantity": lambda a, b: quantity(_amount(a) - _amount(b)),
    ".sub quantity int -> quantity": lambda a, b: quantity(_amount(a) - b),
    ".isInteger quantity -> bool": _is_integer,
    ".asInteger quantity -> int": _as_integer,
    ".asApproximateFloat quantity -> double": lambda q: float(_amount(q)),
    "semver string -> semver": version,
    "semver string bool -> semver": version,
    "isSemver string -> bool": succeeds(parse_semver),
    "isSemver string bool -> bool": succeeds(parse_semver),
    ".major semver -> int": lambda v: _semver(v).major,
    ".minor semver -> int": lambda v: _semver(v).minor,
    ".patch semver -> int": lambda v: _semver(v).patch,
    **{
        f".{name} {type_} {type_} -> {result}": function
        for type_ in ("quantity", "semver")
        for name, result, function in (
            ("compareTo", "int", _compare),
            ("isGreaterThan", "bool", lambda a, b: _compare(a, b) > 0),
            ("isLessThan", "bool", lambda a, b: _compare(a, b) < 0),
        )
    },
}
