"""Brings a simulation to the state from which Kueue would place a gang."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache

from msgspec.structs import replace

from taintwise_simulator.objects.kueue import PodSet, TopologyAssignment, Workload
from taintwise_simulator.objects.meta import KubeObject, find_condition
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.requests import ONE_POD, amounts_of
from taintwise_simulator.objects.taint import Toleration
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.topology.gang import WorkloadToPlace
from taintwise_simulator.workloads.adapters import own_pods
from taintwise_simulator.workloads.kueue import is_pod_of
from taintwise_simulator.workloads.pods import pod_of, renamed

_POD_SET_LABEL = "kueue.x-k8s.io/podset"


def release_own_pods(simulation: Simulation, gang: WorkloadToPlace) -> None:
    """A gang that runs already does not compete with itself."""
    for pod in own_pods(gang.owner, gang.pods, simulation.cluster.snapshot):
        if pod.spec.node_name and not pod.is_finished:
            simulation.remove_pod(pod)


def reserve_for_others(simulation: Simulation, gang: WorkloadToPlace) -> None:
    reserve_admitted(simulation, lambda each: each is gang.owner or _is_owned_by(each, gang.owner))


def reserve_admitted(simulation: Simulation, is_left_out: Callable[[Workload], bool]) -> None:
    """An admitted Workload holds its domains even while it has no pods there."""
    nodes = simulation.cluster.snapshot.of(Node)
    nodes_by_values = cache(lambda levels: _by_values(nodes, levels))
    for _, workload in sorted(simulation.cluster.snapshot.of(Workload).items()):
        if not is_left_out(workload):
            for pod_set, assignment in _assignments(workload):
                for index, domain in enumerate(assignment.all_domains):
                    if names := nodes_by_values(assignment.levels).get(domain.values):
                        absent = domain.count - _present(simulation, names, workload, pod_set)
                        pod = pod_of(pod_set.template, workload, f"{workload.name}:{pod_set.name}:{index}")
                        _reserve(simulation, pod, absent, names)


def _is_owned_by(workload: Workload, owner: KubeObject) -> bool:
    """A LeaderWorkerSet owns its Workloads without being their controller."""
    owners = [(each.kind, each.name) for each in workload.metadata.owner_references]
    return workload.namespace == owner.namespace and (type(owner).__name__, owner.name) in owners


def _assignments(workload: Workload) -> Iterator[tuple[PodSet, TopologyAssignment]]:
    finished = find_condition(workload.status.conditions, "Finished")
    if finished and finished.status == "True":
        return
    pod_sets = {pod_set.name: pod_set for pod_set in workload.spec.pod_sets}
    for admitted in workload.status.admission.pod_set_assignments:
        if admitted.topology_assignment and admitted.name in pod_sets:
            yield pod_sets[admitted.name], admitted.topology_assignment


def _by_values(nodes: Mapping[str, Node], levels: Sequence[str]) -> dict[tuple[str | None, ...], list[str]]:
    names = defaultdict(list)
    for name, node in sorted(nodes.items()):
        names[tuple(map(node.labels.get, levels))].append(name)
    return names


def _present(simulation: Simulation, nodes: Sequence[str], workload: Workload, pod_set: PodSet) -> int:
    return sum(
        is_pod_of(pod, workload) and pod.metadata.labels.get(_POD_SET_LABEL, pod_set.name) == pod_set.name
        for name in nodes
        for pod in simulation.cluster.snapshot.pods_by_node.get(name, ())
    )


def _reserve(simulation: Simulation, model: Pod, count: int, nodes: Sequence[str]) -> None:
    """Pods hold the room that they will get. Those that fit nowhere in their domain still hold room in it."""
    nodes = [name for name in nodes if simulation.node(name).is_schedulable] or nodes
    tolerant = replace(model, spec=replace(model.spec, tolerations=(Toleration(operator="Exists"),)))
    most = sum(amounts_of(simulation.node(name).allocatable).get("pods", 0) for name in nodes) // ONE_POD
    for index in range(min(count, most)):
        pods = [renamed(each, f"{model.name}:{index}") for each in (model, tolerant)]
        found = next(filter(None, (simulation.find_node(pod, nodes) for pod in pods)), None)
        simulation.put(simulation.prepare(pods[0]), found or nodes[index % len(nodes)])
