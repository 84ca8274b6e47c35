"""The bases of all data types, and the metadata and times that every Kubernetes object shares.

Kubernetes stores any time, and serves years such as 10000 and -1, which Python cannot hold.
"""

import re
from datetime import UTC, datetime
from typing import Annotated, Any, TypeAlias, TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import force_setattr

# A duration is at most 292 years, and a year before 1000 is not written with four digits.
EARLIEST, LATEST = datetime(1300, 1, 1, tzinfo=UTC), datetime(9000, 1, 1, tzinfo=UTC)
_FAR_TIME = (
    r"(-\d{4,12}|0\d{3}|1[0-2]\d\d|9\d{3}|\d{5,12})-\d\d-\d\dT\d\d:\d\d:\d\d(?:\.\d{1,9})?(?:Z|[+-]\d\d:\d\d)"
)
_FAR_TEXT = re.compile(_FAR_TIME, re.ASCII)
_FAR_JSON = re.compile(f'":"{_FAR_TIME}"'.encode())
_TIME_KEY = re.compile(r"time|timeAdded|[a-zA-Z]+(?:Time|Timestamp)")


def clamp_field(model: Struct, name: str) -> None:
    time = getattr(model, name)
    if time is not None and not EARLIEST.year <= time.year < LATEST.year:
        force_setattr(model, name, EARLIEST if time.year < EARLIEST.year else LATEST)


def clamp_text(key: object, text: str) -> str:
    """For the value of any key of a manifest."""
    far = _FAR_TEXT.fullmatch(text)
    if far is None or not _TIME_KEY.fullmatch(str(key)):
        return text
    return f"{EARLIEST if int(far[1]) < EARLIEST.year else LATEST:%Y-%m-%dT%H:%M:%SZ}"


def clamp_json(body: bytes) -> bytes:
    """For compact JSON that others will read: Go refuses a whole list if one year is not of four digits."""

    def clamped(found: re.Match[bytes]) -> bytes:
        key = body[body.rfind(b'"', 0, found.start()) + 1 : found.start()].decode()
        return f'":"{clamp_text(key, found[0][3:-1].decode())}"'.encode()

    return _FAR_JSON.sub(clamped, body)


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
        if self.deletion_timestamp:
            clamp_field(self, "deletion_timestamp")

    @property
    def controller(self) -> OwnerReference | None:
        for owner in self.owner_references:
            if owner.controller:
                return owner
        return None


class UntimedCondition(Model, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""


class Condition(UntimedCondition, frozen=True):
    last_transition_time: Time | None = None

    def __post_init__(self) -> None:
        clamp_field(self, "last_transition_time")


AnyCondition = TypeVar("AnyCondition", bound=UntimedCondition)


def find_condition(conditions: tuple[AnyCondition, ...], type_: str) -> AnyCondition | None:
    for condition in conditions:
        if condition.type == type_:
            return condition
    return None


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
        metadata = self.metadata  # As `object_key`, but a plan asks so often that the call would show.
        return f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name
