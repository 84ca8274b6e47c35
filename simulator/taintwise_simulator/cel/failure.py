from typing import NamedTuple


class CelFailure(NamedTuple):
    """Why an expression gave neither true nor false. It is a truthy tuple: compare results with `is True`."""

    message: str
    # Whether Kubernetes fails too. Its CEL accepts more than our library, so a compile error proves nothing.
    certain: bool
