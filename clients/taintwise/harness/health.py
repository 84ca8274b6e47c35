"""Checks of grpc.health.v1.Health."""

from collections.abc import Iterator
from functools import partial

from grpc import StatusCode
from grpc_health.v1 import health_pb2

from taintwise.harness.checks import Check, CheckSkipped, expect_equal
from taintwise.harness.grpcurl import Grpcurl, Service

SERVICE = health_pb2.DESCRIPTOR.services_by_name["Health"]


def checks(grpcurl: Grpcurl) -> Iterator[Check]:
    health = Service(grpcurl, SERVICE)
    yield Check("Health.Check says SERVING", partial(_is_serving, health, "Check"))
    yield Check("Health.Watch starts with SERVING", partial(_is_serving, health, "Watch"))
    yield Check("Health.List has the server as SERVING", partial(_is_listed, health))
    unknown = partial(health.expect_refusal, StatusCode.NOT_FOUND, "Check", service="no.such.Service")
    yield Check("Health.Check does not know a made-up service", unknown)


def _is_serving(health: Service, method: str) -> None:
    _expect_serving(health.call(method))


def _is_listed(health: Service) -> None:
    reply = health.call_if_implemented("List")
    if reply is None:
        raise CheckSkipped("the server's gRPC library lacks this call")
    _expect_serving(reply.statuses[""])


def _expect_serving(reply: health_pb2.HealthCheckResponse) -> None:
    expect_equal("the status", reply.ServingStatus.Name(reply.status), "SERVING")
