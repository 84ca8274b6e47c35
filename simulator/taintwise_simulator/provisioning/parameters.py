"""A request's parameters. Any user can set them, so they only shorten what the configuration allows."""

from datetime import timedelta
from typing import NamedTuple

from taintwise_simulator.cluster.settings import Provisioning
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.workloads.pod_sets import WorkloadError

_TIMEOUT, _BOOKING_TIME = "timeout", "bookingTime"
_LONGEST_QUOTE = 40


class Parameters(NamedTuple):
    timeout: Duration
    booking_time: Duration
    ignored: tuple[str, ...] = ()


def parameters_of(request: ProvisioningRequest, configured: Provisioning) -> Parameters:
    """Raises WorkloadError."""
    given = request.spec.parameters

    def shortened(name: str, most: Duration) -> Duration:
        if name not in given:
            return most
        try:
            asked = Duration(given[name])
        except ValueError:
            asked = None
        if asked is None or asked.span <= timedelta():
            problem = f"its parameter {name} is {given[name][:_LONGEST_QUOTE]!r}"
            raise WorkloadError(f"{problem}; write a duration above zero, such as 5m")
        return min(most, asked, key=lambda duration: duration.span)

    return Parameters(
        shortened(_TIMEOUT, configured.timeout),
        shortened(_BOOKING_TIME, configured.booking_time),
        tuple(repr(name[:_LONGEST_QUOTE]) for name in sorted(given.keys() - {_TIMEOUT, _BOOKING_TIME})),
    )
