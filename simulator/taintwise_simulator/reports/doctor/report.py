"""The answer of `taintwise doctor`, and the facts that its checks need beyond the cluster's objects."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.meta import Report


class WantedFlag(NamedTuple):
    name: str
    value: str
    any_value: bool = False  # `value` only shows the form of a path or an address
    is_default: bool = False  # so it may be left out


class Right(NamedTuple):
    verb: str
    group: str
    resource: str
    namespace: str
    loss: str  # what happens without it
    essential: bool


class Access(NamedTuple):
    who: str = ""  # whose rights were reviewed
    denied: Sequence[Right] = ()
    doubt: str = ""  # why that is not the whole answer


class KnownMachine(NamedTuple):
    node_group: str
    provider_id: str
    node: str  # empty if none was found
    is_running: bool


class Fault(NamedTuple):
    subject: str
    message: str
    grave: bool = True


@dataclass(frozen=True)
class Facts:
    wanted_flags: Callable[[Settings, bool], Sequence[WantedFlag]]  # with or without the view
    has_config: bool = True
    access: Access = Access()
    # By kind, the API version in use, or "" for none. None: the API server was not asked.
    served: Mapping[str, str] | None = None
    unread: Mapping[str, Fault] = field(default_factory=dict)  # by kind
    undecodable: Sequence[Fault] = ()
    machines: Sequence[KnownMachine] | None = None  # None: the back end was not asked
    group_faults: Sequence[Fault] = ()
    brakes: Sequence[Fault] = ()
    set_up_findings: Sequence["Finding"] = ()  # about the configuration, and a back end that did not open


class Check(StrEnum):
    AUTOSCALER_FLAGS = "AUTOSCALER_FLAGS"
    AUTOSCALER_VERSION = "AUTOSCALER_VERSION"
    EXPANDER_ORDER = "EXPANDER_ORDER"
    RBAC = "RBAC"
    API_VERSIONS = "API_VERSIONS"
    PROVIDER_IDS = "PROVIDER_IDS"
    NODE_GROUPS = "NODE_GROUPS"
    RULES = "RULES"
    STARTING_NODES = "STARTING_NODES"


class Severity(StrEnum):
    """From the lightest to the gravest."""

    OK = "OK"
    UNCHECKED = "UNCHECKED"
    WARNING = "WARNING"
    ERROR = "ERROR"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Finding(Report, frozen=True):
    check: Check
    severity: Severity
    subject: str
    message: str
    fix: str


class CheckResult(Report, frozen=True):
    check: Check
    severity: Severity


class Diagnosis(Report, frozen=True):
    checks: tuple[CheckResult, ...]
    findings: tuple[Finding, ...]
