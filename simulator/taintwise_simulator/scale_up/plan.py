"""Packs pending pods on existing nodes, then on ordered ones, and picks scale-ups for the rest."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.meta import object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Fit, Reason, because, judgement_of
from taintwise_simulator.objects.selectors import NodeSelector
from taintwise_simulator.objects.storage import PersistentVolume, PersistentVolumeClaim
from taintwise_simulator.scale_up.allocation_errors import Aborts
from taintwise_simulator.scale_up.estimator import (
    PodEquivalenceGroup,
    buy_nodes,
    equivalence_groups,
    priority_of,
)
from taintwise_simulator.scale_up.pending import (
    is_marked_unschedulable,
    unbound_pods,
    why_ignored,
    why_no_new_node,
)
from taintwise_simulator.scale_up.report import Plan, PodPlan, ScaleUp, Verdict
from taintwise_simulator.scale_up.unapplied import place_unapplied_daemons, unapplied_pods
from taintwise_simulator.scale_up.unserved import ask_groups
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation


def label_warnings(cluster: Cluster, pods: Sequence[Pod], plan: Plan) -> list[str]:
    """`plan` is for `pods`, in their order."""
    doubtful = {
        id_: keys for id_, t in cluster.templates.items() if (keys := t.uneven_labels | t.varying_labels)
    }
    if not doubtful:
        return []
    # By the group that is bought from, and under "" for pods that no group takes.
    read: dict[str, set[str]] = defaultdict(set)
    for pod, planned in zip(pods, plan.pods, strict=True):
        if planned.verdict in (Verdict.NEEDS_NODES, Verdict.CANNOT_FIT):
            read[planned.node_group].update(_label_keys(pod, cluster))
    return [
        cluster.templates[id_].label_warning(key)
        for id_, keys in sorted(doubtful.items())
        for key in sorted(keys & (read[id_] | read[""]))
    ]


def _label_keys(pod: Pod, cluster: Cluster) -> Iterator[str]:
    spec = pod.spec
    yield from spec.node_selector
    yield from (
        c.topology_key for c in spec.topology_spread_constraints if c.when_unsatisfiable != "ScheduleAnyway"
    )
    for relation in (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ():
        yield from (term.topology_key for term in (relation.required if relation else ()))
    for selector in filter(None, _node_selectors(pod, cluster)):
        yield from (each.key for term in selector.node_selector_terms for each in term.match_expressions)


def _node_selectors(pod: Pod, cluster: Cluster) -> Iterator[NodeSelector | None]:
    if pod.spec.affinity and pod.spec.affinity.node_affinity:
        yield pod.spec.affinity.node_affinity.required
    for source in filter(None, (volume.persistent_volume_claim for volume in pod.spec.volumes)):
        claim = cluster.snapshot.of(PersistentVolumeClaim).get(object_key(pod.namespace, source.claim_name))
        volume = cluster.snapshot.of(PersistentVolume).get(claim.spec.volume_name) if claim else None
        if volume and volume.spec.node_affinity:
            yield volume.spec.node_affinity.required


def plan(cluster: Cluster) -> Plan:
    """For every pending pod, and the pods of workloads that are not applied yet. Raises FieldError."""
    pods = [(pod, None) for pod in sorted(unbound_pods(cluster), key=lambda pod: pod.key)]
    sorted_out = [
        (pod, held or why_ignored(pod, cluster)) for pod, held in (*pods, *unapplied_pods(cluster.snapshot))
    ]
    counted = [pod for pod, reason in sorted_out if reason is None]
    simulation = Simulation(cluster)
    if counted:
        place_unapplied_daemons(simulation)
    result = plan_pods(simulation, counted)
    planned = iter(result.pods)
    return replace(
        result,
        pods=tuple(
            PodPlan(pod.key, Verdict.IGNORED, (why,)) if why else next(planned) for pod, why in sorted_out
        ),
        warnings=(
            *(warning.message for warning in cluster.rules.warnings),
            *label_warnings(cluster, counted, result),
        ),
    )


def plan_pods(simulation: Simulation, pods: Sequence[Pod]) -> Plan:
    """Plans for these pods, which must be on no node, whatever their status. The answer keeps their order.

    The pods stay where the plan puts them, with the ordered and the new nodes: use `simulation.trial()` to
    take that back.
    """
    return _Planner(simulation).run(pods) if pods else Plan((), ())


def _has_terms(pod: Pod) -> bool:
    return bool(pod.spec.affinity or pod.spec.topology_spread_constraints)


class _Planner:
    """Each step takes the pods that have no verdict yet, and gives some of them one."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._cluster = simulation, simulation.cluster
        arriving = {name for group in self._cluster.groups.values() for name in group.arriving}
        nodes = [name for name in simulation.node_names() if name not in arriving]
        self._existing = Packer(
            simulation, (name for name in nodes if simulation.new_node_group(name) is None)
        )
        self._plans: dict[str, PodPlan] = {}
        self._refusals: dict[str, tuple[Reason, ...]] = {}  # of the existing nodes, by pod

    def run(self, pods: Sequence[Pod]) -> Plan:
        ranked = sorted(pods, key=lambda pod: -priority_of(pod))
        self._rule_out(equivalence_groups(self._simulation, ranked))
        self._use_existing_nodes(self._open(ranked))
        self._use_upcoming_nodes(self._open(ranked))
        for pod in ranked:
            is_open = pod.is_daemon or pod.key not in self._plans
            if is_open and (reason := why_no_new_node(pod, self._cluster)):
                self._settle([pod], Verdict.IGNORED, (reason,))
        scale_ups = self._buy(self._open(ranked))
        self._explain(self._open(ranked))
        return Plan(tuple(self._plans[pod.key] for pod in pods), scale_ups)

    def _open(self, pods: Iterable[Pod]) -> list[Pod]:
        return [pod for pod in pods if pod.key not in self._plans]

    def _settle(self, pods: Iterable[Pod], verdict: Verdict, reasons: tuple[Reason, ...]) -> None:
        self._plans |= {pod.key: PodPlan(pod.key, verdict, reasons) for pod in pods}

    def _rule_out(self, pod_groups: list[PodEquivalenceGroup]) -> None:
        """Pods that the scheduler will place nowhere, or may not, whatever room there is."""
        aborts = Aborts(self._simulation, self._existing.nodes)
        for alike in pod_groups:
            pod = alike.pods[0]
            pod_class = self._simulation.prepare(pod).pod_class
            if (obstacles := judgement_of(tuple(pod_class.obstacles))).fit is Fit.DOES_NOT_FIT:
                self._settle(alike.pods, Verdict.CANNOT_FIT, obstacles.reasons)
                continue
            abort = aborts.first(pod_class)
            if abort and self._fits_somewhere(pod):
                self._settle(alike.pods, Verdict.UNKNOWN, (abort,))

    def _fits_somewhere(self, pod: Pod) -> bool:
        return self._existing.refusals(pod) is None or bool(ask_groups(self._simulation, [pod])[0].open_to_it)

    def _use_existing_nodes(self, pods: list[Pod]) -> None:
        for key, node in self._existing.place_all(pods).items():
            self._plans[key] = PodPlan(key, Verdict.FITS_NOW, node=node)
        for pod in self._open(pods):
            reasons = self._refusals[pod.key] = self._existing.refusals(pod) or ()
            # It may fit now, so a purchase would be a guess, unless the scheduler has said that it does not.
            if any(reason.is_undecided for reason in reasons) and not is_marked_unschedulable(pod):
                self._settle([pod], Verdict.UNKNOWN, reasons)

    def _use_upcoming_nodes(self, pods: list[Pod]) -> None:
        simulation = self._simulation
        simulation.add_upcoming_nodes()
        packer = Packer(
            simulation, (name for name in simulation.node_names() if simulation.new_node_group(name))
        )
        while placed := packer.place_all(pods):
            # With those pods in their zones, spread and affinity may allow existing nodes again.
            placed |= self._existing.place_all([p for p in pods if p.key not in placed and _has_terms(p)])
            for key, (group_id, node) in self._awaited_groups(placed).items():
                reasons = (because(Code.UPCOMING_NODE).in_group(group_id),)
                self._plans[key] = PodPlan(key, Verdict.NEEDS_NODES, reasons, node, group_id)
            pods = [pod for pod in self._open(pods) if _has_terms(pod)]

    def _buy(self, pods: list[Pod]) -> tuple[ScaleUp, ...]:
        simulation = self._simulation
        ordered = [name for name in simulation.node_names() if simulation.new_node_group(name)]
        purchase = buy_nodes(
            simulation, pods, sorted(self._cluster.groups), existing=[*self._existing.nodes, *ordered]
        )
        left = [pod for pod in pods if purchase.homes and pod.key not in purchase.homes and _has_terms(pod)]
        served: Counter[str] = Counter()
        for key, (group_id, node) in self._awaited_groups(
            purchase.homes | self._existing.place_all(left)
        ).items():
            served[group_id] += 1
            self._plans[key] = PodPlan(key, Verdict.NEEDS_NODES, self._refusals[key], node, group_id)
        return tuple(self._scale_up(id_, nodes, served[id_]) for id_, nodes in sorted(purchase.nodes.items()))

    def _awaited_groups(self, placed: dict[str, str]) -> dict[str, tuple[str, str]]:
        """By pod, the group that it waits for, and its node if that exists.

        A pod on an existing node waits for the new node of the pod that was placed before it.
        """
        groups = {key: self._simulation.new_node_group(node) for key, node in placed.items()}
        latest, awaited = next(filter(None, groups.values()), ""), {}
        for key, group_id in groups.items():
            latest = group_id or latest
            awaited[key] = latest, "" if group_id else placed[key]
        return awaited

    def _scale_up(self, group_id: str, nodes: int, pods: int) -> ScaleUp:
        price = self._cluster.groups[group_id].hourly_price
        return ScaleUp(group_id, nodes, pods, None if price is None else round(price * nodes, 9))

    def _explain(self, pods: list[Pod]) -> None:
        pod_groups = equivalence_groups(self._simulation, pods)
        answers = ask_groups(self._simulation, [alike.pods[0] for alike in pod_groups])
        for alike, (from_groups, _) in zip(pod_groups, answers, strict=True):
            reasons = (*from_groups, *self._refusals[alike.pods[0].key])
            is_undecided = any(reason.is_undecided for reason in reasons)
            self._settle(alike.pods, Verdict.UNKNOWN if is_undecided else Verdict.CANNOT_FIT, reasons)
