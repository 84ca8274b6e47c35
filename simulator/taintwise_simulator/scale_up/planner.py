"""Packs pods on existing nodes, then on ordered ones, and adds nodes for the rest."""

from collections import Counter
from collections.abc import Callable, Container, Iterable, Mapping, Sequence
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Fit, Reason, because, judgement_of
from taintwise_simulator.scale_up.allocation_errors import Aborts
from taintwise_simulator.scale_up.equivalence import PodEquivalenceGroup, equivalence_groups
from taintwise_simulator.scale_up.estimator import buy_nodes
from taintwise_simulator.scale_up.pending import is_marked_unschedulable, why_no_new_node
from taintwise_simulator.scale_up.report import PodPlan, ScaleUp, Verdict
from taintwise_simulator.scale_up.unserved import ask_groups
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation


class Scope(NamedTuple):
    """Where pods may go."""

    nodes: Sequence[str]  # of the snapshot
    groups: Sequence[str]  # whose new nodes count


def whole_cluster(simulation: Simulation) -> Scope:
    groups = simulation.cluster.groups
    arriving = {name for group in groups.values() for name in group.arriving}
    nodes = [name for name in simulation.node_names() if name not in arriving]
    return Scope([name for name in nodes if simulation.new_node_group(name) is None], sorted(groups))


def scale_ups_of(cluster: Cluster, nodes: Mapping[str, int], plans: Iterable[PodPlan]) -> tuple[ScaleUp, ...]:
    """`nodes` are those to add, by group."""
    pods = Counter(each.node_group for each in plans if not awaits_ordered_node(each))

    def scale_up(group_id: str, count: int) -> ScaleUp:
        price = cluster.groups[group_id].hourly_price
        return ScaleUp(group_id, count, pods[group_id], None if price is None else round(price * count, 9))

    return tuple(scale_up(*entry) for entry in sorted(nodes.items()))


def awaits_ordered_node(plan: PodPlan) -> bool:
    return bool(plan.reasons) and plan.reasons[0].code is Code.UPCOMING_NODE


class Planner:
    """Each step takes the pods that have no verdict yet, and gives some of them one."""

    def __init__(
        self,
        simulation: Simulation,
        scope: Scope,
        headroom: Callable[[str], int] | None = None,
        on_step: Callable[[], None] = lambda: None,
    ) -> None:
        """`headroom` says how many more nodes a group may get, if that is less than its maximum allows."""
        self._simulation, self._scope, self._headroom, self._on_step = simulation, scope, headroom, on_step
        self._existing = Packer(simulation, scope.nodes)
        self._refusals: dict[str, tuple[Reason, ...]] = {}  # of the existing nodes, by pod
        self.plans: dict[str, PodPlan] = {}
        self.bought: Counter[str] = Counter()

    def place(self, pods: Sequence[Pod], *, with_delay: bool = True) -> None:
        """In their order. Without `with_delay`, nodes are added for a pod however young it is."""
        self._rule_out(equivalence_groups(self._simulation, pods))
        self._use_existing_nodes(self._open(pods))
        self._on_step()
        self._use_new_nodes(self._open(pods))
        for pod in pods:
            is_open = pod.is_daemon or (with_delay and pod.key not in self.plans)
            if is_open and (reason := why_no_new_node(pod, self._simulation.cluster)):
                self._settle([pod], Verdict.IGNORED, (reason,))
        self._buy(self._open(pods))

    def explain(self, pods: Sequence[Pod]) -> None:
        """Gives a verdict to those that `place` has left without one."""
        pod_groups = equivalence_groups(self._simulation, self._open(pods))
        answers = ask_groups(self._simulation, [alike.pods[0] for alike in pod_groups])
        for alike, (from_groups, _) in zip(pod_groups, answers, strict=True):
            reasons = (*from_groups, *self._refusals[alike.pods[0].key])
            is_undecided = any(reason.is_undecided for reason in reasons)
            self._settle(alike.pods, Verdict.UNKNOWN if is_undecided else Verdict.CANNOT_FIT, reasons)

    def _open(self, pods: Iterable[Pod]) -> list[Pod]:
        return [pod for pod in pods if pod.key not in self.plans] if self.plans else list(pods)

    def _settle(self, pods: Iterable[Pod], verdict: Verdict, reasons: tuple[Reason, ...]) -> None:
        self.plans |= {pod.key: PodPlan(pod.key, verdict, reasons) for pod in pods}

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
            self.plans[key] = PodPlan(key, Verdict.FITS_NOW, node=node)
        for pod in self._open(pods):
            reasons = self._refusals[pod.key] = self._existing.refusals(pod) or ()
            # It may fit now, so a purchase would be a guess, unless the scheduler has said that it does not.
            if any(reason.is_undecided for reason in reasons) and not is_marked_unschedulable(pod):
                self._settle([pod], Verdict.UNKNOWN, reasons)

    def _use_new_nodes(self, pods: list[Pod]) -> None:
        """Those that are ordered, and those that were added for other pods."""
        ordered = set(self._simulation.add_upcoming_nodes())
        packer = Packer(self._simulation, self._new_nodes() if pods else ())
        while placed := packer.place_all(pods):
            # With those pods in their zones, spread and affinity may allow existing nodes again.
            placed |= self._existing.place_all([p for p in pods if p.key not in placed and _has_terms(p)])
            self._await(placed, ordered)
            pods = [pod for pod in self._open(pods) if _has_terms(pod)]

    def _buy(self, pods: list[Pod]) -> None:
        if not pods:
            return
        existing = [*self._existing.nodes, *self._new_nodes()]
        purchase = buy_nodes(
            self._simulation, pods, self._scope.groups, self._on_step, existing, self._headroom
        )
        self.bought += purchase.nodes
        left = [pod for pod in pods if purchase.homes and pod.key not in purchase.homes and _has_terms(pod)]
        self._await(purchase.homes | self._existing.place_all(left), ordered=())

    def _new_nodes(self) -> list[str]:
        simulation, groups = self._simulation, set(self._scope.groups)
        return [name for name in simulation.node_names() if simulation.new_node_group(name) in groups]

    def _await(self, placed: dict[str, str], ordered: Container[str]) -> None:
        """A pod on an existing node waits for the new node of the pod that was placed before it."""
        group_of = self._simulation.new_node_group
        awaited = next(filter(group_of, placed.values()), "")
        for key, node in placed.items():
            awaited = node if group_of(node) else awaited
            group_id, reasons = (awaited and group_of(awaited)) or "", self._refusals[key]
            if awaited in ordered:
                reasons = (because(Code.UPCOMING_NODE).in_group(group_id),)
            self.plans[key] = PodPlan(
                key, Verdict.NEEDS_NODES, reasons, "" if node == awaited else node, group_id
            )


def _has_terms(pod: Pod) -> bool:
    return bool(pod.spec.affinity or pod.spec.topology_spread_constraints)
