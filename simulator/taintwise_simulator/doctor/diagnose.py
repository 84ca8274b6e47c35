"""Runs every check."""

from collections.abc import Iterator, Sequence

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.doctor import autoscaler
from taintwise_simulator.doctor.access import check_api_versions, check_rights
from taintwise_simulator.doctor.csi import check_csi
from taintwise_simulator.doctor.deployment import Autoscaler
from taintwise_simulator.doctor.facts import Facts
from taintwise_simulator.doctor.groups import check_groups
from taintwise_simulator.doctor.nodes import check_provider_ids, check_starting
from taintwise_simulator.doctor.report import Check, CheckResult, Diagnosis, Finding, Severity
from taintwise_simulator.doctor.rules import check_rules
from taintwise_simulator.objects.node import Node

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
        Finding(check, Severity.UNCHECKED, kind, f"{kind}s could not be read", "mend the finding under RBAC")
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
