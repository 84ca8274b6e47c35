"""Cluster API's objects, in structs that fit both v1beta1 and v1beta2, and the autoscaler's annotations.

The annotations are those of its own clusterapi provider. A bad one raises ValueError.
"""

import re
from collections.abc import Callable, Mapping
from typing import TypeVar

import msgspec
from msgspec import field

from taintwise_server.backends.options import NUMBERS, options_in
from taintwise_server.config.backends import ClusterApiConfig
from taintwise_server.config.schema import GroupOptions
from taintwise_simulator.objects.meta import KubeObject, Model, ObjectMeta
from taintwise_simulator.objects.selectors import has_labels
from taintwise_simulator.objects.taint import Taint

DEPLOYMENT, SET, POOL, MACHINE = "MachineDeployment", "MachineSet", "MachinePool", "Machine"
VERSIONS = ("v1beta2", "v1beta1")
Value = TypeVar("Value")
_PAUSED = "cluster.x-k8s.io/paused"  # whatever the API group is
_COUNT = re.compile(r"\+?[0-9]{1,9}")


class Reference(Model, frozen=True):
    kind: str = ""
    name: str = ""
    api_group: str = ""  # v1beta2
    api_version: str = ""  # v1beta1

    @property
    def group(self) -> str:
        return self.api_group or self.api_version.rpartition("/")[0]


class Bootstrap(Model, frozen=True):
    config_ref: Reference = Reference()


class MachineSpec(Model, frozen=True):
    provider_id: str = field(default="", name="providerID")
    version: str = ""
    failure_domain: str = ""
    bootstrap: Bootstrap = Bootstrap()
    infrastructure_ref: Reference = Reference()
    taints: tuple[Taint, ...] = ()

    @property
    def build(self) -> tuple[str, ...]:
        """What cannot change without a rollout."""
        references = (self.bootstrap.config_ref, self.infrastructure_ref)
        return self.version, self.failure_domain, *(f"{ref.kind}/{ref.name}" for ref in references)


class Condition(Model, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""


class Failure(Model, frozen=True):
    failure_reason: str = ""
    failure_message: str = ""


class Deprecated(Model, frozen=True):
    v1beta1: Failure = field(default=Failure(), name="v1beta1")


class MachineStatus(Failure, frozen=True):
    node_ref: Reference = Reference()
    phase: str = ""
    conditions: tuple[Condition, ...] = ()
    deprecated: Deprecated = Deprecated()


class Machine(KubeObject, frozen=True):
    spec: MachineSpec = MachineSpec()
    status: MachineStatus = MachineStatus()

    @property
    def is_deleting(self) -> bool:
        return self.metadata.deletion_timestamp is not None

    @property
    def node_is_healthy(self) -> bool:
        """As Cluster API sees it, in whichever cluster that Node is."""
        return any(
            c.type in ("NodeHealthy", "NodeReady") and c.status == "True" for c in self.status.conditions
        )


class MachineTemplate(Model, frozen=True):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)
    spec: MachineSpec = MachineSpec()


class ScalableSpec(Model, frozen=True):
    replicas: int | None = None
    cluster_name: str = ""
    template: MachineTemplate = msgspec.field(default_factory=MachineTemplate)


class ScalableStatus(Model, frozen=True):
    replicas: int = 0


class Scalable(KubeObject, frozen=True):
    """A MachineDeployment, a MachineSet or a MachinePool."""

    spec: ScalableSpec = msgspec.field(default_factory=ScalableSpec)
    status: ScalableStatus = ScalableStatus()

    @property
    def replicas(self) -> int:
        return self.spec.replicas or 0


def id_of(kind: str, obj: KubeObject) -> str:
    return f"{kind}/{obj.key}"


def owner_id(obj: KubeObject, kind: str) -> str:
    """The id of its owner of that kind, or else empty."""
    names = (owner.name for owner in obj.metadata.owner_references if owner.kind == kind)
    return next((f"{kind}/{obj.namespace}/{name}" for name in names), "")


def read(annotations: Mapping[str, str], key: str, parse: Callable[[str], Value]) -> Value | None:
    if key not in annotations:
        return None
    try:
        return parse(annotations[key])
    except ValueError as error:
        raise ValueError(f"annotation {key} is {annotations[key]!r}: {error}") from None


def count(text: str) -> int:
    if not _COUNT.fullmatch(text):
        raise ValueError("write a whole number, 0 or more")
    return int(text)


def is_selected(scalable: Scalable, config: ClusterApiConfig) -> bool:
    metadata = scalable.metadata
    if _PAUSED in metadata.annotations or metadata.deletion_timestamp:
        return False
    cluster = scalable.spec.cluster_name or metadata.labels.get(f"{config.api_group}/cluster-name")
    return not config.discovery or any(
        term.namespace in ("", metadata.namespace)
        and term.cluster_name in ("", cluster)
        and has_labels(metadata.labels, term.labels)
        for term in config.discovery
    )


def bounds(scalable: Scalable, api_group: str) -> tuple[int, int]:
    """A maximum of 0 means that it is not autoscaled."""
    prefix, annotations = f"{api_group}/cluster-api-autoscaler-node-group", scalable.metadata.annotations
    least, most = (read(annotations, f"{prefix}-{end}-size", count) or 0 for end in ("min", "max"))
    if least > most:
        raise ValueError(f"annotation {prefix}-min-size is {least}, above its max-size of {most}")
    return least, most


def options(scalable: Scalable, api_group: str) -> tuple[GroupOptions, list[str]]:
    return options_in(
        scalable.metadata.annotations, f"{api_group}/autoscaling-options-", "annotation", NUMBERS
    )
