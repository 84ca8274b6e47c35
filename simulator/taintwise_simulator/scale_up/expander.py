"""Judges the autoscaler's scale-up options again, with what it does not know about devices."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.dra.extended_resources import without_stand_in_resources
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.scale_up.costs import Costs, rounded
from taintwise_simulator.scale_up.counting import can_count, count_placed
from taintwise_simulator.scale_up.equivalence import equivalence_groups, priority_of
from taintwise_simulator.scale_up.estimator import Purchase, buy_nodes
from taintwise_simulator.scale_up.gang import plan_gang
from taintwise_simulator.scale_up.pending import other_scheduler, unbound_pods, why_ignored
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.workloads.pod_groups import Gang, find_gangs

_PODS_PER_STEP = 100


class Option(NamedTuple):
    group_id: str
    node_count: int
    pods: Sequence[Pod]
    node: Node | None  # what the autoscaler takes a new node to be


class Finding(NamedTuple):
    group_id: str
    node_count: int
    helped: int  # pods that certainly fit the new nodes, and nothing better
    undecided: bool  # whether it may help others
    reasons: tuple[Reason, ...]  # why it does not, or may not, help the others

    @property
    def is_vetoed(self) -> bool:
        return not self.helped and not self.undecided


def unjudged(group_id: str, cause: Reason) -> Finding:
    return Finding(group_id, 0, 0, True, (cause,))


def best_groups(findings: Sequence[Finding], cluster: Cluster) -> list[str]:
    """Of the highest rank that helps: the cheapest for each pod, and those that we cannot call worse."""
    ranks = {f.group_id: cluster.groups.get(f.group_id, NodeGroup(f.group_id)).rank for f in findings}
    if helping := [ranks[finding.group_id] for finding in findings if finding.helped]:
        findings = [f for f in findings if ranks[f.group_id] >= max(helping)]
    helpful = [finding for finding in findings if finding.helped]
    costs = Costs(cluster).among(finding.group_id for finding in helpful)
    rates = {f.group_id: rounded(costs[f.group_id] * f.node_count / f.helped) for f in helpful}
    least = min(rates.values(), default=0.0)
    return [f.group_id for f in findings if f.undecided or rates.get(f.group_id) == least]


def groups_awaiting_first_node(cluster: Cluster) -> list[str]:
    """The autoscaler has no node of these to copy, so it offers no second one until the first is up."""
    return [
        group.id
        for group in cluster.groups.values()
        if group.upcoming and all(node.state is not NodeState.TYPICAL for node in group.nodes.values())
    ]


class OptionJudge:
    """For the options of one request."""

    def __init__(
        self,
        cluster: Cluster,
        offered: Collection[str],
        awaited: Iterable[str],
        on_step: Callable[[], None],
        just_arrived: Iterable[str] = (),
    ) -> None:
        """`offered` has the keys of the pods in any option. `on_step` may raise, to end the work.

        `just_arrived` are nodes that the autoscaler may still have seen starting. They count as ordered ones.
        """
        self._cluster, self._awaited, self._on_step = cluster, sorted(awaited), on_step
        self._simulation, self._untouched = Simulation(cluster), Simulation(cluster)
        self._hopeless: dict[str, tuple[Gang, Reason] | None] = {}  # by pod, its gang if that cannot fit
        arriving = {name for group in cluster.groups.values() for name in group.arriving}
        arrived = sorted(name for name in set(just_arrived) - arriving if name in cluster.snapshot.of(Node))
        self._upcoming = [*arrived, *self._simulation.add_upcoming_nodes()]
        if self._upcoming:
            # The autoscaler has left out the pods that it expects on ordered nodes. They come first there.
            others = [pod for pod in unbound_pods(cluster) if pod.key not in offered]
            self._pack([pod for pod in others if not why_ignored(pod, cluster)], self._upcoming)

    def judge(self, option: Option) -> Finding:
        if option.group_id not in self._cluster.templates:
            return self._judge_blindly(option)
        reasons: list[Reason] = []
        with self._simulation.trial():
            pods = self._own_pods(option, reasons)
            pods = self._without_hopeless_gangs(pods, option, reasons)
            self._evict_drained(pods)
            if len(left := self._pack(pods, self._upcoming)) < len(pods):
                reasons.append(because(Code.UPCOMING_NODE))
            left = self._not_worth_waiting(left, option.group_id, reasons)
            like, count = self._new_node(option), max(option.node_count, 1)
            unhelped = self._pack_new_nodes(left, option.group_id, like, min(count, len(left)))
            reasons += self._refusals(unhelped, option.group_id, like)
        undecided = not option.pods or any(map(_leaves_doubt, reasons))
        return Finding(
            option.group_id, count, len(left) - len(unhelped), undecided, tuple(dict.fromkeys(reasons))
        )

    def _judge_blindly(self, option: Option) -> Finding:
        reasons: list[Reason] = []
        if self._own_pods(option, reasons) or not option.pods:
            return unjudged(option.group_id, because(Code.NO_TEMPLATE))
        return Finding(option.group_id, option.node_count, 0, False, tuple(dict.fromkeys(reasons)))

    def _own_pods(self, option: Option, reasons: list[Reason]) -> list[Pod]:
        allows = self._cluster.settings.allows_scheduler_of
        reasons += (other_scheduler(pod) for pod in option.pods if not allows(pod))
        return [pod for pod in option.pods if allows(pod)]

    def _without_hopeless_gangs(self, pods: list[Pod], option: Option, reasons: list[Reason]) -> list[Pod]:
        """The autoscaler buys in rounds, so what counts is whether the gang can fit at all."""
        unseen = [pod for pod in pods if pod.key not in self._hopeless]
        self._hopeless |= dict.fromkeys(pod.key for pod in unseen)
        for gang in find_gangs(unseen, self._cluster.snapshot):
            refusal = self._why_hopeless(gang)
            self._hopeless |= dict.fromkeys(
                (pod.key for pod in gang.pods), (gang, refusal) if refusal else None
            )
        found = {entry[0].name: entry for pod in pods if (entry := self._hopeless[pod.key])}
        dropped: set[str] = set()
        for gang, why in found.values():
            if not self._knows_better(option, gang):
                reasons.append(why)
                dropped.update(pod.key for pod in gang.pods)
        return [pod for pod in pods if pod.key not in dropped]

    def _why_hopeless(self, gang: Gang) -> Reason | None:
        """Judged alone, since other pending pods may never take the room."""
        if gang.held or any(pod.spec.node_name for pod in gang.pods):
            return None  # The scheduler has tried these pods or placed them, so our cache may lag.
        with self._untouched.trial():
            plans = plan_gang(self._untouched, gang, self._on_step).pods
        reasons = {reason for plan in plans for reason in plan.reasons}
        if any(reason.code is Code.MISSING_OBJECT for reason in reasons):
            return None
        return next((reason for reason in reasons if reason.code is Code.GANG_DOES_NOT_FIT), None)

    def _knows_better(self, option: Option, gang: Gang) -> bool:
        """Whether the autoscaler's idea of a new node holds more of the gang's pods than our template."""
        simulation, like = self._untouched, self._new_node(option)
        with simulation.trial():
            ours, theirs = (simulation.add_node(option.group_id, like=node) for node in (None, like))
            return any(
                simulation.count_copies(alike.pods[0], theirs) > simulation.count_copies(alike.pods[0], ours)
                for alike in equivalence_groups(simulation, gang.pods)
            )

    def _evict_drained(self, pods: list[Pod]) -> None:
        """The autoscaler also buys for the pods of nodes that it is draining. Theirs will be new claims."""
        nodes = self._cluster.snapshot.of(Node)
        for pod in pods:
            if pod.spec.node_name in nodes and nodes[pod.spec.node_name].is_being_deleted:
                self._simulation.remove_pod(pod)

    def _pack(self, pods: Sequence[Pod], nodes: Sequence[str]) -> list[Pod]:
        """Returns the pods that find no place."""
        if not nodes:
            return list(pods)
        packer, homes = Packer(self._simulation, nodes), dict[str, str]()
        ranked = sorted(pods, key=lambda pod: -priority_of(pod))
        for start in range(0, len(ranked), _PODS_PER_STEP):
            self._on_step()
            homes |= packer.place_all(ranked[start : start + _PODS_PER_STEP])
        return [pod for pod in pods if pod.key not in homes]

    def _pack_new_nodes(self, pods: list[Pod], group_id: str, like: Node | None, nodes: int) -> list[Pod]:
        """Alike pods go together, as in the autoscaler's own estimate. Returns those that find no place."""
        if not pods:
            return []
        simulation = self._simulation
        first = simulation.add_node(group_id, like=like)
        pod_groups = sorted(equivalence_groups(simulation, pods), key=lambda alike: -alike.priority)
        if can_count(simulation, pod_groups, first):
            counts = count_placed(simulation, pod_groups, first, nodes)
            return [
                pod for alike, count in zip(pod_groups, counts, strict=True) for pod in alike.pods[count:]
            ]
        others = [simulation.add_node(group_id, like=like) for _ in range(nodes - 1)]
        return self._pack([pod for alike in pod_groups for pod in alike.pods], [first, *others])

    def _not_worth_waiting(self, pods: list[Pod], group_id: str, reasons: list[Reason]) -> list[Pod]:
        """Leaves out the pods that a better group serves, once the autoscaler can see that it does."""
        groups = self._cluster.groups
        rivals = [id_ for id_ in self._awaited if id_ != group_id and id_ in self._cluster.templates]
        rivals = [
            id_ for id_ in rivals if not groups[id_].outage and groups[id_].rank >= groups[group_id].rank
        ]
        if not rivals:
            return pods
        theirs = self._try_buying(pods, rivals)
        ours = self._try_buying([pod for pod in pods if pod.key in theirs.homes], [group_id])
        costs = Costs(self._cluster).among([group_id, *theirs.nodes])
        outranked = any(groups[id_].rank > groups[group_id].rank for id_ in theirs.nodes)
        if not ours.homes or (not outranked and _rate(theirs, costs) >= _rate(ours, costs)):
            return pods
        reasons += (because(Code.BETTER_GROUP_AWAITED, subject=rival) for rival in theirs.nodes)
        return [pod for pod in pods if pod.key not in theirs.homes]

    def _try_buying(self, pods: list[Pod], group_ids: list[str]) -> Purchase:
        with self._simulation.trial():
            return buy_nodes(self._simulation, pods, group_ids, self._on_step)

    def _new_node(self, option: Option) -> Node | None:
        template = self._cluster.templates[option.group_id]
        return option.node and without_stand_in_resources(
            option.node, template, self._cluster.snapshot.of(DeviceClass)
        )

    def _refusals(self, pods: list[Pod], group_id: str, like: Node | None) -> list[Reason]:
        """On an empty node, so that no pod's want of room hides that it cannot be judged."""
        if not pods:
            return []
        node, reasons = self._simulation.add_node(group_id, like=like), list[Reason]()
        for alike in equivalence_groups(self._simulation, pods):
            self._on_step()
            reasons += self._simulation.judge(alike.pods[0], node).reasons
        return reasons


def _leaves_doubt(reason: Reason) -> bool:
    """The autoscaler found what the pod refers to, so our cache may simply lag behind its own."""
    return reason.is_undecided or reason.code is Code.MISSING_OBJECT


def _rate(purchase: Purchase, costs: Mapping[str, float]) -> float:
    return rounded(sum(costs[id_] * nodes for id_, nodes in purchase.nodes.items()) / len(purchase.homes))
