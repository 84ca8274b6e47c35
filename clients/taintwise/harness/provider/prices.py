"""The provider's two pricing calls."""

import math
from typing import Any

from taintwise.harness.checks import CheckSkipped, expect
from taintwise.harness.provider.client import Provider
from taintwise_protos.k8s import pod_pb2

_START, _HOUR = 1_800_000_000, 3600


def node_price(provider: Provider, group_id: str) -> None:
    node, _ = provider.template(group_id)
    request = {"node": {"name": node.name, "labels": node.labels}}
    _goes_by_the_hour(provider, "PricingNodePrice", new=request, old=request)


def pod_price(provider: Provider) -> None:
    pod = pod_pb2.Pod()
    pod.spec.containers.add(name="main").resources.requests["cpu"].string = "1"
    _goes_by_the_hour(
        provider, "PricingPodPrice", new={"pod_bytes": pod.SerializeToString()}, old={"pod": pod}
    )


def _goes_by_the_hour(provider: Provider, method: str, new: dict[str, Any], old: dict[str, Any]) -> None:
    start, after_one, after_three = ({"seconds": _START + hours * _HOUR} for hours in (0, 1, 3))
    reply = provider.call_if_implemented(method, **new, startTimestamp=start, endTimestamp=after_one)
    if reply is None:
        raise CheckSkipped("no hourlyPrice is configured")
    one, three = reply.price, provider.call(method, **old, startTime=start, endTime=after_three).price
    expect(0 <= one < math.inf, f"an hour costs {one}")
    expect(
        math.isclose(three, 3 * one), f"an hour costs {one} in the new fields, and three {three} in the old"
    )
