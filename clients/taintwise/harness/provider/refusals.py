"""Calls that must be refused. Each is chosen to do no harm even on a server that accepts it."""

from collections.abc import Iterator
from functools import partial
from typing import Any

from grpc import StatusCode

from taintwise.harness.checks import Check, CheckFailed
from taintwise.harness.provider.client import FOREIGN_NODE, MADE_UP, Provider

_ATTEMPTS = 3
_FOR_AN_UNKNOWN_GROUP: dict[str, dict[str, Any]] = {
    "NodeGroupTargetSize": {},
    "NodeGroupNodes": {},
    "NodeGroupTemplateNodeInfo": {},
    "NodeGroupGetOptions": {},
    "NodeGroupIncreaseSize": {"delta": 1},
    "NodeGroupDecreaseTargetSize": {"delta": -1},
    "NodeGroupDeleteNodes": {"nodes": [FOREIGN_NODE]},
}
_FOR_A_REAL_GROUP: dict[str, tuple[str, dict[str, Any]]] = {
    "NodeGroupIncreaseSize": ("a delta of zero", {"delta": 0}),
    "NodeGroupDecreaseTargetSize": ("a delta of zero", {"delta": 0}),
    "NodeGroupDeleteNodes": ("a foreign node", {"nodes": [FOREIGN_NODE]}),
}


def checks(provider: Provider) -> Iterator[Check]:
    for method, request in _FOR_AN_UNKNOWN_GROUP.items():
        refusal = partial(provider.expect_refusal, StatusCode.NOT_FOUND, method, id=MADE_UP, **request)
        yield Check(f"{method} refuses an unknown group", refusal)
    unpriced = partial(provider.expect_refusal, StatusCode.NOT_FOUND, "PricingNodePrice", node=FOREIGN_NODE)
    yield Check("PricingNodePrice refuses a foreign node", unpriced)
    for group in provider.groups[:1]:
        for method, (what, request) in _FOR_A_REAL_GROUP.items():
            check = partial(_changes_nothing, provider, group.id, method, request)
            yield Check(f"{method} refuses {what}, and the size stays ({group.id})", check)


def _changes_nothing(provider: Provider, group_id: str, method: str, request: dict[str, Any]) -> None:
    """An autoscaler may change the size at the same moment, but hardly at every attempt."""
    for _ in range(_ATTEMPTS):
        before = provider.target_size(group_id)
        provider.expect_refusal(StatusCode.INVALID_ARGUMENT, method, id=group_id, **request)
        after = provider.target_size(group_id)
        if after == before:
            return
    raise CheckFailed(f"the target size went from {before} to {after}")
