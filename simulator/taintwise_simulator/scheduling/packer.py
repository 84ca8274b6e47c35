"""First fit for many pods. One node's refusal rules out all nodes that must refuse the pod as well."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass

from taintwise_simulator.cel import selector
from taintwise_simulator.dra.pending_claims import PendingClaims
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason
from taintwise_simulator.scheduling.bitsets import AmountIndex, Bitset, Partition, lowest
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters.inter_pod_state import CycleState
from taintwise_simulator.scheduling.filters.registry import Reads
from taintwise_simulator.scheduling.node_classes import NodeClasses
from taintwise_simulator.scheduling.pod_class import PodClass
from taintwise_simulator.scheduling.refusals import Refusals
from taintwise_simulator.scheduling.simulation import Simulation


class Packer:
    """Valid for as long as pods are only added to the simulation. `nodes` may be appended to."""

    def __init__(self, simulation: Simulation, nodes: Iterable[str]) -> None:
        self._simulation = simulation
        self.nodes = list(nodes)
        self._classes = NodeClasses(simulation, self.nodes)
        self._known = _KnownRefusals(simulation, self._classes)
        self._queues: dict[PodClass, _Queue] = {}
        self._domains: dict[Hashable, _Domains] = {}
        self._refusals: tuple[tuple[int, int], Refusals] | None = None  # with the moment that they are of

    def place(self, pod: Pod) -> str | None:
        """Puts the pod on the first node that it certainly fits, and returns that node."""
        if not self.nodes:
            return None
        pod_info = self._simulation.prepare(pod)
        node = self._find(pod_info, self._simulation.inter_pod.cycle_state_of(pod))
        if node:
            self._simulation.put(pod_info, node)
        return node

    def place_all(self, pods: Sequence[Pod]) -> dict[str, str]:
        """In order, and again for pods that others have since made room for. Returns nodes by pod key."""
        placements: dict[str, str] = {}
        while pods:
            placed = {pod.key: node for pod in pods if (node := self.place(pod))}
            placements |= placed
            with_terms = [pod for pod in pods if pod.spec.affinity or pod.spec.topology_spread_constraints]
            pods = [pod for pod in with_terms if pod.key not in placed] if placed else []
        return placements

    def refusals(self, pod: Pod) -> tuple[Reason, ...] | None:
        """Each kind of refusal once, with the number of nodes that give it. None if the pod fits a node."""
        pod_info, cycle_state = self._simulation.prepare(pod), self._simulation.inter_pod.cycle_state_of(pod)
        if self._find(pod_info, cycle_state):
            return None
        moment = len(self._simulation.inter_pod.moves), len(self.nodes)
        if self._refusals is None or self._refusals[0] != moment:
            self._refusals = moment, Refusals(self._simulation, self._classes, self._known.errors)
        return self._refusals[1].of(pod_info, cycle_state)

    def _find(self, pod_info: PodInfo, cycle_state: CycleState | None) -> str | None:
        queue = self._queues.get(pod_info.pod_class)
        if queue is None:
            queue = self._queues[pod_info.pod_class] = _Queue(
                self._simulation, self._classes, self._known, pod_info
            )
        domains = self._domains_of(pod_info, cycle_state) if cycle_state else None
        while True:
            while nodes := queue.nodes & ~domains.refusing if domains else queue.nodes:
                position = lowest(nodes)
                if queue.tries(position) and (domains is None or domains.tries(position)):
                    return self.nodes[position]
            if not queue.take_more():
                return None

    def _domains_of(self, pod_info: PodInfo, cycle_state: CycleState) -> "_Domains":
        key = cycle_state, cycle_state.spreads and pod_info.pod_class.requirements.node_key
        domains = self._domains.get(key)
        if domains is None:
            domains = self._domains[key] = _Domains(self._simulation, self._classes, pod_info, cycle_state)
        domains.reopen()
        return domains


class _KnownRefusals:
    """What nodes have refused any pod. It stays true, since room and devices only get scarcer."""

    def __init__(self, simulation: Simulation, classes: NodeClasses) -> None:
        self._simulation, self._classes = simulation, classes
        self.free: dict[str, AmountIndex] = defaultdict(AmountIndex)  # at most so much, by resource
        self.devices: dict[PendingClaims, Bitset] = defaultdict(int)
        # The exception: a search that ended in an error may succeed once the device at fault is taken.
        self.errors: dict[PendingClaims, tuple[Reason, ...]] = {}
        self.ports: dict[Hashable, Bitset] = defaultdict(int)
        self._device_classes: dict[selector.Reads, Partition] = {}

    def note_devices(self, pending: PendingClaims, position: int, among: Bitset) -> Bitset:
        """The node has refused the claims. So does each that is or has been in its state."""
        partition = self._device_classes.get(pending.reads)
        if partition is None:
            partition = self._device_classes[pending.reads] = self._classes.by_devices(pending.reads)
        by_state = partition.covering(among)
        state = self._simulation.device_likeness(self._classes.infos[position], pending.reads)
        alike = by_state[state] = by_state.get(state, 0) | 1 << position
        self.devices[pending] |= alike
        return self.devices[pending]


class _Queue:
    """The nodes that pods of one class may still fit, whatever other pods are in their domains."""

    def __init__(
        self, simulation: Simulation, classes: NodeClasses, known: _KnownRefusals, pod_info: PodInfo
    ) -> None:
        self._simulation, self._classes, self._known, self._pod_info = simulation, classes, known, pod_info
        self._check_usage = simulation.filters(pod_info.pod_class, Reads.USAGE)
        self._variants: dict[PendingClaims, Bitset] = defaultdict(int)
        self._taken: Bitset = 0
        self.nodes: Bitset = 0

    def take_more(self) -> bool:
        classes, known, pod_class = self._classes, self._known, self._pod_info.pod_class
        if self._taken == classes.loaded and not classes.load_more():
            return False
        fresh, self._taken = classes.verdicts(self._pod_info).accepting & ~self._taken, classes.loaded
        for nodes, requests, pending in classes.variants(pod_class, fresh):
            self._variants[pending] |= nodes
            nodes &= ~(known.devices[pending] | known.ports[pod_class.requirements.ports])
            for name in requests.keys() & known.free.keys():
                nodes ^= known.free[name].below(requests[name], nodes)
            self.nodes |= nodes
        return True

    def tries(self, position: int) -> bool:
        """Whether the node takes such a pod. If not, it leaves the queue, with those that are no better."""
        info, known, pod_class = self._classes.infos[position], self._known, self._pod_info.pod_class
        requests, pending = pod_class.on(info.allocatable)
        if pending.requests and (outcome := self._simulation.try_devices(pending, info)).reasons:
            if outcome.aborts or outcome.reasons[0].is_undecided:
                known.errors.setdefault(pending, outcome.reasons)
            among = self.nodes & self._variants[pending]
            self.nodes ^= among & known.note_devices(pending, position, among)
            return False
        reasons = self._check_usage(self._pod_info, info)
        for reason in reasons:
            self.nodes &= ~(1 << position)
            if reason.code is Code.INSUFFICIENT_RESOURCE:
                free = known.free[reason.resource]
                free.set(position, self._simulation.free_on(info, reason.resource))
                self.nodes ^= free.below(requests[reason.resource], self.nodes & self._variants[pending])
            elif reason.code is Code.HOST_PORT:
                known.ports[pod_class.requirements.ports] |= 1 << position
        return not reasons


@dataclass
class _Domains:
    """The nodes that affinity, anti-affinity and spread are known to rule out for pods with these terms."""

    _simulation: Simulation
    _classes: NodeClasses
    _pod_info: PodInfo
    _cycle_state: CycleState
    refusing: Bitset = 0
    _for_good: Bitset = 0
    _openings: Hashable = None

    def reopen(self) -> None:
        """More pods never lift anti-affinity. They may lift the others."""
        if self._cycle_state.may_be_lifted:
            requirements = self._pod_info.pod_class.requirements
            openings = self._simulation.inter_pod.openings(self._cycle_state, requirements)
            if openings != self._openings:
                self.refusing, self._openings = self._for_good, openings

    def tries(self, position: int) -> bool:
        node = self._classes.infos[position].node
        reasons = self._simulation.inter_pod_refusals(self._pod_info, self._cycle_state, node.name)
        for reason in reasons:
            key, domains = reason.subject, self._classes.by_label(reason.subject)
            if reason.code is Code.POD_AFFINITY:
                joined = self._simulation.inter_pod.affinity_counter(self._cycle_state, key).pods
                self.refusing |= self._classes.loaded ^ sum(domains.get(value, 0) for value in joined)
                continue
            self.refusing |= domains[node.labels.get(key)]
            if reason.code is not Code.TOPOLOGY_SPREAD:
                self._for_good |= domains[node.labels.get(key)]
        return not reasons
