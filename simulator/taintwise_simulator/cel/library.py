"""The only module that touches the CEL library. Importing it is slow, so others do that on first use."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any

from cel_expr_python import cel
from cel_expr_python.ext import ext_bindings, ext_lists, ext_optional, ext_strings

from taintwise_simulator.cel import scalars
from taintwise_simulator.cel.budget import COST_LIMIT
from taintwise_simulator.cel.cost import CostEstimator, UnsafeArgumentError
from taintwise_simulator.cel.failure import TOO_COSTLY, CelFailure, over_cost_limit
from taintwise_simulator.cel.function_costs import RULES
from taintwise_simulator.cel.syntax import read_tree

_TYPES = {
    "bool": cel.Type.BOOL,
    "int": cel.Type.INT,
    "double": cel.Type.DOUBLE,
    "string": cel.Type.STRING,
    "dyn": cel.Type.DYN,
    "list": cel.Type.List(cel.Type.DYN),
    "scalar": cel.Type(scalars.SCALAR),
    "domains": cel.Type.Map(cel.Type.STRING, cel.Type.Map(cel.Type.STRING, cel.Type.DYN)),
}
_LIST_FUNCTIONS: dict[str, Callable[..., object]] = {
    ".isSorted list -> bool": lambda items: items == sorted(items),
    ".sum list -> dyn": sum,
    ".min list -> dyn": min,
    ".max list -> dyn": max,
    "sets.contains list list -> bool": lambda a, b: all(item in a for item in b),
    "sets.intersects list list -> bool": lambda a, b: any(item in a for item in b),
    "sets.equivalent list list -> bool": lambda a, b: all(i in a for i in b) and all(i in b for i in a),
}
_FUNCTIONS = scalars.FUNCTIONS | _LIST_FUNCTIONS
_CALLBACKS = frozenset(signature.split()[0].lstrip(".") for signature in _FUNCTIONS)
_KNOWN_FUNCTIONS = _CALLBACKS.union(RULES)
# Kubernetes has these for lists too. Our library has them for strings, and lets nobody add to them.
_PARTIAL_FUNCTIONS = ("indexOf", "lastIndexOf")


class Program:
    """A compiled boolean expression."""

    def __init__(self, compiled: Any, estimator: CostEstimator) -> None:
        self._compiled, self._estimator = compiled, estimator

    def cost(self, variables: Mapping[str, object]) -> int | CelFailure:
        """The most that `run` can cost. Never run what this gives a failure for. Names have no dots here."""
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
            message = _tidy(result.value())
            return CelFailure(message, certain=not any(name in message for name in _PARTIAL_FUNCTIONS))
        return CelFailure(f"the result is of type {result.type().name().lower()}, not bool", certain=True)


def compile_program(expression: str, variables: Mapping[str, str]) -> Program | CelFailure:
    """`variables` gives the name of each one's type."""
    environment = _environment(tuple(variables.items()))
    try:
        parsed = environment.compile(expression, disable_check=True)
        estimator = CostEstimator(read_tree(parsed.serialize(), _KNOWN_FUNCTIONS), _CALLBACKS)
        if not estimator.can_be_checked:
            return over_cost_limit("checking its types")
        compiled = environment.compile(expression)
    except (RuntimeError, TypeError) as error:
        return CelFailure(_tidy(str(error)), certain=False)
    if compiled.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
        found = compiled.return_type().name().lower()
        return CelFailure(f"the result is of type {found}, not bool", certain=False)
    return Program(compiled, estimator)


@cache
def _environment(variables: tuple[tuple[str, str], ...]) -> Any:
    return cel.NewEnv(
        descriptor_pool=scalars.POOL,
        variables={name: _TYPES[type_] for name, type_ in variables},
        extensions=[
            ext_strings.ExtStrings(2),
            ext_bindings.ExtBindings(),
            ext_optional.ExtOptional(),
            ext_lists.ExtLists(),
        ],
        functions=_declare(_FUNCTIONS),
    )


def _declare(functions: Mapping[str, Callable[..., object]]) -> list[Any]:
    overloads = defaultdict(list)
    for signature, function in functions.items():
        name, *parameters, _, result = signature.split()
        types = [_TYPES[parameter] for parameter in parameters]
        overloads[name.lstrip(".")].append(
            cel.Overload(signature, _TYPES[result], types, is_member=name.startswith("."), impl=function)
        )
    return [cel.FunctionDecl(name, members) for name, members in overloads.items()]


def _tidy(message: str) -> str:
    """The first line, without the status code that the library wraps around it."""
    code, _, rest = message.partition("\n")[0].partition(": ")
    return rest.removesuffix(f" [{code}]").removeprefix("ERROR: <input>:") if code.isupper() else message
