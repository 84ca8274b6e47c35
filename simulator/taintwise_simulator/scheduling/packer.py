"""First fit for many pods. A node that refuses a pod for good is never asked about an alike pod again."""

from collections import Counter, deque
from collections.abc import Hashable, Iterable, Sequence

from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Fit, Reason, judgement_of
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters.inter_pod_state import CycleState
from taintwise_simulator.scheduling.pod_class import PodClass
from taintwise_simulator.scheduling.simulation import Simulation

# Every waiting pod carries the summary, and a large cluster has hundreds of rules.
NAMED_DEVICE_TAINTS = 5


class RefusalSummary:
    """Refusals that differ only in their amounts count as one."""

    def __init__(self) -> None:
        # Nodes mostly give the very same answers: the first node that gave each, and how many did.
        self._answers: dict[tuple[Reason, ...], tuple[str, int]] = {}

    def copy(self) -> "RefusalSummary":
        copied = RefusalSummary()
        copied._answers.update(self._answers)
        return copied

    def add(self, reasons: Iterable[Reason], node: str, nodes: int = 1) -> None:
        answer = tuple(reasons)
        first, before = self._answers.get(answer) or (node, 0)
        self._answers[answer] = first, before + nodes

    def summary(self) -> tuple[Reason, ...]:
        """The device taints that are on the fewest nodes share one reason."""
        rare = self._rare_taints()
        others = Reason(
            Code.DEVICE_TAINT, f"devices carry one of {len(rare)} other taints, not tolerated either"
        )
        entries: dict[Hashable, tuple[Reason, str, int]] = {}
        for answer, (node, nodes) in self._answers.items():
            reasons = judgement_of(answer).reasons
            named = [reason for reason in reasons if _kind_of(reason) not in rare]
            for reason in named if len(named) == len(reasons) else (*named, others):
                first, first_node, before = entries.get(_kind_of(reason)) or (reason, node, 0)
                entries[_kind_of(reason)] = first, first_node, before + nodes
        return tuple(reason.on_node(node, nodes) for reason, node, nodes in entries.values())

    def _rare_taints(self) -> set[Hashable]:
        spread: Counter[Hashable] = Counter()
        for answer, (_, nodes) in self._answers.items():
            for reason in answer:
                if reason.code is Code.DEVICE_TAINT:
                    spread[_kind_of(reason)] += nodes
        rare = spread.most_common()[NAMED_DEVICE_TAINTS:]
        return {kind for kind, _ in rare} if len(rare) > 1 else set()


def _kind_of(reason: Reason) -> Hashable:
    return reason.code, reason.request, reason.resource, reason.taint, reason.rule


_LASTING = (Code.POD_ANTI_AFFINITY, Code.EXISTING_ANTI_AFFINITY, Code.TOPOLOGY_LABEL)


class Packer:
    """Valid for as long as pods are only added to the simulation. `nodes` may be appended to."""

    def __init__(self, simulation: Simulation, nodes: Iterable[str]) -> None:
        self._simulation = simulation
        self.nodes = list(nodes)
        self._queues: dict[tuple[PodClass, CycleState | None], _Queue] = {}

    def place(self, pod: Pod) -> str | None:
        """Puts the pod on a node that it certainly fits, and returns that node."""
        if not self.nodes:
            return None
        pod_info = self._simulation.prepare(pod)
        node = self._queue(pod_info).find(self.nodes)
        if node:
            self._simulation.put(pod_info, node)
        return node

    def place_all(self, pods: Sequence[Pod]) -> dict[str, str]:
        """In order, and again for pods that others have since made room for. Returns nodes by pod key."""
        placements: dict[str, str] = {}
        while pods:
            placed = {pod.key: node for pod in pods if (node := self.place(pod))}
            placements |= placed
            left = [pod for pod in pods if pod.key not in placed] if placed else []
            pods = [pod for pod in left if pod.spec.affinity or pod.spec.topology_spread_constraints]
        return placements

    def refusals(self, pod: Pod) -> tuple[Reason, ...] | None:
        """Each kind of refusal once, with the number of nodes that gave it. None if the pod fits a node."""
        queue = self._queue(self._simulation.prepare(pod))
        return None if queue.find(self.nodes) else queue.summary()

    def _queue(self, pod_info: PodInfo) -> "_Queue":
        key = (pod_info.pod_class, self._simulation.inter_pod.cycle_state_of(pod_info.pod))
        return self._queues.get(key) or self._queues.setdefault(
            key, _Queue(self._simulation, pod_info, key[1])
        )


class _Queue:
    """The nodes that alike pods may still fit, in lanes of nodes that share their topology domains."""

    def __init__(self, simulation: Simulation, pod_info: PodInfo, cycle_state: CycleState | None) -> None:
        self._simulation, self._pod_info, self._cycle_state = simulation, pod_info, cycle_state
        self._lanes: dict[Hashable, deque[str]] = {}
        self._turns: deque[Hashable] = deque()
        self._known_nodes = 0
        self._refused = RefusalSummary()
        self._stuck_at: int | None = None  # the number of moves when no lane took the pod
        self._summary: tuple[Reason, ...] | None = None

    def find(self, nodes: list[str]) -> str | None:
        self._take_in(nodes)
        moves = len(self._simulation.inter_pod.moves)
        if not self._turns or self._stuck_at == moves:
            return None
        self._summary = None
        for _ in range(len(self._turns)):
            lane = self._lanes[self._turns[0]]
            if node := self._first_fit(lane):
                return node
            if lane:
                self._turns.rotate(-1)
            else:
                del self._lanes[self._turns.popleft()]
        self._stuck_at = moves
        return None

    def summary(self) -> tuple[Reason, ...]:
        if self._summary is None:
            refused = self._refused.copy()
            for lane in self._lanes.values():
                refused.add(self._inter_pod_refusals(lane[0]), lane[0], len(lane))
            self._summary = refused.summary()
        return self._summary

    def _take_in(self, nodes: list[str]) -> None:
        if self._known_nodes == len(nodes):
            return
        fresh, self._known_nodes, self._stuck_at = nodes[self._known_nodes :], len(nodes), None
        if self._cycle_state is None:
            self._lane(()).extend(fresh)
            return
        keys = self._cycle_state.topology_keys
        for node in map(self._simulation.node, fresh):
            # First, so that other pods are not blamed for a node that the pod could never use.
            judgement = judgement_of(tuple(self._pod_info.pod_class.requirements.refusals(node)))
            if judgement.fit is Fit.DOES_NOT_FIT:
                self._refused.add(judgement.reasons, node.name)
            else:
                self._lane(tuple(map(node.labels.get, keys))).append(node.name)

    def _lane(self, domains: Hashable) -> deque[str]:
        if domains not in self._lanes:
            self._lanes[domains] = deque()
            self._turns.append(domains)
        return self._lanes[domains]

    def _first_fit(self, lane: deque[str]) -> str | None:
        refusals = self._inter_pod_refusals(lane[0])
        if refusals and refusals[0].code in _LASTING:
            self._refused.add(refusals, lane[0], len(lane))
            lane.clear()
        return None if refusals else self._simulation.first_fit(self._pod_info, lane, self._refused.add)

    def _inter_pod_refusals(self, name: str) -> list[Reason]:
        return self._simulation.inter_pod_refusals(self._pod_info, self._cycle_state, name)
