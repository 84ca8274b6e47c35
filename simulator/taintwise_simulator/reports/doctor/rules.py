"""Finds DeviceTaintRules that do more than their author may have meant, or nothing."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.taint import NO_EXECUTE
from taintwise_simulator.reports.doctor.report import Check, Finding, Severity
from taintwise_simulator.reports.preview.reach import new_nodes
from taintwise_simulator.reports.preview.warnings import is_unrestricted
from taintwise_simulator.reports.wording import some
from taintwise_simulator.taints.classifier import TaintClass

_finding = partial(Finding, Check.RULES)
_NARROW = "name a pool in its deviceSelector, or delete it; `taintwise preview` shows what a change does"


def check_rules(cluster: Cluster) -> Iterator[Finding]:
    rules = [rule for _, rule in sorted(cluster.snapshot.of(DeviceTaintRule).items())]
    for name, message in cluster.rules.warnings:
        rule = cluster.snapshot.of(DeviceTaintRule)[name]
        is_grave = rule.spec.device_selector is None and rule.spec.taint.blocks
        fix = "write a deviceSelector that says what you mean, or delete the rule"
        yield _finding(Severity.ERROR if is_grave else Severity.WARNING, name, message, fix)
    pools = {slice_.spec.pool.name for slice_ in cluster.snapshot.of(ResourceSlice).values()}
    spoiled = defaultdict(list)
    for node in new_nodes(cluster, cluster.rules, rules):
        if node.tainted == node.devices:
            spoiled[node.rule].append(node.node_group)
    for rule in rules:
        if rule.pool is not None and rule.pool not in pools:
            message = f"DeviceTaintRule {rule.name} names the pool {rule.pool}, which does not exist"
            yield _finding(Severity.WARNING, rule.name, message, "correct the name, or delete the rule")
        elif rule.pool is None and rule.spec.device_selector and rule.spec.taint.blocks:
            yield from _wide_rule(rule, spoiled[rule.name], cluster)


def _wide_rule(rule: DeviceTaintRule, spoiled: list[str], cluster: Cluster) -> Iterator[Finding]:
    def finding(severity: Severity, problem: str) -> Finding:
        return _finding(severity, rule.name, f"DeviceTaintRule {rule.name} {problem}", _NARROW)

    if is_unrestricted(rule):
        yield finding(Severity.ERROR, "has an empty selector, so it taints every device of every driver")
    elif spoiled:
        yield finding(Severity.WARNING, f"taints every device of each new node of {some(spoiled)}")
    if rule.spec.taint.effect == NO_EXECUTE:
        yield finding(Severity.WARNING, "is NoExecute and names no pool, so it evicts pods on any node")
    if cluster.settings.taints.classify(rule.spec.taint.key) is TaintClass.STARTUP:
        yield finding(Severity.WARNING, "adds a startup taint and names no pool, so it is never lifted")
