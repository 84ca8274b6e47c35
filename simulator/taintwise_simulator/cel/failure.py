from typing import NamedTuple


class CelFailure(NamedTuple):
    """Why an expression gave neither true nor false. It is a truthy tuple: compare results with `is True`."""

    message: str
    # Whether Kubernetes fails too. Otherwise the limit is ours.
    certain: bool


def over_cost_limit(what: str) -> CelFailure:
    return CelFailure(f"{what} would exceed the cost limit; simplify the expression", certain=False)


TOO_COSTLY = over_cost_limit("evaluating it")
