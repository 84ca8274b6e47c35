"""The answer of `taintwise doctor`."""

from enum import StrEnum

from taintwise_simulator.objects.meta import Report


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
