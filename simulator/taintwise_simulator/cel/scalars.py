"""Kubernetes' quantity and semver functions.

The library cannot tell two message types apart in one overloaded function. So both kinds of value are one
message with a tag and a canonical text, which also makes `==` compare by value.
"""

from collections.abc import Callable
from fractions import Fraction
from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

from taintwise_simulator.cel.semver import Semver, parse_semver
from taintwise_simulator.objects.quantity import parse_quantity

SCALAR = "taintwise.Scalar"
POOL = descriptor_pool.DescriptorPool()
_QUANTITY, _VERSION = "quantity", "version"


def _scalar_class() -> Any:
    file = descriptor_pb2.FileDescriptorProto(name="scalar.proto", package="taintwise", syntax="proto3")
    message = file.message_type.add(name="Scalar")
    for number, name in enumerate(("kind", "text"), 1):
        message.field.add(name=name, number=number, type=descriptor_pb2.FieldDescriptorProto.TYPE_STRING)
    POOL.Add(file)
    return message_factory.GetMessageClass(POOL.FindMessageTypeByName(SCALAR))


_Scalar = _scalar_class()


def quantity(value: Fraction) -> Any:
    return _Scalar(kind=_QUANTITY, text=str(value))


def version(text: str, normalize: bool = False) -> Any:
    return _Scalar(kind=_VERSION, text=str(parse_semver(text, normalize)))


def _amount(scalar: Any) -> Fraction:
    if scalar.kind != _QUANTITY:
        raise ValueError("a version is not a quantity")
    return Fraction(scalar.text)


def _semver(scalar: Any) -> Semver:
    if scalar.kind != _VERSION:
        raise ValueError("a quantity is not a version")
    return parse_semver(scalar.text)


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


def _succeeds(parse: Callable[..., object]) -> Callable[..., bool]:
    def check(*arguments: object) -> bool:
        try:
            parse(*arguments)
        except ValueError:
            return False
        return True

    return check


# By signature. A leading dot marks a member function, whose receiver is the first parameter.
FUNCTIONS: dict[str, Callable[..., object]] = {
    "quantity string -> scalar": lambda text: quantity(parse_quantity(text).value),
    "isQuantity string -> bool": _succeeds(parse_quantity),
    "sign scalar -> int": lambda q: (_amount(q) > 0) - (_amount(q) < 0),
    ".add scalar scalar -> scalar": lambda a, b: quantity(_amount(a) + _amount(b)),
    ".add scalar int -> scalar": lambda a, b: quantity(_amount(a) + b),
    ".sub scalar scalar -> scalar": lambda a, b: quantity(_amount(a) - _amount(b)),
    ".sub scalar int -> scalar": lambda a, b: quantity(_amount(a) - b),
    ".isInteger scalar -> bool": _is_integer,
    ".asInteger scalar -> int": _as_integer,
    ".asApproximateFloat scalar -> double": lambda q: float(_amount(q)),
    "semver string -> scalar": version,
    "semver string bool -> scalar": version,
    "isSemver string -> bool": _succeeds(parse_semver),
    "isSemver string bool -> bool": _succeeds(parse_semver),
    ".major scalar -> int": lambda v: _semver(v).major,
    ".minor scalar -> int": lambda v: _semver(v).minor,
    ".patch scalar -> int": lambda v: _semver(v).patch,
    ".compareTo scalar scalar -> int": _compare,
    ".isGreaterThan scalar scalar -> bool": lambda a, b: _compare(a, b) > 0,
    ".isLessThan scalar scalar -> bool": lambda a, b: _compare(a, b) < 0,
}
