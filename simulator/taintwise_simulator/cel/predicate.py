"""A boolean CEL expression over one variable that holds plain data."""

from functools import lru_cache

from taintwise_simulator.cel.failure import CelFailure


class Predicate:
    def __init__(self, expression: str, variable: str) -> None:
        from taintwise_simulator.cel.library import compile_program

        self._variable = variable
        self._program = compile_program(expression, variable, "dyn")

    @property
    def compile_error(self) -> str | None:
        return self._program.message if isinstance(self._program, CelFailure) else None

    def evaluate(self, value: object) -> bool | CelFailure:
        """`value` is made of dicts, lists and scalars. Never raises; a compile error is a failure too."""
        if isinstance(self._program, CelFailure):
            return self._program
        variables = {self._variable: value}
        cost = self._program.cost(variables)
        return cost if isinstance(cost, CelFailure) else self._program.run(variables)


@lru_cache(maxsize=1024)
def compile_predicate(expression: str, variable: str) -> Predicate:
    """Never raises: look at `compile_error`."""
    return Predicate(expression, variable)
