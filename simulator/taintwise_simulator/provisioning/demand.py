"""The pods that a request still needs room for, and the topology that each PodSet asks for."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.kueue import PodSet, ResourceFlavor, ResourceFlavorSpec, Workload
from taintwise_simulator.objects.meta import ObjectMeta, find_condition, object_key
from taintwise_simulator.objects.node import HOSTNAME_LABEL, Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.requests import effective_requests
from taintwise_simulator.objects.snapshot import Snapshot
from taintwise_simulator.topology.flavor_topology import FlavorTopology, flavor_topology
from taintwise_simulator.topology.gang import gang_of
from taintwise_simulator.topology.pod_set_group import PodSetGroup, pod_set_groups_of
from taintwise_simulator.topology.request import PlacementError, labels_named, topology_request
from taintwise_simulator.workloads.pod_sets import (
    ControllerPodSet,
    UnknownPodsError,
    WorkloadError,
    WorkloadPods,
)
from taintwise_simulator.workloads.pods import pod_of, renamed
from taintwise_simulator.workloads.provisioning_request import provisioning_request_pods

MOST_PODS = 16_384  # in one request; any user may write one, and each is planned again and again
_POD_SET_LABEL = "kueue.x-k8s.io/podset"
_LONGEST_UNHASHED_NAME, _HASH_LENGTH = 247, 5  # of Kueue's PodTemplates


@dataclass(frozen=True)
class PodSetDemand:
    name: str
    sample: Pod
    count: int  # without the pods that are bound

    def stand_in(self, index: int) -> Pod:
        return renamed(self.sample, f"{self.sample.name}:{index}")


class TopologyDemand(NamedTuple):
    topology: FlavorTopology
    groups: Sequence[PodSetGroup]


class Demand(NamedTuple):
    pod_sets: Sequence[PodSetDemand]  # in the request's order
    topologies: Sequence[TopologyDemand]
    levels: tuple[str, ...]  # of all its topologies

    @property
    def unconstrained(self) -> list[PodSetDemand]:
        placed = {m.pod_set for each in self.topologies for group in each.groups for m in group.members}
        return [pod_set for pod_set in self.pod_sets if pod_set.name not in placed]


def owning_workload(request: ProvisioningRequest, snapshot: Snapshot) -> Workload | None:
    owner = request.metadata.controller
    if owner is None or owner.kind != Workload.__name__:
        return None
    workload = snapshot.of(Workload).get(object_key(request.namespace, owner.name))
    return workload if workload and workload.metadata.uid in (owner.uid, "") else None


def is_admitted(workload: Workload | None) -> bool:
    admitted = workload and find_condition(workload.status.conditions, "Admitted")
    return bool(admitted and admitted.status == "True")


def demand_of(request: ProvisioningRequest, bound: Sequence[Pod], snapshot: Snapshot) -> Demand:
    """Raises UnknownPodsError for what may yet come, and WorkloadError or PlacementError for the rest."""
    if (total := sum(each.count for each in request.spec.pod_sets)) > MOST_PODS:
        raise WorkloadError(f"it asks for {total} pods; ask for at most {MOST_PODS}")
    described = _described(request, snapshot)
    # The colon keeps the name apart from that of any real pod.
    samples = [pod_of(each.template, request, f"{request.name}:{each.name}") for each, _ in described]
    placed = _by_pod_set([each for each, _ in described], samples, bound)
    pod_sets, by_topology = [], list[tuple[FlavorTopology, list[PodSet]]]()
    for (pod_set, topology), sample, running in zip(described, samples, placed, strict=True):
        if topology and running:
            sample = _beside(sample, running[0], pod_set, topology, snapshot)
        elif topology:
            if all(topology != known for known, _ in by_topology):
                by_topology.append((topology, []))
            next(members for known, members in by_topology if known == topology).append(pod_set)
        pod_sets.append(PodSetDemand(pod_set.name, sample, pod_set.count - len(running)))
    levels = dict.fromkeys(level for _, topology in described if topology for level in topology.levels)
    topologies = [_in_topology(request, topology, members) for topology, members in by_topology]
    return Demand(pod_sets, topologies, tuple(levels))


def _described(
    request: ProvisioningRequest, snapshot: Snapshot
) -> list[tuple[PodSet, FlavorTopology | None]]:
    """A PodTemplate has neither its flavor nor, for plain pods, its topology. The Workload has both."""
    own = [each.pod_set for each in provisioning_request_pods(request, snapshot).pod_sets]
    owner, workload = request.metadata.controller, owning_workload(request, snapshot)
    if workload is None:
        if owner and owner.kind == Workload.__name__:
            raise UnknownPodsError(f"its Workload {object_key(request.namespace, owner.name)} is missing")
        return [(pod_set, _implied_topology(pod_set)) for pod_set in own]
    by_template = {_template_name(request, each): each for each in workload.spec.pod_sets}
    described = []
    for index, (pod_set, wanted) in enumerate(zip(own, request.spec.pod_sets, strict=True)):
        source = by_template.pop(wanted.pod_template_ref.name, None)
        if source is None and len(own) == len(workload.spec.pod_sets):
            source = workload.spec.pod_sets[index]
        if source is None:
            raise WorkloadError(f"PodTemplate {wanted.pod_template_ref.name} is of no PodSet of its Workload")
        pod_set = replace(pod_set, name=source.name, topology_request=source.topology_request)
        described.append((pod_set, _assigned_topology(workload, pod_set, snapshot)))
    if len({pod_set.name for pod_set, _ in described}) < len(described):
        raise WorkloadError("two of its PodTemplates are of the same PodSet of its Workload")
    return described


def _template_name(request: ProvisioningRequest, pod_set: PodSet) -> str:
    name = f"ppt-{request.name}-{pod_set.name}"
    if len(name) <= _LONGEST_UNHASHED_NAME:
        return name
    digest = hashlib.sha1(name.encode(), usedforsecurity=False).hexdigest()
    return f"{name[:_LONGEST_UNHASHED_NAME]}-{digest[:_HASH_LENGTH]}"


def _assigned_topology(workload: Workload, pod_set: PodSet, snapshot: Snapshot) -> FlavorTopology | None:
    assigned = [each for each in workload.status.admission.pod_set_assignments if each.name == pod_set.name]
    if not assigned:
        raise UnknownPodsError(f"its Workload {workload.key} has no flavor for PodSet {pod_set.name}")
    for name in sorted(set(assigned[0].flavors.values())):
        try:
            topology = flavor_topology(snapshot, name)
        except PlacementError as error:
            raise UnknownPodsError(f"ResourceFlavor {name}: {error}") from None
        if topology.has_topology:
            return topology
    return _implied_topology(pod_set)


def _implied_topology(pod_set: PodSet) -> FlavorTopology | None:
    """With no Topology to go by, the levels are the labels that the PodSet names."""
    if not (labels := labels_named(topology_request(pod_set))):
        return None
    flavor = ResourceFlavor(ObjectMeta("implied"), ResourceFlavorSpec(topology_name="implied"))
    return FlavorTopology(flavor, tuple(dict.fromkeys(labels)))


def _in_topology(
    request: ProvisioningRequest, topology: FlavorTopology, pod_sets: Sequence[PodSet]
) -> TopologyDemand:
    asked = [topology_request(pod_set) for pod_set in pod_sets]
    members = Counter(each.pod_set_group_name for each in asked)
    # Kueue leaves a leader out of the request if it uses none of the managed resources.
    kept = [replace(a, pod_set_group_name=None) if members[a.pod_set_group_name] == 1 else a for a in asked]
    pods = (
        ControllerPodSet(replace(pod_set, topology_request=own), pod_set.name)
        for pod_set, own in zip(pod_sets, kept, strict=True)
    )
    return TopologyDemand(topology, pod_set_groups_of(gang_of(request, WorkloadPods(tuple(pods))), topology))


def _by_pod_set(pod_sets: Sequence[PodSet], samples: Sequence[Pod], bound: Sequence[Pod]) -> list[list[Pod]]:
    """A pod is of the PodSet that its label names, or else of one that asks for the same."""
    found: dict[int, list[Pod]] = defaultdict(list)
    needs = [_needs(sample) for sample in samples] if bound else []
    for pod in bound:
        own, label = _needs(pod), pod.metadata.labels.get(_POD_SET_LABEL)
        unfilled = (index for index, pod_set in enumerate(pod_sets) if len(found[index]) < pod_set.count)
        ranked = [(pod_sets[index].name != label, needs[index] != own, index) for index in unfilled]
        if ranked:
            found[min(ranked)[-1]].append(pod)
    return [found[index] for index in range(len(pod_sets))]


def _needs(pod: Pod) -> Hashable:
    return frozenset(effective_requests(pod).items()), pod.spec.resource_claims


def _beside(sample: Pod, running: Pod, pod_set: PodSet, topology: FlavorTopology, snapshot: Snapshot) -> Pod:
    """The rest of a PodSet must join the required domain in which it has begun."""
    required, node = topology_request(pod_set).required, snapshot.of(Node).get(running.spec.node_name)
    if node is None or required not in topology.levels:
        return sample
    levels = topology.levels[: topology.levels.index(required) + 1]
    domain = {key: node.labels[key] for key in levels if key in node.labels}
    return replace(sample, spec=replace(sample.spec, node_selector=sample.spec.node_selector | domain))


def shared_labels(demand: Demand, nodes: Sequence[Node], more: Sequence[str]) -> dict[str, str]:
    """Those of the levels, and of `more`, on which the nodes agree. A hostname would outlive its node."""
    values = {key: {node.labels.get(key) for node in nodes} for key in (*demand.levels, *more)}
    agreed = {key: found.pop() for key, found in values.items() if len(found) == 1 and key != HOSTNAME_LABEL}
    return {key: value for key, value in agreed.items() if value is not None}
