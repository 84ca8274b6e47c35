"""Compares a cluster with what it would be once some DeviceTaintRules are applied."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.taint import untolerated
from taintwise_simulator.reports.preview.evictions import Evictor, Victim
from taintwise_simulator.reports.preview.fallout import broken_gangs, overdrawn_budgets, removals
from taintwise_simulator.reports.preview.reach import new_nodes, published_devices, tainted_devices
from taintwise_simulator.reports.preview.report import Eviction, Preview, PreviewedRule
from taintwise_simulator.reports.preview.warnings import eviction_warnings, is_unrestricted, rule_warnings
from taintwise_simulator.scale_up.pending import unbound_pods
from taintwise_simulator.scale_up.plan import plan, plan_pods
from taintwise_simulator.scale_up.report import PodPlan, ScaleUp, Verdict
from taintwise_simulator.scale_up.unapplied_daemons import place_unapplied_daemons
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.workloads.unapplied import unapplied_pods

_SERVED = (Verdict.FITS_NOW, Verdict.NEEDS_NODES)


class Aftermath(NamedTuple):
    plans: dict[str, PodPlan]
    stranded: tuple[str, ...]
    scale_ups: tuple[ScaleUp, ...]
    scale_ups_before: tuple[ScaleUp, ...]
    refilled: set[str]  # the existing nodes that get a pending or recreated pod


def is_recreated(pod: Pod) -> bool:
    return pod.metadata.controller is not None and not pod.is_mirror


def aftermath(before: Cluster, after: Cluster, evicted: Sequence[Pod]) -> Aftermath:
    earlier = plan(before)
    verdicts = {entry.pod: entry.verdict for entry in earlier.pods}
    unbound = (*unbound_pods(after), *(each.pod for each in unapplied_pods(after.snapshot).pods))
    pending = [pod for pod in unbound if verdicts[pod.key] is not Verdict.IGNORED]
    simulation = Simulation(after)
    place_unapplied_daemons(simulation)
    for pod in evicted:
        simulation.remove_pod(pod)
    later = plan_pods(simulation, [*pending, *(pod for pod in evicted if _is_helped(pod, after))])
    # Nothing is bought for the others, but the answer still says whether they would fit.
    others = plan_pods(simulation, [pod for pod in evicted if not _is_helped(pod, after)])
    stranded = (e.pod for e in later.pods if verdicts.get(e.pod) in _SERVED and e.verdict not in _SERVED)
    plans = {entry.pod: entry for entry in (*later.pods, *others.pods)}
    return Aftermath(
        plans, tuple(sorted(stranded)), later.scale_ups, earlier.scale_ups, {e.node for e in later.pods}
    )


def _is_helped(pod: Pod, cluster: Cluster) -> bool:
    settings = cluster.settings
    return is_recreated(pod) and settings.allows_scheduler_of(pod) and not settings.is_expendable(pod)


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
    evicted = [victim.pod for victim in victims]
    result = aftermath(cluster, after, evicted)
    budgets, gangs = overdrawn_budgets(cluster, evicted), broken_gangs(cluster, evicted)
    blocking = {rule.name for rule in rules if rule.spec.taint.blocks}
    removed = removals(
        after, {each.node for each in devices if each.rule in blocking}, evicted, result.refilled
    )
    warnings = (
        *(warning for rule in rules for warning in rule_warnings(rule, devices)),
        *eviction_warnings(rules, victims, evictor),
        *budgets.values(),
        *gangs.values(),
        *removed.warnings(),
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
        overdrawn_budgets=tuple(budgets),
        broken_gangs=tuple(gangs),
        removable_nodes=removed.soon,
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
