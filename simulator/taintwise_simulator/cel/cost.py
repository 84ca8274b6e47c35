"""The most that an evaluation can cost, worked out before it starts, since the library cannot be interrupted.

The API server makes such an estimate too, for the largest possible device, and admits a selector up to
1,000,000. Ours is for the actual input, and also counts memory and work that only our library does. So its
limit is higher, and passing it does not prove that the scheduler fails.
"""

from collections.abc import Collection, Mapping

from taintwise_simulator.cel.bounds import ELEMENT_COST, SCALAR, Bound, Measured, either
from taintwise_simulator.cel.function_costs import RULES, Estimate, any_function
from taintwise_simulator.cel.syntax import (
    INDEX,
    MAP,
    MAP_INSERT,
    Call,
    Comprehension,
    Constant,
    Expr,
    Name,
    walk,
)

_ESTIMATING_COST = 200  # for each node of the tree
_CALLBACK_COST = 500
_CALLBACK_COST_PER_WEIGHT = 2
# They only look up and compare, and build nothing.
_PLAIN_FUNCTIONS = frozenset((INDEX, "_&&_", "_||_", "!_", "_==_", "_!=_", "@in", "startsWith", "endsWith"))
_MOST_TYPE_NODES = 30_000
ADMISSION_LIMIT = 1_000_000
_LEAST_TURN_COST = 1


class UnsafeArgumentError(Exception):
    """The library crashes the process when it hands a function of ours an optional inside a list or map."""


class CostEstimator:
    def __init__(self, tree: Expr, callbacks: Collection[str]) -> None:
        """`callbacks` names the functions that are written in Python."""
        self._tree, self._callbacks = tree, callbacks
        nodes = list(walk(tree))
        self._nodes = len(nodes)
        self._is_plain = all(map(_is_plain, nodes))
        # The type checker writes out the type of each node, which a map such as {x: x} can double.
        self.can_be_checked = len(nodes) << sum(map(_may_double_type, nodes)) <= _MOST_TYPE_NODES

    def estimate(self, variables: Mapping[str, object]) -> int:
        """Raises UnsafeArgumentError."""
        if self._is_plain:  # Estimating these would take longer than evaluating them.
            return self._nodes * ELEMENT_COST
        # A leading dot reaches a variable that a macro's own hides.
        scope = {dot + name: Measured([value]) for name, value in variables.items() for dot in ("", ".")}
        return self._nodes * _ESTIMATING_COST + self._visit(self._tree, scope)[0]

    def _visit(self, expr: Expr, scope: Mapping[str, Bound]) -> Estimate:
        if isinstance(expr, Constant):
            return 1 + (expr.bound.length * ELEMENT_COST if expr.bound.is_list else 0), expr.bound
        if isinstance(expr, Name):
            return 1, scope.get(expr.name, SCALAR)
        return self._call(expr, scope) if isinstance(expr, Call) else self._comprehension(expr, scope)

    def _call(self, call: Call, scope: Mapping[str, Bound]) -> Estimate:
        estimates = [self._visit(argument, scope) for argument in call.arguments]
        arguments = [bound for _, bound in estimates]
        cost, result = RULES.get(call.function, any_function)(*arguments)
        if call.function in self._callbacks:
            nested = arguments if call.function == MAP_INSERT else [argument.item for argument in arguments]
            if any(each and each.holds_optional for each in nested):
                raise UnsafeArgumentError(call.function)
            cost += _CALLBACK_COST + _CALLBACK_COST_PER_WEIGHT * sum(each.weight for each in arguments)
        return 1 + cost + sum(spent for spent, _ in estimates), result

    def _comprehension(self, loop: Comprehension, scope: Mapping[str, Bound]) -> Estimate:
        over_cost, over = self._visit(loop.over, scope)
        initial_cost, initial = self._visit(loop.initial, scope)
        cost, final = over_cost + initial_cost, initial
        if turns := over.length:
            inner = {**scope, **_loop_variables(loop, over), loop.accumulator: initial}
            step_cost, after_one = self._visit(loop.step, inner)
            # In every macro, a step adds no more to the accumulator than the first one can.
            final = either(initial, after_one).changed(length=turns * after_one.length)
            # The library copies the accumulator at each step, and frees nothing until the end.
            copying = final.length * ELEMENT_COST // 2
            cost += turns * (ELEMENT_COST + self._visit(loop.condition, inner)[0] + step_cost + copying)
        result_cost, result = self._visit(loop.result, {**scope, loop.accumulator: final})
        return cost + result_cost, result


def least_admission_cost(expr: Expr) -> int:
    """The API server's estimate is no lower. This counts only the turns of loops over literal lists."""
    if isinstance(expr, Call):
        return max(map(least_admission_cost, expr.arguments), default=0)
    if not isinstance(expr, Comprehension):
        return 0
    turns = expr.over.bound.length if isinstance(expr.over, Constant) and expr.over.bound.is_list else 0
    outside = max(map(least_admission_cost, (expr.over, expr.result)))
    return outside + turns * (_LEAST_TURN_COST + least_admission_cost(expr.step))


def _loop_variables(loop: Comprehension, over: Bound) -> dict[str, Bound]:
    if len(loop.variables) == 2:
        return {loop.variables[0]: either(over.key, SCALAR), loop.variables[1]: either(over.item)}
    return {loop.variables[0]: either(over.key, over.item if over.is_list else None)}


def _is_plain(expr: Expr) -> bool:
    return (
        expr.function in _PLAIN_FUNCTIONS if isinstance(expr, Call) else not isinstance(expr, Comprehension)
    )


def _may_double_type(expr: Expr) -> bool:
    if not isinstance(expr, Call) or expr.function != MAP:
        return False
    return not any(
        all(isinstance(part, Constant) for part in parts)
        for parts in (expr.arguments[::2], expr.arguments[1::2])
    )
