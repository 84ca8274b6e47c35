"""Sums up why nodes refuse a pod, asking one node of each class."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from heapq import heappop, heappush
from typing import NamedTuple

from taintwise_simulator.cel import selector
from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.dra.pending_claims import PendingClaims
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.reasons import Reason, any_certain, judgement_of
from taintwise_simulator.scheduling.bitsets import (
    AmountIndex,
    Bitset,
    Partition,
    lowest,
    positions,
    refine,
    split,
)
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters.inter_pod_state import CycleState
from taintwise_simulator.scheduling.node_classes import NodeClasses, Variant
from taintwise_simulator.scheduling.simulation import Simulation

# Every waiting pod carries the summary, and a large cluster has hundreds of rules.
NAMED_DEVICE_TAINTS = 5


class _Entry(NamedTuple):
    order: tuple[int, int]  # the first node that gives the reason, and its place in that node's answer
    reason: Reason
    nodes: Bitset


class RefusalSummary:
    """Refusals that differ only in their amounts count as one."""

    def __init__(self) -> None:
        self._entries: dict[Hashable, _Entry] = {}

    def add(self, reasons: Iterable[Reason], nodes: Bitset) -> None:
        first = lowest(nodes)
        for place, reason in enumerate(judgement_of(tuple(reasons)).reasons):
            self._merge(_Entry((first, place), reason, nodes))

    def update(self, other: "RefusalSummary") -> None:
        for entry in other._entries.values():
            self._merge(entry)

    def fold_rare_taints(self) -> None:
        """The device taints that are on the fewest nodes share one reason."""
        taints = [entry for entry in self._entries.values() if entry.reason.code is Code.DEVICE_TAINT]
        rare = sorted(taints, key=lambda entry: (-entry.nodes.bit_count(), entry.order))[NAMED_DEVICE_TAINTS:]
        if len(rare) > 1:
            nodes = 0
            for entry in rare:
                nodes |= self._entries.pop(_kind_of(entry.reason)).nodes
            message = f"devices carry one of {len(rare)} other taints, not tolerated either"
            self._merge(_Entry(min(entry.order for entry in rare), Reason(Code.DEVICE_TAINT, message), nodes))

    def reasons(self, names: Sequence[str]) -> tuple[Reason, ...]:
        entries = sorted(self._entries.values(), key=lambda entry: entry.order)
        return tuple(reason.on_node(names[first], nodes.bit_count()) for (first, _), reason, nodes in entries)

    def _merge(self, entry: _Entry) -> None:
        kind = _kind_of(entry.reason)
        if known := self._entries.get(kind):
            order, reason, _ = known if known.order <= entry.order else entry
            entry = _Entry(order, reason, known.nodes | entry.nodes)
        self._entries[kind] = entry


def _kind_of(reason: Reason) -> Hashable:
    return reason.code, reason.request, reason.resource, reason.taint, reason.rule


class _Shortages:
    """Of one resource. Most nodes have more than any pod asks for, and are never indexed."""

    def __init__(self, simulation: Simulation, infos: Sequence[NodeInfo], resource: str) -> None:
        self._simulation, self._infos, self._resource = simulation, infos, resource
        self._index, self._read = AmountIndex(), 0
        self._ample: list[tuple[int, int]] = []  # a heap of amounts with their nodes

    def below(self, amount: int, among: Bitset) -> Bitset:
        for position in positions(among & ~self._read):
            heappush(self._ample, (self._simulation.free_on(self._infos[position], self._resource), position))
        self._read |= among
        while self._ample and self._ample[0][0] < amount:
            free, position = heappop(self._ample)
            self._index.set(position, free)
        return self._index.below(amount, among)


class Refusals:
    """Valid while the simulation does not change. All nodes must be loaded, and each must refuse the pod.

    A node gives the first of these: what its Node refuses, what other pods' places rule out, and the rest.
    """

    def __init__(
        self, simulation: Simulation, classes: NodeClasses, errors: Mapping[PendingClaims, Sequence[Reason]]
    ) -> None:
        """`errors` speak for the nodes that were passed over for one, and no longer give it."""
        self._errors = errors
        self._simulation, self._classes, self._infos = simulation, classes, classes.infos
        self._summaries: dict[Hashable, tuple[Reason, ...]] = {}
        self._device_classes: dict[selector.Reads, Partition] = {}
        self._device_answers: dict[Hashable, tuple[RefusalSummary, list[list[Bitset]]]] = {}
        self._free: dict[str, _Shortages] = {}
        self._ports = Partition(lambda position: simulation.usage(classes.infos[position]).ports)

    def of(self, pod_info: PodInfo, cycle_state: CycleState | None) -> tuple[Reason, ...]:
        key = pod_info.pod_class, cycle_state
        if key not in self._summaries:
            self._summaries[key] = self._sum_up(pod_info, cycle_state).reasons(self._classes.names)
        return self._summaries[key]

    def _sum_up(self, pod_info: PodInfo, cycle_state: CycleState | None) -> RefusalSummary:
        summary, verdicts = RefusalSummary(), self._classes.verdicts(pod_info)
        for reasons, nodes in verdicts.refusing:
            summary.add(reasons, nodes)
        left = verdicts.accepting | verdicts.undecided
        for nodes in self._by_domain(pod_info, cycle_state, left) if cycle_state else ():
            if reasons := self._simulation.inter_pod_refusals(pod_info, cycle_state, self._name(nodes)):
                summary.add(reasons, nodes)
                left ^= nodes
        volumes = pod_info.pod_class.volumes
        if verdicts.undecided or volumes.unbound or volumes.disks or volumes.attachables:
            self._ask(pod_info, (1 << position for position in positions(left)), summary)
            summary.fold_rare_taints()
            return summary
        variants = self._classes.variants(pod_info.pod_class, left)
        of_devices, others = self._ask_devices(variants, pod_info.pod_class.can_allocate)
        summary.update(of_devices)
        for variant, classes in zip(variants, others, strict=True):
            self._ask(pod_info, self._by_room(pod_info, variant, classes), summary)
        return summary

    def _ask(self, pod_info: PodInfo, classes: Iterable[Bitset], summary: RefusalSummary) -> None:
        for nodes in classes:
            info = self._infos[lowest(nodes)]
            error = self._errors.get(pod_info.pod_class.on(info.allocatable)[1], ())
            summary.add(self._simulation.own_refusals(pod_info, info.name) or error, nodes)

    def _name(self, nodes: Bitset) -> str:
        return self._classes.names[lowest(nodes)]

    def _by_domain(self, pod_info: PodInfo, cycle_state: CycleState, among: Bitset) -> list[Bitset]:
        """Domains with as many of the pods that count answer alike."""
        classes = [among]
        for key, counts in self._simulation.inter_pod.counts(cycle_state, pod_info.pod_class.requirements):
            domains, by_count = self._classes.by_label(key), defaultdict[int, Bitset](int)
            for value, count in counts.items():
                by_count[count] |= domains.get(value, 0)
            for nodes in (domains.get(None, 0), *by_count.values()):
                classes = split(classes, nodes)
        return classes

    def _ask_devices(
        self, variants: list[Variant], can_allocate: bool
    ) -> tuple[RefusalSummary, list[list[Bitset]]]:
        """The certain refusals, and for each variant the classes of its other nodes."""
        if not can_allocate:
            return RefusalSummary(), [[variant.nodes] for variant in variants]
        key = tuple((variant.pending, variant.nodes) for variant in variants)
        if key not in self._device_answers:
            summary, others = RefusalSummary(), []
            for variant in variants:
                answers = self._device_answers_of(variant)
                for reasons, nodes in answers.items():
                    if any_certain(reasons):
                        summary.add(reasons, nodes)
                others.append([nodes for reasons, nodes in answers.items() if not any_certain(reasons)])
            summary.fold_rare_taints()
            self._device_answers[key] = summary, others
        return self._device_answers[key]

    def _device_answers_of(self, variant: Variant) -> dict[tuple[Reason, ...], Bitset]:
        among, _, pending = variant
        if not pending.requests:
            return {(): among}
        if pending.reads not in self._device_classes:
            self._device_classes[pending.reads] = self._classes.by_devices(pending.reads)
        answers: dict[tuple[Reason, ...], Bitset] = defaultdict(int)
        for nodes in refine([among], self._device_classes[pending.reads].covering(among).values()):
            answers[self._simulation.try_devices(pending, self._infos[nodes.bit_length() - 1]).reasons] |= (
                nodes
            )
        return answers

    def _by_room(self, pod_info: PodInfo, variant: Variant, classes: list[Bitset]) -> list[Bitset]:
        """Nodes that lack the same resources differ only in the amounts that they name."""
        among = sum(classes)
        for name, amount in variant.requests.items():
            if name not in self._free:
                self._free[name] = _Shortages(self._simulation, self._infos, name)
            classes = split(classes, self._free[name].below(amount, among))
        if pod_info.pod_class.requirements.ports:
            classes = refine(classes, self._ports.covering(among).values())
        return classes
