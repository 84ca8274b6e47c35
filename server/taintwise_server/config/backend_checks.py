"""Checks the `backend` section. Raises FieldError."""

import re

from msgspec.structs import fields

from taintwise_server.config.schema import BackendConfig
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.names import DNS_LABEL, DNS_SUBDOMAIN, LABEL_VALUE

_KIND_OF_KEY = {
    **dict.fromkeys(("kubeconfig", "discovery", "apiGroup", "defaultArchitecture"), "cluster-api"),
    **dict.fromkeys(("address", "cert", "key", "cacert", "timeout", "pollInterval", "maxLag"), "grpc"),
}
# A configuration may spell out a default that has changed since.
_EARLIER_DEFAULTS = {"poll_interval": Duration("5s")}
_ADDRESS = re.compile(r"unix:\S+|(dns:///)?[^\s/]+:\d{1,5}", re.ASCII)


def check_backend(backend: BackendConfig) -> None:
    for field in fields(backend):
        owner, value = _KIND_OF_KEY.get(field.encode_name, backend.kind), getattr(backend, field.name)
        if owner != backend.kind and value not in (
            field.default,
            _EARLIER_DEFAULTS.get(field.name, field.default),
        ):
            problem = f"only kind {owner} has it, and the kind is {backend.kind}; remove it, or change that"
            raise FieldError(field.encode_name, to_plain(value), problem)
    DNS_SUBDOMAIN.check("apiGroup", backend.api_group)
    LABEL_VALUE.check("defaultArchitecture", backend.default_architecture)
    for index, term in enumerate(backend.discovery):
        if term.namespace:
            DNS_LABEL.check(f"discovery[{index}].namespace", term.namespace)
    if backend.kind == "grpc":
        _check_upstream(backend)


def _check_upstream(backend: BackendConfig) -> None:
    if not _ADDRESS.fullmatch(backend.address):
        raise FieldError("address", backend.address or NO_VALUE, "write the provider's HOST:PORT")
    if bool(backend.cert) != bool(backend.key):
        missing = "key" if backend.cert else "cert"
        raise FieldError(missing, NO_VALUE, "it is missing; mutual TLS needs both cert and key")
    durations = {"timeout": backend.timeout, "pollInterval": backend.poll_interval, "maxLag": backend.max_lag}
    for name, duration in durations.items():
        if not duration.span:
            raise FieldError(name, duration.text, "it is zero; write a duration such as 5s")
