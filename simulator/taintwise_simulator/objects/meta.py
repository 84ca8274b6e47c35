"""The bases of all data types, and the metadata that every Kubernetes object shares."""

from datetime import datetime
from typing import Annotated, Any, TypeAlias

import msgspec

from taintwise_simulator.objects.times import clamp_field

Manifest: TypeAlias = dict[str, Any]
# A model passes each such field to `clamp_field`.
Time: TypeAlias = Annotated[datetime, msgspec.Meta(tz=True)]


class Model(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Part of a Kubernetes object. Snapshots share these, so their dicts are never changed."""


class Setting(msgspec.Struct, frozen=True, rename="camel", forbid_unknown_fields=True):
    """Part of the configuration file, where an unknown key is a mistake."""


class Report(msgspec.Struct, frozen=True, rename="camel"):
    """Part of an answer. Its JSON has every field, even an empty one."""


class OwnerReference(Model, frozen=True):
    kind: str = ""
    name: str = ""
    api_version: str = ""
    uid: str = ""
    controller: bool = False


class ObjectMeta(Model, frozen=True):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""
    creation_timestamp: Time | None = None
    deletion_timestamp: Time | None = None
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner_references: tuple[OwnerReference, ...] = ()

    def __post_init__(self) -> None:
        clamp_field(self, "creation_timestamp")
        clamp_field(self, "deletion_timestamp")

    @property
    def controller(self) -> OwnerReference | None:
        return next((owner for owner in self.owner_references if owner.controller), None)


class Condition(Model, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: Time | None = None

    def __post_init__(self) -> None:
        clamp_field(self, "last_transition_time")


def find_condition(conditions: tuple[Condition, ...], type_: str) -> Condition | None:
    return next((condition for condition in conditions if condition.type == type_), None)


def object_key(namespace: str, name: str) -> str:
    return f"{namespace}/{name}" if namespace else name


class KubeObject(Model, frozen=True):
    metadata: ObjectMeta = msgspec.field(default_factory=ObjectMeta)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def namespace(self) -> str:
        return self.metadata.namespace

    @property
    def key(self) -> str:
        return object_key(self.metadata.namespace, self.metadata.name)
