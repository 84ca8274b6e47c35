"""Checks that reflection describes the services as the shipped .proto files do."""

from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

from taintwise.harness.checks import Check, expect, expect_equal
from taintwise.harness.grpcurl import Grpcurl


def checks(grpcurl: Grpcurl, services: Iterable[Any]) -> Iterator[Check]:
    if grpcurl.by_reflection:
        for service in services:
            yield Check(f"Reflection lists {service.name} in full", partial(_is_listed, grpcurl, service))


def _is_listed(grpcurl: Grpcurl, service: Any) -> None:
    expect(service.full_name in grpcurl.list(), f"{service.full_name} is missing")
    methods = sorted(method.full_name for method in service.methods)
    expect_equal("the list of methods", sorted(grpcurl.list(service.full_name)), methods)
