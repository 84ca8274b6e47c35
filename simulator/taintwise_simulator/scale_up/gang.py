"""Plans a gang whole or not at all, over existing, ordered and new nodes."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.scale_up.costs import Costs
from taintwise_simulator.scale_up.equivalence import equivalence_groups, priority_of
from taintwise_simulator.scale_up.limits import ClusterQuota
from taintwise_simulator.scale_up.pending import why_no_new_node
from taintwise_simulator.scale_up.planner import Planner, Scope, scale_ups_of, whole_cluster
from taintwise_simulator.scale_up.report import Plan, PodPlan, Verdict
from taintwise_simulator.scale_up.unserved import ask_groups
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.templates.anonymise import is_stand_in
from taintwise_simulator.workloads.pod_groups import Gang

SERVED = (Verdict.FITS_NOW, Verdict.NEEDS_NODES)


def plan_gang(simulation: Simulation, gang: Gang, on_step: Callable[[], None] = lambda: None) -> Plan:
    """Serves at least `min_count` of the gang's pods within `maxSize` and `limits`, or else none.

    The answer keeps the pods' order. What it places and adds stays in the simulation, and a gang that is not
    served leaves nothing there. `on_step` may raise, to end the work.
    """
    if gang.held:
        verdict = Verdict.CANNOT_FIT if gang.held.code is Code.MISSING_OBJECT else Verdict.IGNORED
        return Plan(tuple(PodPlan(pod.key, verdict, (gang.held,)) for pod in gang.pods), ())
    search, start = _Search(simulation, gang, on_step), simulation.checkpoint()
    best = search.best()
    plans = search.explained(best)
    if best.served < gang.min_count:
        simulation.roll_back(start)
        return Plan(_refused(gang, plans, best.served), ())
    return Plan(plans, scale_ups_of(simulation.cluster, best.planner.bought, plans))


class _Attempt(NamedTuple):
    scope: Scope
    order: Sequence[Pod]
    planner: Planner
    served: int


class _Search:
    """Packing is greedy, so a gang that is not served whole is tried again in other ways."""

    def __init__(self, simulation: Simulation, gang: Gang, on_step: Callable[[], None]) -> None:
        self._simulation, self._gang, self._on_step = simulation, gang, on_step
        self._cluster, self._start = simulation.cluster, simulation.checkpoint()
        self._quota = ClusterQuota(simulation)
        self._pods = sorted(gang.pods, key=self._rank)
        self._all_wait = all(why_no_new_node(pod, self._cluster) for pod in gang.pods)
        self._latest: _Attempt | None = None
        self._unknown_domains: list[str] = []  # groups whose new nodes may get any value of the topology key

    def best(self) -> _Attempt:
        """The simulation is left as that attempt leaves it."""
        best: _Attempt | None = None
        for attempt in self._attempts():
            best = max(best, attempt, key=self._merit) if best else attempt
            if sum(p.verdict is Verdict.FITS_NOW for p in best.planner.plans.values()) == len(self._pods):
                break
        assert best is not None
        return best if best is self._latest else self._attempt(best.scope, best.order)

    def explained(self, attempt: _Attempt) -> tuple[PodPlan, ...]:
        left = [pod for pod in self._pods if pod.key not in attempt.planner.plans]
        attempt.planner.explain(self._pods)
        plans = attempt.planner.plans
        pod_groups = equivalence_groups(self._simulation, left)
        answers = ask_groups(self._simulation, [alike.pods[0] for alike in pod_groups])
        for alike, answer in zip(pod_groups, answers, strict=True):
            more = tuple(self._why_not(id_, attempt.scope).in_group(id_) for id_ in answer.open_to_it)
            own = plans[alike.pods[0].key]
            verdict = Verdict.UNKNOWN if any(reason.is_undecided for reason in more) else own.verdict
            plans |= {pod.key: PodPlan(pod.key, verdict, (*more, *own.reasons)) for pod in alike.pods}
        return tuple(plans[pod.key] for pod in self._gang.pods)

    def _why_not(self, group_id: str, scope: Scope) -> Reason:
        """For a group that is below its maximum size, and whose new node the pod fits."""
        gang = self._gang
        if not gang.may_scale_up:
            return because(
                Code.PROVISIONING_REQUEST, subject=gang.name, detail="only checks for existing room"
            )
        if limit := self._quota.reached(group_id):
            return because(Code.CLUSTER_LIMIT, subject=limit.name)
        if group_id in self._unknown_domains:
            return because(Code.NOT_MODELLED, detail=f"which {gang.topology_key} a new node gets")
        if gang.topology_key and group_id not in scope.groups:
            message = f"a new node is not in the same {gang.topology_key} as the rest of {gang.name}"
            return Reason(Code.POD_AFFINITY, message, subject=gang.topology_key)
        return because(Code.NOT_MODELLED, detail=f"every way to spread {gang.name} over the groups")

    def _rank(self, pod: Pod) -> tuple[int, ...]:
        """The largest first, so that a launcher does not take the room that a worker needs."""
        pod_class = self._simulation.prepare(pod).pod_class
        requests = pod_class.requirements.requests
        extended = sum(amount for name, amount in requests.items() if "/" in name)
        sizes = (pod_class.may_need_devices, extended, requests.get("cpu", 0), requests.get("memory", 0))
        return -priority_of(pod), *(-size for size in sizes)

    def _attempts(self) -> Iterator[_Attempt]:
        for scope in self._domains():
            yield (first := self._attempt(scope))
            if first.served < self._gang.min_count and self._rank(self._pods[0]) != self._rank(
                self._pods[-1]
            ):
                yield self._attempt(scope, self._pods[::-1])
            if first.served < len(self._pods) and first.planner.bought and len(scope.groups) > 1:
                # A cheap group of small nodes may use up a limit, or room that only some of the pods can use.
                for group_id in sorted(first.planner.bought):
                    yield self._attempt(scope._replace(groups=[g for g in scope.groups if g != group_id]))
                for group_id in scope.groups if self._quota.applies else ():
                    yield self._attempt(scope._replace(groups=[group_id]))

    def _attempt(self, scope: Scope, order: Sequence[Pod] = ()) -> _Attempt:
        self._on_step()
        self._simulation.roll_back(self._start)
        headroom = self._quota.headroom if self._gang.may_scale_up else lambda _: 0
        planner = Planner(self._simulation, scope, headroom, self._on_step)
        planner.place(order or self._pods, with_delay=self._all_wait)
        self._latest = _Attempt(
            scope, order, planner, sum(plan.verdict in SERVED for plan in planner.plans.values())
        )
        return self._latest

    def _merit(self, attempt: _Attempt) -> tuple[float, ...]:
        plans, bought = attempt.planner.plans.values(), attempt.planner.bought
        costs = self._costs if bought else {}
        verdicts = Counter(plan.verdict for plan in plans)
        cost = sum(costs[group_id] * nodes for group_id, nodes in bought.items())
        return attempt.served, verdicts[Verdict.UNKNOWN], -cost, verdicts[Verdict.FITS_NOW]

    @cached_property
    def _costs(self) -> Mapping[str, float]:
        return Costs(self._cluster).among(self._cluster.templates)

    def _domains(self) -> list[Scope]:
        whole, key = whole_cluster(self._simulation), self._gang.topology_key
        if not key:
            return [whole]
        nodes, groups = defaultdict[str | None, list[str]](list), defaultdict[str | None, list[str]](list)
        for name in whole.nodes:
            nodes[self._simulation.node(name).labels.get(key)].append(name)
        for group_id, template in sorted(self._cluster.templates.items()):
            value = template.machine.node.labels.get(key)
            varies = key in template.varying_labels | template.uneven_labels
            if varies or (value and (is_stand_in(value) or value == template.machine.node.name)):
                self._unknown_domains.append(group_id)
            else:
                groups[value].append(group_id)
        known = self._cluster.snapshot.of(Node)
        taken = {known[name].labels.get(key) for name in self._gang.running_on if name in known}
        values = sorted(value for value in taken or {*nodes, *groups} if value is not None)
        return [Scope(nodes[value], groups[value]) for value in values] or [Scope((), ())]


def _refused(gang: Gang, plans: Sequence[PodPlan], served: int) -> tuple[PodPlan, ...]:
    """Each pod that had a place gets the reasons of the first that had none."""
    unserved = [plan for plan in plans if plan.verdict not in SERVED]
    unsure = [plan for plan in unserved if plan.verdict is not Verdict.CANNOT_FIT]
    may_fit = served + len(unsure) >= gang.min_count
    cause = next(iter(unsure if may_fit else [p for p in unserved if p.verdict is Verdict.CANNOT_FIT]), None)
    verdict = cause.verdict if cause else Verdict.CANNOT_FIT
    shared = cause.reasons if cause else ()
    short = because(
        Code.GANG_DOES_NOT_FIT, subject=gang.name, needed=str(gang.min_count), available=str(served)
    )
    head = () if may_fit else (short,)
    return tuple(
        PodPlan(plan.pod, verdict, (*head, *(plan.reasons if plan.verdict is verdict else shared)))
        for plan in plans
    )
