"""The `backend` key: one struct for each kind."""

import re
from typing import TypeAlias, get_args

from msgspec.structs import fields

from taintwise_simulator.objects.codec import convert, to_plain
from taintwise_simulator.objects.duration import Duration
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.meta import Manifest, Setting
from taintwise_simulator.objects.names import DNS_LABEL, DNS_SUBDOMAIN, LABEL_VALUE
from taintwise_simulator.templates.gpus import Via

_ADDRESS = re.compile(r"unix:\S+|(dns:///)?[^\s/]+:\d{1,5}", re.ASCII)
_DISCOVERY_PREFIX = "asg:tag="
_BOUNDED_GROUP = re.compile(r"(\d{1,9}):(\d{1,9}):([^:]+)", re.ASCII)
# A configuration may spell out a default that has changed since.
_EARLIER_DEFAULTS = {"pollInterval": Duration("5s")}


class _Kind(Setting, frozen=True, tag_field="kind"):
    @property
    def kind(self) -> str:
        return str(self.__struct_config__.tag)

    @property
    def needs_live_cluster(self) -> bool:
        """Whether its machines are objects of our own cluster, which files do not hold."""
        return False

    def validate(self) -> None:
        """Raises FieldError."""


class SimulatedConfig(_Kind, frozen=True, tag="simulated"):
    pass


class NoBackendConfig(_Kind, frozen=True, tag="none"):
    pass


class Discovery(Setting, frozen=True):
    """Picks Cluster API groups. All of its terms must hold."""

    namespace: str = ""
    cluster_name: str = ""
    labels: dict[str, str] = {}


class ClusterApiConfig(_Kind, frozen=True, tag="cluster-api"):
    kubeconfig: str = ""  # of the management cluster, if that is another one
    discovery: tuple[Discovery, ...] = ()
    api_group: str = "cluster.x-k8s.io"
    default_architecture: str = "amd64"

    @property
    def needs_live_cluster(self) -> bool:
        return not self.kubeconfig

    @property
    def namespaces(self) -> list[str]:
        """Those to watch. "" stands for all, which one term without a namespace needs."""
        named = {term.namespace for term in self.discovery}
        return sorted(named) if named and "" not in named else [""]

    def validate(self) -> None:
        DNS_SUBDOMAIN.check("apiGroup", self.api_group)
        LABEL_VALUE.check("defaultArchitecture", self.default_architecture)
        for index, term in enumerate(self.discovery):
            if term.namespace:
                DNS_LABEL.check(f"discovery[{index}].namespace", term.namespace)


class GrpcConfig(_Kind, frozen=True, tag="grpc"):
    # The first four are named as in the autoscaler's --cloud-config.
    address: str = ""
    cert: str = ""
    key: str = ""
    cacert: str = ""
    timeout: Duration = Duration("5s")
    poll_interval: Duration = Duration("10s")
    max_lag: Duration = Duration("2m")

    def validate(self) -> None:
        if not _ADDRESS.fullmatch(self.address):
            raise FieldError("address", self.address or NO_VALUE, "write the provider's HOST:PORT")
        if bool(self.cert) != bool(self.key):
            missing = "key" if self.cert else "cert"
            raise FieldError(missing, NO_VALUE, "it is missing; mutual TLS needs both cert and key")
        _check_not_zero(timeout=self.timeout, pollInterval=self.poll_interval, maxLag=self.max_lag)


class AwsConfig(_Kind, frozen=True, tag="aws"):
    region: str = ""  # empty: the SDK's
    # As the autoscaler's --node-group-auto-discovery and --nodes. With neither, `nodeGroups` names them.
    auto_discovery: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    gpus_via: Via | None = None  # None: DRA if the cluster has NVIDIA's DeviceClass
    poll_interval: Duration = Duration("10s")
    max_lag: Duration = Duration("2m")

    @property
    def tags(self) -> dict[str, str]:
        """A group needs all of them, also of several terms. An empty value matches any."""
        terms = (term.removeprefix(_DISCOVERY_PREFIX) for term in self.auto_discovery)
        return dict(pair.partition("=")[::2] for term in terms for pair in term.split(","))

    @property
    def bounds(self) -> dict[str, tuple[int, int]]:
        forms = filter(None, map(_BOUNDED_GROUP.fullmatch, self.nodes))
        return {form[3]: (int(form[1]), int(form[2])) for form in forms}

    def validate(self) -> None:
        if self.region:
            DNS_LABEL.check("region", self.region)
        for index, term in enumerate(self.auto_discovery):
            keys = [pair.partition("=")[0] for pair in term.removeprefix(_DISCOVERY_PREFIX).split(",")]
            if not term.startswith(_DISCOVERY_PREFIX) or not all(key and key == key.strip() for key in keys):
                problem = 'write "asg:tag=KEY,KEY=VALUE", in quotes and with no space after a comma'
                raise FieldError(f"autoDiscovery[{index}]", term, problem)
        for index, text in enumerate(self.nodes):
            form = _BOUNDED_GROUP.fullmatch(text)
            if form is None or int(form[1]) > int(form[2]):
                raise FieldError(f"nodes[{index}]", text, "write MIN:MAX:NAME, with MIN no more than MAX")
        _check_not_zero(pollInterval=self.poll_interval, maxLag=self.max_lag)


def _check_not_zero(**durations: Duration) -> None:
    for name, duration in durations.items():
        if not duration.span:
            raise FieldError(name, duration.text, "it is zero; write a duration such as 5s")


BackendConfig: TypeAlias = SimulatedConfig | ClusterApiConfig | GrpcConfig | AwsConfig | NoBackendConfig
_KINDS: dict[str, type[_Kind]] = {each.__struct_config__.tag: each for each in get_args(BackendConfig)}


def tagged(written: Manifest) -> Manifest:
    """With the `kind` that msgspec requires, and only that kind's keys. Raises FieldError.

    Another kind's key is allowed at its default, since it then has no effect.
    """
    kind = written.get("kind", "simulated")
    if not isinstance(kind, str) or kind not in _KINDS:
        raise FieldError("kind", kind, f"unknown value; write one of {', '.join(sorted(_KINDS))}")
    own, kept = {field.encode_name for field in fields(_KINDS[kind])}, {**written, "kind": kind}
    for struct in _KINDS.values():
        for field in fields(struct):
            if (key := field.encode_name) in kept and key not in own:
                value = getattr(convert({key: kept.pop(key)}, struct), field.name)
                if value not in (field.default, _EARLIER_DEFAULTS.get(key, field.default)):
                    owners = " or ".join(k for k, s in _KINDS.items() if field.name in s.__struct_fields__)
                    problem = f"only kind {owners} has it, and the kind is {kind}; remove it, or change that"
                    raise FieldError(key, to_plain(value), problem)
    convert(kept, _KINDS[kind])  # so that a misspelt key is compared with this kind's
    return kept
