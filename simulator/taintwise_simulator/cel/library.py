"""Compiles and runs expressions. Importing the CEL library is slow, so others import this on first use.

The library parses and evaluates. In between, checker.py checks the types and rewriting.py fills the gaps.
"""

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

from cel_expr_python import cel
from google.protobuf import any_pb2
from google.protobuf.message import DecodeError

from taintwise_simulator.cel.budget import COST_LIMIT
from taintwise_simulator.cel.checker import Checker, InvalidError, Operation, UnsupportedError
from taintwise_simulator.cel.cost import (
    ADMISSION_LIMIT,
    CostEstimator,
    UnsafeArgumentError,
    least_admission_cost,
)
from taintwise_simulator.cel.declarations import OVERLOADS, parse_signature
from taintwise_simulator.cel.failure import TOO_COSTLY, CelFailure, over_cost_limit
from taintwise_simulator.cel.function_costs import pattern_cost
from taintwise_simulator.cel.functions import FUNCTIONS, INTERNAL_FUNCTIONS
from taintwise_simulator.cel.messages import POOL, SCALAR, Parsed
from taintwise_simulator.cel.rewriting import rewrite
from taintwise_simulator.cel.syntax import MAP_INSERT, read_tree
from taintwise_simulator.cel.types import BOOL, DYN, Type

_EXTENSIONS = """extensions: [{name: strings, version: 2}, {name: bindings}, {name: optional}, {name: lists},
  {name: sets}, {name: two-var-comprehensions}]"""
_PLAIN_TYPES = {
    "bool": cel.Type.BOOL,
    "int": cel.Type.INT,
    "double": cel.Type.DOUBLE,
    "string": cel.Type.STRING,
    "dyn": cel.Type.DYN,
    "list": cel.Type.List(cel.Type.DYN),
    "map": cel.Type.Map(cel.Type.DYN, cel.Type.DYN),
}
_CALLBACKS = frozenset(
    (
        *(parse_signature(signature)[0] for signature in FUNCTIONS),
        "sum",
        "validate",
        "format.named",
        MAP_INSERT,
    )
)
_PATTERN_FUNCTIONS = ("matches", "find", "findAll")
_CONVERSIONS = ("bool", "int", "uint", "double", "duration", "timestamp")
_RETYPING = ("dyn", "_?_:_", "_+_", "or", "orValue", "flatten")
_LONGEST_SELECTOR = 10 * 1024  # in bytes
_PARSER_LIMIT = re.compile(r"recursion|exceed|limit", re.IGNORECASE)
_TOO_DEEP = CelFailure("it is nested too deeply", certain=False)


class Program:
    """A compiled boolean expression."""

    def __init__(self, compiled: Any, estimator: CostEstimator, operations: Sequence[Operation]) -> None:
        self._compiled, self._estimator = compiled, estimator
        self.functions = frozenset(operation.function for operation in operations)
        self._errors_are_certain = not any(map(_loses_type, operations))

    def cost(self, variables: Mapping[str, object]) -> int | CelFailure:
        """The most that `run` can cost. Never run what this gives a failure for."""
        try:
            cost = self._estimator.estimate(variables)
        except UnsafeArgumentError as error:
            return CelFailure(f"{error} cannot take a list of optional values", certain=False)
        except RecursionError:
            return TOO_COSTLY
        return cost if cost <= COST_LIMIT else TOO_COSTLY

    def run(self, variables: Mapping[str, object]) -> bool | CelFailure:
        try:
            result = self._compiled.eval(data=variables)
        except RuntimeError as error:
            if "Iteration budget" in str(error):
                return over_cost_limit("more than 10,000 iterations")
            return CelFailure(_tidy(str(error)), certain=False)
        if result.type() == cel.Type.BOOL:
            return bool(result.value())
        if result.type() == cel.Type.ERROR:
            return CelFailure(_tidy(result.value()), certain=self._errors_are_certain)
        return CelFailure(f"the result is of type {result.type().name().lower()}, not bool", certain=True)


