"""Compares a cluster with what it would be once some DeviceTaintRules are applied."""

import math
from collections import Counter
from collections.abc import Sequence

from msgspec.structs import replace

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.taint import untolerated
from taintwise_simulator.planning.report import PodPlan
from taintwise_simulator.preview.aftermath import aftermath, is_recreated
from taintwise_simulator.preview.evictions import Evictor, Victim
from taintwise_simulator.preview.reach import new_nodes, published_devices, tainted_devices
from taintwise_simulator.preview.report import Eviction, Preview, PreviewedRule
from taintwise_simulator.preview.warnings import eviction_warnings, is_unrestricted, rule_warnings
from taintwise_simulator.taints.rules import RuleSet

_FIRST_RELEASE_RESTAMPING = (1, 36)


class PreviewError(ValueError):
    """The rules cannot be previewed as they are given."""


def preview(cluster: Cluster, rules: Sequence[DeviceTaintRule]) -> Preview:
    """As if the rules were applied now. Raises PreviewError, or FieldError as `plan` does."""
    _check(rules)
    snapshot = cluster.snapshot
    after = cluster.with_objects(_as_stored(rule, cluster) for rule in rules)
    own = RuleSet(rules, snapshot.of(DeviceClass), snapshot.server_version)
    published = published_devices(cluster)
    devices = tuple(tainted_devices(own, published))
    evictor = Evictor(after, published)
    victims = evictor.victims({rule.name for rule in rules})
    result = aftermath(cluster, after, [victim.pod for victim in victims])
    warnings = (
        *(warning for rule in rules for warning in rule_warnings(rule, devices)),
        *eviction_warnings(rules, victims, evictor),
        *(warning.message for warning in after.rules.warnings),
    )
    return Preview(
        rules=tuple(_describe(rule, cluster) for rule in rules),
        devices=devices,
        evictions=tuple(_eviction(victim, result.plans[victim.pod.key], cluster) for victim in victims),
        stranded=result.stranded,
        scale_ups=result.scale_ups,
        scale_ups_without_rules=result.scale_ups_before,
        new_nodes=tuple(new_nodes(cluster, own, rules)),
        warnings=warnings,
    )


def _check(rules: Sequence[DeviceTaintRule]) -> None:
    if not rules:
        raise PreviewError("there is no DeviceTaintRule to preview")
    name, count = Counter(rule.name for rule in rules).most_common(1)[0]
    if count > 1:
        raise PreviewError(f"{count} DeviceTaintRules are named {name}; give each its own name")


def _as_stored(rule: DeviceTaintRule, cluster: Cluster) -> DeviceTaintRule:
    """Tolerations count from `timeAdded`, which a changed rule keeps. From 1.36 a new effect resets it."""
    standing = cluster.snapshot.of(DeviceTaintRule).get(rule.name)
    if standing is None or rule.spec.taint.time_added not in (None, standing.spec.taint.time_added):
        return rule
    version = cluster.snapshot.server_version
    restamps = version is not None and version[:2] >= _FIRST_RELEASE_RESTAMPING
    is_new_effect = rule.spec.taint.effect != standing.spec.taint.effect
    added = None if restamps and is_new_effect else standing.spec.taint.time_added
    return replace(rule, spec=replace(rule.spec, taint=replace(rule.spec.taint, time_added=added)))


def _describe(rule: DeviceTaintRule, cluster: Cluster) -> PreviewedRule:
    replaces = rule.name in cluster.snapshot.of(DeviceTaintRule)
    return PreviewedRule(rule.name, str(rule.spec.taint), replaces, is_unrestricted(rule))


def _eviction(victim: Victim, plan: PodPlan, cluster: Cluster) -> Eviction:
    pod, cause = victim.pod, victim.cause
    return Eviction(
        pod=pod.key,
        node=pod.spec.node_name,
        rule=cause.rule,
        claim=cause.claim.key,
        device=str(cause.result.id),
        at=victim.at.replace(microsecond=0),
        after_seconds=math.ceil((victim.at - cluster.now).total_seconds()),
        already_due=victim.already_due,
        recreated=is_recreated(pod),
        may_return=not untolerated((cause.taint,), cause.requested_tolerations),
        verdict=plan.verdict,
        destination=plan.node,
        node_group=plan.node_group,
        reasons=plan.reasons,
    )
