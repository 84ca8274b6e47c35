"""Runs every check, beginning with what the API server serves and allows."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.node import Node
from taintwise_simulator.reports.doctor import autoscaler
from taintwise_simulator.reports.doctor.csi import check_csi
from taintwise_simulator.reports.doctor.deployment import Autoscaler
from taintwise_simulator.reports.doctor.nodes import check_groups, check_provider_ids, check_starting
from taintwise_simulator.reports.doctor.report import (
    Check,
    CheckResult,
    Diagnosis,
    Facts,
    Finding,
    Right,
    Severity,
)
from taintwise_simulator.reports.doctor.rules import check_rules

_LIVE = "run it with --kubeconfig, or with --server against a server on a real cluster"
_DEVICE_API = "resource.k8s.io/v1"


def check_rights(facts: Facts) -> Iterator[Finding]:
    finding = partial(Finding, Check.RBAC)
    who, denied, doubt = facts.access
    verbs: dict[Right, list[str]] = defaultdict(list)
    for right in denied:
        verbs[right._replace(verb="")].append(right.verb)
    for right, missing in verbs.items():
        where = f" in namespace {right.namespace}" if right.namespace else ""
        rule = (
            f'{{apiGroups: ["{right.group}"], resources: [{right.resource}], verbs: [{", ".join(missing)}]}}'
        )
        yield finding(
            Severity.ERROR if right.essential else Severity.WARNING,
            right.resource,
            f"{who} may not {' or '.join(missing)} {right.resource}{where}, so {right.loss}",
            f"add {rule} to a {f'Role{where}' if where else 'ClusterRole'} that is bound to it",
        )
    for kind, fault in facts.unread.items():
        fix = "grant list and watch on it if that is forbidden, and else look at the API server"
        yield finding(Severity.ERROR if fault.grave else Severity.WARNING, kind, fault.message, fix)
    if not who:
        yield finding(Severity.UNCHECKED, "rights", doubt or "there is no API server to ask", _LIVE)
    elif doubt:
        yield finding(Severity.UNCHECKED, "rights", doubt, "ask the running server with --server")


def check_api_versions(facts: Facts) -> Iterator[Finding]:
    finding = partial(Finding, Check.API_VERSIONS)
    for fault in facts.undecodable:
        yield finding(
            Severity.WARNING, fault.subject, fault.message, "correct the object, or upgrade taintwise"
        )
    if facts.served is None:
        yield finding(Severity.UNCHECKED, "API", "no API server was read", _LIVE)
        return
    if not (slices := facts.served["ResourceSlice"]):
        message = "the cluster serves no ResourceSlices, so it has no DRA devices"
        yield finding(Severity.ERROR, "ResourceSlice", message, "upgrade Kubernetes to 1.34 or later")
    elif slices != _DEVICE_API:
        message = f"the cluster serves {slices} only, and autoscalers from 1.34 on read {_DEVICE_API}"
        yield finding(Severity.WARNING, "ResourceSlice", message, "upgrade Kubernetes to 1.34 or later")
    if not facts.served["DeviceTaintRule"]:
        yield finding(
            Severity.WARNING,
            "DeviceTaintRule",
            "the cluster serves no DeviceTaintRules, so only drivers can taint devices",
            "for rules, turn on the feature gate DRADeviceTaints (from 1.35 also DRADeviceTaintRules), "
            "and with --runtime-config resource.k8s.io/v1alpha3 (from 1.36 v1beta2)",
        )


_ON_NODES = (Check.PROVIDER_IDS, Check.NODE_GROUPS, Check.STARTING_NODES)
# By kind, the checks that would judge an empty list if it could not be read.
_READERS = {
    "Deployment": autoscaler.CHECKS,
    "Node": _ON_NODES,
    "ResourceSlice": (Check.NODE_GROUPS, Check.RULES, Check.STARTING_NODES),
    "DeviceTaintRule": (Check.RULES,),
}


def diagnose(cluster: Cluster, facts: Facts, autoscalers: Sequence[Autoscaler]) -> Diagnosis:
    blind = {check: kind for kind, checks in _READERS.items() if kind in facts.unread for check in checks}
    findings = [f for f in _findings(cluster, facts, autoscalers) if f.check not in blind]
    findings += [
        Finding(check, Severity.UNCHECKED, kind, f"{kind}s could not be read", "fix the finding under RBAC")
        for check, kind in blind.items()
    ]
    ranked = sorted(dict.fromkeys(findings), key=lambda f: (-f.severity.rank, list(Check).index(f.check)))
    gravest = {finding.check: finding.severity for finding in reversed(ranked)}
    return Diagnosis(
        tuple(CheckResult(check, gravest.get(check, Severity.OK)) for check in Check), tuple(ranked)
    )


def _nothing_to_judge(cluster: Cluster) -> Iterator[Finding]:
    """A real cluster may be empty, but files without a Node are more likely not the cluster."""
    if cluster.snapshot.server_version is None and not cluster.snapshot.of(Node):
        fix = "name the cluster with --kubeconfig, --server or -f"
        for check in (Check.PROVIDER_IDS, Check.RULES, Check.STARTING_NODES):
            yield Finding(check, Severity.UNCHECKED, "Node", "the input holds no Node", fix)


def _findings(cluster: Cluster, facts: Facts, autoscalers: Sequence[Autoscaler]) -> Iterator[Finding]:
    if not autoscalers:
        yield from autoscaler.no_autoscaler()
    for each in autoscalers:
        yield from autoscaler.check_autoscaler(each, cluster, facts)
    yield from _nothing_to_judge(cluster)
    yield from check_rights(facts)
    yield from check_api_versions(facts)
    yield from check_provider_ids(cluster, facts)
    yield from check_groups(cluster, facts)
    yield from check_csi(cluster, facts, autoscalers)
    yield from check_rules(cluster)
    yield from check_starting(cluster, facts)
