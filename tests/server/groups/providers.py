"""Steps for tests with a provider behind the grpc back end."""

from tests.support.infrastructure import occupy
from tests.support.live import until


def add_busy(upstream, count):
    for index in range(count):
        upstream.add(f"busy-{index}")
        occupy(upstream.api, f"busy-{index}")


def writes(upstream):
    """What has reached the provider, as changes of size."""
    orders = [request.delta for request in upstream.requests["NodeGroupIncreaseSize"]]
    decreases = [request.delta for request in upstream.requests["NodeGroupDecreaseTargetSize"]]
    return orders + decreases + [-len(request.nodes) for request in upstream.requests["NodeGroupDeleteNodes"]]


async def polled(upstream):
    goal = len(upstream.requests["NodeGroups"]) + 3
    await until(lambda: len(upstream.requests["NodeGroups"]) >= goal, "further polls")
