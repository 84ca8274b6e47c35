"""Simulates removing several nodes in order. Each uses up capacity and budgets before the next."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.cluster.drain_settings import Outcome
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.requests import effective_requests
from taintwise_simulator.scale_down.built_in_rules import eviction_refusal
from taintwise_simulator.scale_down.holds import KEPT_FOR, PROTECTED_BY, SCALE_DOWN_DISABLED
from taintwise_simulator.scale_down.report import DrainReport, NodeDrain, NodeReason, PodDrain, Unremovable
from taintwise_simulator.scale_down.rules import Chain
from taintwise_simulator.scale_down.status import Context
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation


def annotation_reasons(node: Node) -> Iterator[NodeReason]:
    annotations = node.metadata.annotations
    if annotations.get(SCALE_DOWN_DISABLED) == "true":
        why = f", for drain rule {annotations[PROTECTED_BY]}" if PROTECTED_BY in annotations else ""
        why += f", for {annotations[KEPT_FOR]}" if KEPT_FOR in annotations else ""
        message = f"it is annotated {SCALE_DOWN_DISABLED}{why}"
        yield NodeReason(Unremovable.SCALE_DOWN_DISABLED_ANNOTATION, SCALE_DOWN_DISABLED, message)


def size_reasons(group: NodeGroup, size_without_it: int) -> Iterator[NodeReason]:
    if size_without_it < group.min_size:
        message = f"group {group.id} would shrink to {size_without_it}, below its minimum of {group.min_size}"
        yield NodeReason(Unremovable.NODE_GROUP_MIN_SIZE_REACHED, group.id, message)


def pod_reasons(pods: Sequence[PodDrain]) -> Iterator[NodeReason]:
    if blocker := next((pod for pod in pods if pod.outcome is Outcome.BLOCK_DRAIN), None):
        message = f"rule {blocker.rule} blocks pod {blocker.pod}: {blocker.message}"
        yield NodeReason(Unremovable.BLOCKED_BY_POD, blocker.pod, message)
    if unplaced := [pod.pod for pod in pods if pod.needs_destination and not pod.destination]:
        others = f" and {len(unplaced) - 1} more" if len(unplaced) > 1 else ""
        message = f"no node that stays is sure to take pod {unplaced[0]}{others}"
        yield NodeReason(Unremovable.NO_PLACE_TO_MOVE_PODS, unplaced[0], message)
    if awaited := next((pod for pod in pods if pod.outcome is Outcome.WAIT_FOR_COMPLETION), None):
        message = f"rule {awaited.rule} waits for pod {awaited.pod} to complete"
        yield NodeReason(Unremovable.BLOCKED_BY_ON_COMPLETION_POD, awaited.pod, message)


def drain_warnings(cluster: Cluster, nodes: Sequence[NodeDrain]) -> Iterator[str]:
    yield from (warning.message for warning in cluster.rules.warnings)
    if cluster.groups and (ungrouped := [node.node for node in nodes if not node.node_group]):
        yield f"the autoscaler removes no node that is outside its groups: {', '.join(ungrouped)}"
    yield from dict.fromkeys(_rules_the_autoscaler_ignores(cluster, nodes))


def _rules_the_autoscaler_ignores(cluster: Cluster, nodes: Sequence[NodeDrain]) -> Iterator[str]:
    options = cluster.settings.drain
    custom = {rule.name for rule in options.rules}
    built_in = Chain(replace(cluster.settings, drain=replace(options, rules=())))
    context = Context(cluster.snapshot, cluster.settings, cluster.now)
    for entry in (entry for node in nodes for entry in node.pods if entry.rule in custom):
        rule, status = built_in.decide(cluster.snapshot.of(Pod)[entry.pod], context)
        if status.outcome.holds_node and not entry.outcome.holds_node:
            yield f"rule {entry.rule} lets pod {entry.pod} go, but the autoscaler's own rule {rule} keeps it"
        elif entry.outcome.holds_node and not status.outcome.holds_node and not options.protect_nodes:
            yield f"the autoscaler ignores rule {entry.rule} unless drain.protectNodes is on"


class UnknownNodeError(ValueError):
    pass


def drain(cluster: Cluster, node_names: Sequence[str]) -> DrainReport:
    names = list(dict.fromkeys(node_names))
    if unknown := [name for name in names if name not in cluster.snapshot.of(Node)]:
        raise UnknownNodeError(f"there is no node named {', '.join(unknown)}")
    removal = _Removal(cluster, names)
    nodes = tuple(removal.judge(name) for name in names)
    return DrainReport(nodes, tuple(drain_warnings(cluster, nodes)))


class _Removal:
    def __init__(self, cluster: Cluster, names: Sequence[str]) -> None:
        self._cluster, self._nodes = cluster, cluster.snapshot.of(Node)
        self._simulation = Simulation(cluster)
        self._chain = Chain(cluster.settings)
        self._context = Context(cluster.snapshot, cluster.settings, cluster.now)
        self._group_of = {name: group for group in cluster.groups.values() for name in group.nodes}
        self._arriving = {name for group in cluster.groups.values() for name in group.arriving}
        self._gone = {name for name, node in self._nodes.items() if node.is_being_deleted}
        self._pods = {name: self._pods_on(name) for name in names}
        # A named node may receive pods only once it is known to stay, as these are from the start.
        decided = {name: self._decide(name) for name in names}
        self._kept = {name: pods for name, pods in decided.items() if self._must_stay(name, pods)}
        self._leaving = set(names) - self._kept.keys()
        self._move([pod for name in sorted(self._gone - set(names)) for pod in self._evicted_from(name)])

    def judge(self, name: str) -> NodeDrain:
        before = self._simulation.checkpoint()
        decided = self._kept.get(name) or self._decide(name)
        to_move = [pod for pod, entry in decided if entry.needs_destination]
        pods = self._with_destinations(name, decided, to_move)
        reasons = (*self._own_reasons(name), *pod_reasons(pods))
        risky: list[str] = []
        # A node that only waits for pods to complete is on its way out, and uses up room and budgets.
        if all(reason.code is Unremovable.BLOCKED_BY_ON_COMPLETION_POD for reason in reasons):
            risky = self._context.budgets.spend(to_move)
            self._simulation.remove_node(name)
            self._gone.add(name)
        else:
            self._simulation.roll_back(before)
            self._leaving.discard(name)
        group = self._group_of.get(name)
        return NodeDrain(name, group.id if group else "", not reasons, reasons, tuple(risky), tuple(pods))

    def _pods_on(self, name: str) -> list[Pod]:
        """Bound pods, even expendable ones, and nominated pods."""
        pods = (*self._cluster.snapshot.pods_by_node.get(name, ()), *self._simulation.pods_on(name))
        return [pod for _, pod in sorted({pod.key: pod for pod in pods}.items())]

    def _decide(self, name: str) -> list[tuple[Pod, PodDrain]]:
        return [(pod, self._decision_on(pod)) for pod in self._pods[name]]

    def _decision_on(self, pod: Pod) -> PodDrain:
        if self._cluster.settings.is_expendable(pod):
            return PodDrain(pod.key, Outcome.SKIP_DRAIN, "", "it is expendable, so no rule is asked")
        rule, status = self._chain.decide(pod, self._context)
        if status.outcome is Outcome.DRAIN_OK and (refusal := eviction_refusal(pod, self._context)):
            rule, status = "PDB", refusal
        moves = status.outcome is Outcome.DRAIN_OK and not pod.is_daemon
        return PodDrain(pod.key, status.outcome, rule, status.message, status.reason, moves)

    def _must_stay(self, name: str, decided: Sequence[tuple[Pod, PodDrain]]) -> bool:
        is_blocked = any(entry.outcome is Outcome.BLOCK_DRAIN for _, entry in decided)
        return is_blocked or any(self._own_reasons(name))

    def _own_reasons(self, name: str) -> Iterator[NodeReason]:
        yield from annotation_reasons(self._nodes[name])
        if (group := self._group_of.get(name)) and name not in self._gone:
            staying = group.nodes.keys() - self._gone - {name}
            yield from size_reasons(group, len(staying) + group.upcoming - len(group.arriving))

    def _evicted_from(self, name: str) -> list[Pod]:
        """The pods that need another node, of a node that the autoscaler is already draining."""
        pods = self._simulation.remove_node(name)
        return [pod for pod in pods if pod.is_workload and not pod.metadata.deletion_timestamp]

    def _with_destinations(
        self, name: str, decided: Sequence[tuple[Pod, PodDrain]], to_move: Sequence[Pod]
    ) -> list[PodDrain]:
        # The emptied node stays in the simulation, as it does in a real drain: topology spread counts it.
        for pod, _ in decided:
            self._simulation.remove_pod(pod)
        packer, destinations = self._move(to_move, away_from=name)
        unplaced = {pod.key: packer.refusals(pod) or () for pod in to_move if pod.key not in destinations}
        return [
            replace(entry, destination=destinations.get(entry.pod, ""), refusals=unplaced.get(entry.pod, ()))
            for _, entry in decided
        ]

    def _move(self, pods: Sequence[Pod], away_from: str = "") -> tuple[Packer, dict[str, str]]:
        closed = {away_from, *self._leaving, *self._gone, *self._arriving}
        names = self._simulation.node_names() if pods else ()
        packer = Packer(self._simulation, (n for n in names if n not in closed and is_up(self._nodes[n])))
        return packer, packer.place_all(sorted(pods, key=hardest_first))


def is_up(node: Node) -> bool:
    """A node that was written by hand may have no conditions."""
    return node.is_ready or node.ready_condition is None


def hardest_first(pod: Pod) -> tuple[int, int, int]:
    requests = effective_requests(pod)
    return -len(pod.spec.resource_claims), -len(requests), -requests.get("cpu", 0)
