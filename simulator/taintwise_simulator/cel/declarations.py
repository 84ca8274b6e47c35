"""The signature of every function that Kubernetes gives to device selectors.

A leading dot marks a member function, whose receiver is the first parameter.
"""

from collections import defaultdict
from collections.abc import Iterator
from itertools import permutations
from typing import NamedTuple

from taintwise_simulator.cel.functions import FUNCTIONS
from taintwise_simulator.cel.types import STRING, Type, parse_type


class Overload(NamedTuple):
    is_member: bool
    parameters: tuple[Type, ...]
    result: Type


def parse_signature(signature: str) -> tuple[str, Overload]:
    name, *parameters, _, result = signature.split()
    return name.lstrip("."), Overload(name[0] == ".", tuple(map(parse_type, parameters)), parse_type(result))


_NUMBERS = "int|uint|double"
_ORDERED = f"{_NUMBERS}|bool|duration|timestamp|string|bytes"
_TIME_PARTS = ".getHours|.getMinutes|.getSeconds|.getMilliseconds"
_DATE_PARTS = ".getFullYear|.getMonth|.getDayOfYear|.getDayOfMonth|.getDate|.getDayOfWeek"
_COMPARISONS = "_<_|_<=_|_>_|_>=_"
# Those that the library has, or that rewriting.py expresses in others. `|` separates alternative names,
# and the alternatives after `for` each stand for `$`.
_SIGNATURES = f"""
    _?_:_ bool A A -> A; !_|@not_strictly_false bool -> bool; _==_|_!=_ A A -> bool
    {_COMPARISONS} $ $ -> bool for {_ORDERED}
    _+_ $ $ -> $ for {_NUMBERS}|string|bytes|duration|list<A>
    _+_|_-_ timestamp duration -> timestamp; _+_ duration timestamp -> timestamp
    _-_ $ $ -> duration for timestamp|duration
    _-_|_*_|_/_ $ $ -> $ for {_NUMBERS}; _%_ $ $ -> $ for int|uint; -_ $ -> $ for int|double
    _[_] list<A> int -> A; _[_] map<A,B> A -> B
    _[_]|_[?_] optional<list<A>> int -> optional<A>; _[_]|_[?_] optional<map<A,B>> A -> optional<B>
    _[?_] list<A> int -> optional<A>; _[?_] map<A,B> A -> optional<B>
    @in A $ -> bool for list<A>|map<A,B>
    size|.size $ -> int for string|bytes|list<A>|map<A,B>
    type A -> type<A>; dyn A -> dyn
    int $ -> int for {_NUMBERS}|string|duration|timestamp
    uint $ -> uint for {_NUMBERS}|string; double $ -> double for {_NUMBERS}|string
    bool $ -> bool for bool|string; bytes $ -> bytes for bytes|string
    string $ -> string for {_ORDERED}|ip|cidr
    duration $ -> duration for duration|string; timestamp $ -> timestamp for timestamp|string|int
    {_TIME_PARTS}|{_DATE_PARTS} $ -> int for timestamp; {_TIME_PARTS} duration -> int
    {_TIME_PARTS}|{_DATE_PARTS} timestamp string -> int

    .contains|.startsWith|.endsWith|.matches|matches string string -> bool
    .lowerAscii|.upperAscii|.trim|strings.quote string -> string
    .charAt|.substring string int -> string; .substring string int int -> string
    .indexOf|.lastIndexOf string string -> int; .indexOf|.lastIndexOf string string int -> int
    .replace string string string -> string; .replace string string string int -> string
    .split string string -> list<string>; .split string string int -> list<string>
    .join list<string> -> string; .join list<string> string -> string
    .format string list<dyn> -> string
    .validate format string -> optional<list<string>>; format.named string -> optional<format>

    .isSorted list<$> -> bool for {_ORDERED}; .min|.max list<$> -> $ for {_ORDERED}
    .sum list<$> -> $ for {_NUMBERS}|duration
    .indexOf|.lastIndexOf list<A> A -> int; .includes dyn dyn -> bool
    .sort list<$> -> list<$> for {_ORDERED}; .@sortByAssociatedKeys list<A> list<$> -> list<A> for {_ORDERED}
    .distinct|.reverse list<A> -> list<A>; .slice list<A> int int -> list<A>; lists.range int -> list<int>
    .flatten list<list<A>> -> list<A>; .flatten list<dyn> int -> list<dyn>
    sets.contains|sets.intersects|sets.equivalent list<A> list<A> -> bool
    cel.@mapInsert map<A,B> A B -> map<A,B>; cel.@mapInsert map<A,B> map<A,B> -> map<A,B>

    optional.of|optional.ofNonZeroValue A -> optional<A>; optional.none -> optional<A>
    .hasValue optional<A> -> bool; .value optional<A> -> A
    .or optional<A> optional<A> -> optional<A>; .orValue optional<A> A -> A
    .first|.last list<A> -> optional<A>; .unwrapOpt|optional.unwrap list<optional<A>> -> list<A>
"""


def _expanded() -> Iterator[str]:
    mixed = [f"{_COMPARISONS} {left} {right} -> bool" for left, right in permutations(_NUMBERS.split("|"), 2)]
    for entry in filter(str.strip, (*_SIGNATURES.replace("\n", ";").split(";"), *mixed)):
        signature, _, types = entry.strip().partition(" for ")
        names, _, rest = signature.partition(" ")
        for name in names.split("|"):
            yield from (f"{name} {rest.replace('$', type_)}" for type_ in types.split("|"))


def _overloads() -> dict[str, list[Overload]]:
    overloads = defaultdict(list)
    for name, overload in map(parse_signature, (*_expanded(), *FUNCTIONS)):
        overloads[name].append(overload)
    return dict(overloads)


OVERLOADS = _overloads()
TYPE_NAMES = {
    **{name: name for name in ("bool", "int", "uint", "double", "string", "bytes", "null_type")},
    "list": "list<dyn>",
    "map": "map<dyn,dyn>",
    "type": "type<dyn>",
    "optional_type": "optional<dyn>",
    "google.protobuf.Duration": "duration",
    "google.protobuf.Timestamp": "timestamp",
    "net.IP": "ip",
    "net.CIDR": "cidr",
}
DEVICE_FIELDS = {
    "driver": STRING,
    "allowMultipleAllocations": parse_type("bool"),
    "attributes": parse_type("map<string,map<string,dyn>>")._replace(has_default=True),
    "capacity": parse_type("map<string,map<string,quantity>>")._replace(has_default=True),
}