def compile_program(expression: str, variable: str, type_: str) -> Program | CelFailure:
    """`type_` is `device` for a selector, or `dyn`. A failure is certain if Kubernetes refuses it too."""
    if type_ == "device" and len(expression.encode(errors="replace")) > _LONGEST_SELECTOR:
        return CelFailure(f"it is longer than {_LONGEST_SELECTOR} bytes", certain=True)
    environment = _environment(variable)
    try:
        envelope = any_pb2.Any.FromString(environment.compile(expression, disable_check=True).serialize())
    except (RuntimeError, TypeError) as error:
        message = _tidy(str(error))
        is_limit = "Syntax error" not in message and _PARSER_LIMIT.search(message)
        return CelFailure(message, certain=not is_limit)
    try:
        parsed = Parsed.FromString(envelope.value)
        tree = read_tree(parsed.expr, OVERLOADS)
        estimator = CostEstimator(tree, _CALLBACKS)
        if not estimator.can_be_checked:
            return over_cost_limit("checking its types")
        checker = Checker(mixed_literals=type_ != "device")
        result, operations = checker.check(parsed.expr, {variable: Type(type_)})
        if result not in (BOOL, DYN):
            raise InvalidError(f"the result is of type {result}, not bool")
        if type_ == "device":
            _check_literals(operations)
            if least_admission_cost(tree) > ADMISSION_LIMIT:
                raise InvalidError("its loops exceed the API server's cost limit")
        rewrite(operations, _parse)
        envelope.value = Parsed(expr=parsed.expr).SerializeToString()
        return Program(environment.deserialize(envelope.SerializeToString()), estimator, operations)
    except (InvalidError, UnsupportedError) as error:
        return CelFailure(str(error), certain=isinstance(error, InvalidError))
    except (DecodeError, RuntimeError):
        return _TOO_DEEP


def _check_literals(operations: Sequence[Operation]) -> None:
    """Kubernetes checks patterns, formats and conversions in advance, where they are literals."""
    spent = 0
    for _, function, operands, _, _ in operations:
        if function == "format" and operands[0].HasField("constant") and operands[1].HasField("list"):
            clauses, values = operands[0].constant.string.replace("%%", "").count("%"), operands[1].list.items
            if clauses != len(values):
                raise InvalidError(f"a format with {clauses} clauses is given {len(values)} values")
        is_pattern = function in _PATTERN_FUNCTIONS
        if (is_pattern or function in _CONVERSIONS) and operands[is_pattern].constant.HasField("string"):
            text = operands[is_pattern].constant.string
            spent += pattern_cost(text) if is_pattern else 0
            trial = _trial("''.matches(text)" if is_pattern else f"{function}(text)")
            if spent <= COST_LIMIT and (result := trial.eval(data={"text": text})).type() == cel.Type.ERROR:
                raise InvalidError(f"{function} cannot take {text!r}: {_tidy(result.value())}")


@cache
def _trial(expression: str) -> Any:
    return _environment("text").compile(expression, disable_check=True)


def _parse(expression: str) -> Any:
    return Parsed.FromString(_serialized(expression)).expr


@lru_cache(maxsize=256)
def _serialized(expression: str) -> bytes:
    parsed = _environment("text").compile(expression, disable_check=True)
    return any_pb2.Any.FromString(parsed.serialize()).value


def _loses_type(operation: Operation) -> bool:
    """After such an operation we may fail where Kubernetes does not."""
    parts = [part for type_ in operation.types for part in type_.walk()]
    if operation.function == MAP_INSERT:
        return Type("uint") in parts  # It comes back from Python as an int.
    # Only its type tells a map of domains from others, for which a missing key is an error.
    return operation.function in _RETYPING and any(
        part.has_default or part.name == "device" for part in parts
    )


@cache
def _environment(variable: str) -> Any:
    overloads: dict[str, dict[str, Any]] = defaultdict(dict)
    for signature, function in (FUNCTIONS | INTERNAL_FUNCTIONS).items():
        name, (is_member, parameters, result) = parse_signature(signature)
        *types, returned = [_PLAIN_TYPES.get(each.name) or cel.Type(SCALAR) for each in (*parameters, result)]
        # Overloads that differ only in the kind of a scalar are one function to the library.
        key = f"{name} {is_member} {[each.name() for each in types]}"
        overloads[name][key] = cel.Overload(key, returned, types, is_member=is_member, impl=function)
    return cel.NewEnv(
        descriptor_pool=POOL,
        config=cel.NewEnvConfigFromYaml(_EXTENSIONS),
        variables={variable: cel.Type.DYN},
        functions=[cel.FunctionDecl(name, list(members.values())) for name, members in overloads.items()],
    )


def _tidy(message: str) -> str:
    """The first line, without the status code that the library wraps around it."""
    code, _, rest = message.partition("\n")[0].partition(": ")
    return rest.removesuffix(f" [{code}]").removeprefix("ERROR: <input>:") if code.isupper() else message
