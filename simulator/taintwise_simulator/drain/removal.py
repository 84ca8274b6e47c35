"""Judges the removal of several nodes, in order. What one uses up is missing for the next."""

from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.drain.chain import Chain
from taintwise_simulator.drain.reasons import annotation_reasons, pod_reasons, size_reasons
from taintwise_simulator.drain.report import DrainReport, NodeDrain, NodeReason, PodDrain, Unremovable
from taintwise_simulator.drain.status import Context
from taintwise_simulator.drain.warnings import drain_warnings
from taintwise_simulator.drain_settings import Outcome
from taintwise_simulator.fit.requests import effective_requests
from taintwise_simulator.fit.simulation import Simulation
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.planning.packer import Packer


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
        # A named node takes pods only once it is known to stay. For these, that is from the start.
        decided = {name: self._decide(name) for name in names}
        self._kept = {name: pods for name, pods in decided.items() if self._must_stay(name, pods)}
        self._leaving = set(names) - self._kept.keys()
        self._move([pod for name in sorted(self._gone - set(names)) for pod in self._evicted_from(name)])

    def judge(self, name: str) -> NodeDrain:
        before = self._simulation.checkpoint()
        decided = self._kept.get(name) or self._decide(name)
        movers = [pod for pod, entry in decided if entry.needs_destination]
        pods = self._with_destinations(name, decided, movers)
        reasons = (*self._own_reasons(name), *pod_reasons(pods))
        risky: list[str] = []
        # A node that only waits for pods to complete is on its way out, and uses up room and budgets.
        if all(reason.code is Unremovable.BLOCKED_BY_ON_COMPLETION_POD for reason in reasons):
            risky = self._context.budgets.spend(movers)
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
        """Of a node that the autoscaler is draining already, the pods that will want room elsewhere."""
        pods = self._simulation.remove_node(name)
        return [pod for pod in pods if pod.is_workload and not pod.metadata.deletion_timestamp]

    def _with_destinations(
        self, name: str, decided: Sequence[tuple[Pod, PodDrain]], movers: Sequence[Pod]
    ) -> list[PodDrain]:
        # The emptied node stays in the simulation, as it does in a real drain: topology spread counts it.
        for pod, _ in decided:
            self._simulation.remove_pod(pod)
        packer, homes = self._move(movers, away_from=name)
        homeless = {pod.key: packer.refusals(pod) or () for pod in movers if pod.key not in homes}
        return [
            replace(entry, destination=homes.get(entry.pod, ""), refusals=homeless.get(entry.pod, ()))
            for _, entry in decided
        ]

    def _move(self, pods: Sequence[Pod], away_from: str = "") -> tuple[Packer, dict[str, str]]:
        closed = {away_from, *self._leaving, *self._gone, *self._arriving}
        names = self._simulation.node_names() if pods else ()
        packer = Packer(self._simulation, (n for n in names if n not in closed and _is_up(self._nodes[n])))
        return packer, packer.place_all(sorted(pods, key=_hardest_first))


def _is_up(node: Node) -> bool:
    """A node that was written by hand may have no conditions."""
    return node.is_ready or node.ready_condition is None


def _hardest_first(pod: Pod) -> tuple[int, int, int]:
    requests = effective_requests(pod)
    return -len(pod.spec.resource_claims), -len(requests), -requests.get("cpu", 0)
