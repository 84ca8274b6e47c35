"""A ResourceFlavor with its Topology: where each node lies, and which groups can add one to a domain."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.kueue import ResourceFlavor, Topology
from taintwise_simulator.objects.node import HOSTNAME_LABEL, Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.objects.selectors import has_labels
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.objects.taint import untolerated
from taintwise_simulator.templates.anonymise import is_stand_in
from taintwise_simulator.templates.template import Template
from taintwise_simulator.topology.gang import GroupedPodSets, WorkloadToPlace
from taintwise_simulator.topology.report import DomainCount
from taintwise_simulator.topology.request import PlacementError, Request, labels_named, resolve
from taintwise_simulator.topology.tree import Path

_MOST_LEVELS = 16


@dataclass(frozen=True)
class FlavorTopology:
    flavor: ResourceFlavor
    levels: tuple[str, ...]  # for a flavor without a Topology, the hostname alone

    @property
    def has_topology(self) -> bool:
        return bool(self.flavor.spec.topology_name)

    @property
    def ends_in_hostname(self) -> bool:
        return self.levels[-1] == HOSTNAME_LABEL

    def has_flavor(self, node: Node) -> bool:
        return has_labels(node.labels, self.flavor.spec.node_labels)

    def counts(self, node: Node) -> bool:
        has_levels = not self.has_topology or all(level in node.labels for level in self.levels)
        return node.is_schedulable and self.has_flavor(node) and has_levels

    def domain_of(self, node: Node) -> Path:
        return tuple([node.labels[level] for level in self.levels]) if self.has_topology else (node.name,)

    def path_of(self, node: Node) -> Path:
        """Below the topology's own levels comes a virtual one, of single nodes."""
        return (*self.domain_of(node), node.name)

    def request_of(self, grouped: GroupedPodSets) -> Request:
        if not self.has_topology and (labels_named(grouped.asked) or grouped.asked.unconstrained):
            raise PlacementError(
                f"it has no topologyName, and PodSet {grouped.workers.name} asks for a topology"
            )
        if absent := [label for label in labels_named(grouped.asked) if label not in self.levels]:
            levels = f"Topology {self.flavor.spec.topology_name} has only {', '.join(self.levels)}"
            raise PlacementError(f"PodSet {grouped.workers.name} names the level {absent[0]!r}, but {levels}")
        try:
            return resolve(grouped.asked, self.levels, grouped.workers.count, grouped.leader is not None)
        except PlacementError as error:
            raise PlacementError(f"PodSet {grouped.workers.name}: {error}") from None

    def assignment(self, counts: Iterable[tuple[Path, int]]) -> tuple[DomainCount, ...]:
        """In the form of Kueue's v1beta1, from the pods at each path."""
        totals: Counter[Path] = Counter()
        for path, count in counts:
            totals[path[: len(self.levels)]] += count
        return tuple(DomainCount(self.shown(path), count) for path, count in sorted(totals.items()) if count)

    def shown(self, values: Path) -> Path:
        return values[-1:] if self.ends_in_hostname else values

    def admitted(self, pod: Pod) -> Pod:
        """Kueue adds the flavor's tolerations to the pods that it admits."""
        tolerations = (*pod.spec.tolerations, *self.flavor.spec.tolerations)
        return replace(pod, spec=replace(pod.spec, tolerations=tolerations))

    def refusals(self, pod: Pod) -> Iterator[Reason]:
        """What Kueue checks of an admitted pod before it looks at any node."""
        spec = self.flavor.spec
        found = [
            because(Code.NODE_TAINT, taint=str(t))
            for t in untolerated(spec.node_taints, pod.spec.tolerations)
        ]
        if not _may_select(pod, spec.node_labels):
            found.append(
                Reason(Code.NODE_SELECTOR, "its nodeLabels contradict the pod's selector or affinity")
            )
        for reason in found:
            yield replace(
                reason, subject=self.flavor.name, message=f"flavor {self.flavor.name}: {reason.message}"
            )


def _may_select(pod: Pod, labels: dict[str, str]) -> bool:
    """Judges only the keys that the flavor sets."""
    affinity = pod.spec.affinity and pod.spec.affinity.node_affinity
    terms = affinity.required.node_selector_terms if affinity and affinity.required else ()
    term_holds = (all(r.matches(labels) for r in term.match_expressions if r.key in labels) for term in terms)
    selector_holds = all(labels.get(key, value) == value for key, value in pod.spec.node_selector.items())
    return selector_holds and (not terms or any(term_holds))


def topologies_for(
    gang: WorkloadToPlace, snapshot: Snapshot, flavor_name: str | None
) -> list[FlavorTopology]:
    """The named flavor's, or else all that can serve the gang's request, those with a Topology first."""
    flavors = snapshot.of(ResourceFlavor)
    names = (
        [flavor_name]
        if flavor_name
        else sorted(flavors, key=lambda n: (not flavors[n].spec.topology_name, n))
    )
    topologies, faults = [], []
    for name in names:
        try:
            topology = flavor_topology(snapshot, name)
            for grouped in gang.grouped_pod_sets:
                topology.request_of(grouped)
            topologies.append(topology)
        except PlacementError as error:
            faults.append(f"ResourceFlavor {name}: {error}")
    if not topologies:
        raise PlacementError("; ".join(faults) or "there is no ResourceFlavor")
    return topologies


def flavor_topology(snapshot: Snapshot, flavor_name: str) -> FlavorTopology:
    flavor = snapshot.of(ResourceFlavor).get(flavor_name)
    if flavor is None:
        raise PlacementError("it does not exist")
    if not flavor.spec.topology_name:
        return FlavorTopology(flavor, (HOSTNAME_LABEL,))
    topology = snapshot.of(Topology).get(flavor.spec.topology_name)
    if topology is None:
        raise PlacementError(f"its Topology {flavor.spec.topology_name} does not exist")
    levels = tuple(level.node_label for level in topology.spec.levels)
    if not 1 <= len(set(levels)) == len(levels) <= _MOST_LEVELS or HOSTNAME_LABEL in levels[:-1]:
        form = f"1 to {_MOST_LEVELS} different levels, with {HOSTNAME_LABEL} last if at all"
        raise PlacementError(f"its Topology {topology.name} needs {form}")
    return FlavorTopology(flavor, levels)


def eligible_node_groups(cluster: Cluster, topology: FlavorTopology) -> tuple[list[str], list[Reason]]:
    """Of the groups whose new nodes have the flavor: those with a known domain, and why others have none."""
    able, reasons = [], []
    for group_id, template in sorted(cluster.templates.items()):
        if topology.has_flavor(template.machine.node):
            if doubt := next(_doubts(cluster, topology, template), None):
                reasons.append(doubt.in_group(group_id))
            else:
                able.append(group_id)
    return able, reasons


def _doubts(cluster: Cluster, topology: FlavorTopology, template: Template) -> Iterator[Reason]:
    model, nodes = template.machine.node, cluster.snapshot.of(Node)
    # A learned template has the labels of one node, which say nothing if the group spans several domains.
    siblings = (
        [nodes[name] for name in cluster.groups[template.group_id].nodes] if template.learned_from else []
    )
    for level in topology.levels if topology.has_topology else ():
        value = model.labels.get(level)
        if value is None:
            yield Reason(Code.TOPOLOGY_LABEL, f"a new node lacks the label {level}", subject=level)
        elif value == model.name:
            return
        elif is_stand_in(value) or any(n.labels.get(level, value) != value for n in siblings):
            yield Reason(Code.TOPOLOGY_LABEL, f"a new node may get any value of {level}", subject=level)
