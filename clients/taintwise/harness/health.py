"""Checks of gRPC's own services: health, and reflection against the shipped .proto files."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from grpc import StatusCode
from grpc_health.v1 import health_pb2

from taintwise.harness.checks import Check, CheckSkipped, expect, expect_equal
from taintwise.harness.grpcurl import Grpcurl, Service

HEALTH = health_pb2.DESCRIPTOR.services_by_name["Health"]


def health_checks(grpcurl: Grpcurl) -> Iterator[Check]:
    health = Service(grpcurl, HEALTH)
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


def reflection_checks(grpcurl: Grpcurl, services: Iterable[Any]) -> Iterator[Check]:
    if grpcurl.by_reflection:
        for service in services:
            yield Check(f"Reflection lists {service.name} in full", partial(_is_reflected, grpcurl, service))


def _is_reflected(grpcurl: Grpcurl, service: Any) -> None:
    expect(service.full_name in grpcurl.list(), f"{service.full_name} is missing")
    methods = sorted(method.full_name for method in service.methods)
    expect_equal("the list of methods", sorted(grpcurl.list(service.full_name)), methods)
