"""Sorts nodes into classes that give a pod the same answer, so that each class is filtered once."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from taintwise_simulator.cel import selector
from taintwise_simulator.cluster.node_info import NodeInfo
from taintwise_simulator.dra.pending_claims import PendingClaims
from taintwise_simulator.objects.reasons import Reason, any_certain
from taintwise_simulator.objects.requests import Amounts
from taintwise_simulator.objects.selectors import NodeSelectorTerm, Requirement
from taintwise_simulator.scheduling.bitsets import Bitset, Partition, lowest, refine, split
from taintwise_simulator.scheduling.claim_binder import PodInfo
from taintwise_simulator.scheduling.filters.registry import Reads
from taintwise_simulator.scheduling.filters.volumes import zone_requirements
from taintwise_simulator.scheduling.pod_class import PodClass
from taintwise_simulator.scheduling.simulation import Simulation

_NAME = "metadata.name"
_FIRST_BATCH = 32


@dataclass
class NodeVerdicts:
    """Of the filters that read only the Node. No placement changes them."""

    judged: Bitset = 0
    accepting: Bitset = 0
    undecided: Bitset = 0
    refusing: list[tuple[list[Reason], Bitset]] = field(default_factory=list)


class Variant(NamedTuple):
    """What a pod takes from some nodes. An extended resource may come from a plugin or from devices."""

    nodes: Bitset
    requests: Amounts
    pending: PendingClaims


class NodeClasses:
    """A set of nodes holds their positions in `names`, which may be appended to."""

    def __init__(self, simulation: Simulation, names: list[str]) -> None:
        self._simulation, self.names = simulation, names
        self.infos: list[NodeInfo] = []
        self.loaded: Bitset = 0
        self._partitions: dict[Hashable, Partition] = {}
        self._verdicts: dict[Hashable, NodeVerdicts] = defaultdict(NodeVerdicts)

    def load_more(self) -> bool:
        """In growing batches, since a few pods seldom need more than the first nodes."""
        count = len(self.infos)
        if count == len(self.names):
            return False
        self.infos += map(self._simulation.node_info, self.names[count : 4 * count + _FIRST_BATCH])
        self.loaded = (1 << len(self.infos)) - 1
        return True

    def verdicts(self, pod_info: PodInfo) -> NodeVerdicts:
        """For the nodes that are loaded."""
        verdicts = self._verdicts[pod_info.pod_class.node_key]
        if verdicts.judged != self.loaded:
            check = self._simulation.filters(pod_info.pod_class, Reads.NODE)
            for nodes in self._alike(pod_info.pod_class, self.loaded ^ verdicts.judged):
                reasons = check(pod_info, self.infos[lowest(nodes)])
                if any_certain(reasons):
                    verdicts.refusing.append((reasons, nodes))
                elif reasons:
                    verdicts.undecided |= nodes
                else:
                    verdicts.accepting |= nodes
            verdicts.judged = self.loaded
        return verdicts

    def variants(self, pod_class: PodClass, among: Bitset) -> list[Variant]:
        classes = [among] if among else []
        if pod_class.backed:
            name = ("plugins", *pod_class.backed)
            classes = self._refine(classes, among, name, lambda n: pod_class.from_devices(n.allocatable))
        return [Variant(nodes, *pod_class.on(self.infos[lowest(nodes)].allocatable)) for nodes in classes]

    def by_label(self, key: str) -> Mapping[Hashable, Bitset]:
        """The loaded nodes by their value. Those without the label are under None."""
        return self._parts(("label", key), lambda info: info.node.metadata.labels.get(key), self.loaded)

    def by_devices(self, reads: selector.Reads) -> Partition:
        """A new partition, by the devices and what holds them when each node is filed."""
        infos, likeness = self.infos, self._simulation.device_likeness
        return Partition(lambda position: likeness(infos[position], reads))

    def _alike(self, pod_class: PodClass, among: Bitset) -> list[Bitset]:
        if among.bit_count() == 1:
            return [among]
        classes = self._refine([among], among, "spec", _taints_and_features)
        if pod_class.volumes.affinities or pod_class.volumes.attachables:
            classes = self._refine(classes, among, "csi", self._simulation.csi_likeness)
        for requirement in _label_requirements(pod_class):
            classes = split(classes, _selected(requirement, self.by_label(requirement.key)))
        for term in _terms(pod_class):
            for requirement in term.match_fields:
                by_name = self._parts(_NAME, lambda info: info.name, self.loaded)
                classes = split(classes, _selected(requirement, by_name))
        return classes

    def _refine(
        self, classes: list[Bitset], among: Bitset, name: Hashable, key_of: Callable[[NodeInfo], Hashable]
    ) -> list[Bitset]:
        return refine(classes, self._parts(name, key_of, among).values())

    def _parts(
        self, name: Hashable, key_of: Callable[[NodeInfo], Hashable], among: Bitset
    ) -> Mapping[Hashable, Bitset]:
        if name not in self._partitions:
            infos = self.infos
            self._partitions[name] = Partition(lambda position: key_of(infos[position]))
        return self._partitions[name].covering(among)


def _taints_and_features(info: NodeInfo) -> Hashable:
    node = info.node
    return node.spec.unschedulable, node.spec.taints, node.status.declared_features


def _terms(pod_class: PodClass) -> Iterator[NodeSelectorTerm]:
    volumes = (
        each
        for volume in pod_class.volumes.affinities
        for each in (volume.selector, volume.migrated_selector)
    )
    claims = (restriction.selector for restriction in pod_class.claim_restrictions)
    for each in filter(None, (pod_class.requirements.node_affinity, *claims, *volumes)):
        yield from each.node_selector_terms


def _label_requirements(pod_class: PodClass) -> Iterator[Requirement]:
    """Every question that the pod's filters ask of a node's labels."""
    for key, value in pod_class.requirements.node_selector.items():
        yield Requirement(key, "In", (value,))
    for term in _terms(pod_class):
        yield from term.match_expressions
    yield from zone_requirements(pod_class.volumes.zones)


def _selected(requirement: Requirement, by_value: Mapping[Hashable, Bitset]) -> Bitset:
    """The nodes that meet the requirement, or else those that do not."""
    if requirement.operator in ("In", "NotIn"):
        return sum(by_value.get(value, 0) for value in set(requirement.values))
    if requirement.operator in ("Exists", "DoesNotExist"):
        return by_value.get(None, 0)
    labelled = ((value, nodes) for value, nodes in by_value.items() if isinstance(value, str))
    return sum(nodes for value, nodes in labelled if requirement.matches({requirement.key: value}))
