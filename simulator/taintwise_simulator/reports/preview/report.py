"""The answer of `taintwise preview`."""

from datetime import datetime

from taintwise_simulator.objects.meta import Report
from taintwise_simulator.objects.reasons import Reason
from taintwise_simulator.scale_up.report import ScaleUp, Verdict


class PreviewedRule(Report, frozen=True):
    rule: str
    taint: str
    replaces: bool  # a rule of this name exists
    unrestricted: bool  # its selector is empty or absent


class TaintedDevice(Report, frozen=True):
    rule: str
    driver: str
    pool: str
    device: str
    node: str


class NewNode(Report, frozen=True):
    """What a rule does to each new node of a group."""

    rule: str
    node_group: str
    devices: int
    tainted: int


class Eviction(Report, frozen=True):
    pod: str  # namespace/name
    node: str
    rule: str
    claim: str
    device: str  # driver/pool/device
    at: datetime  # if the rules are applied now
    after_seconds: int
    already_due: bool  # a taint that is there already evicts it too
    recreated: bool  # a controller makes a new pod in its place
    may_return: bool  # its claim tolerates the taint, so the new pod may get a tainted device again
    # Where a pod like it would go, as in a plan.
    verdict: Verdict
    destination: str
    node_group: str
    reasons: tuple[Reason, ...]


class Preview(Report, frozen=True):
    rules: tuple[PreviewedRule, ...]
    devices: tuple[TaintedDevice, ...]
    evictions: tuple[Eviction, ...]
    stranded: tuple[str, ...]  # pending pods that have a place, or would get one, only without the rules
    scale_ups: tuple[ScaleUp, ...]  # for the recreated pods and those that are pending already
    scale_ups_without_rules: tuple[ScaleUp, ...]
    new_nodes: tuple[NewNode, ...]
    overdrawn_budgets: tuple[str, ...]
    broken_gangs: tuple[str, ...]
    removable_nodes: tuple[str, ...]  # with tainted devices, and then unneeded
    warnings: tuple[str, ...]
