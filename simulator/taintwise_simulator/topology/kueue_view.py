"""What Kueue itself would answer. It reads no claim, and above the hostname level it only sums resources."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.requests import Amounts, effective_requests, total
from taintwise_simulator.objects.selectors import has_labels
from taintwise_simulator.objects.taint import untolerated
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.topology.assign import assign
from taintwise_simulator.topology.flavor_topology import FlavorTopology
from taintwise_simulator.topology.pod_set_group import DomainAssignment, PodSetGroup
from taintwise_simulator.topology.tree import Leaf, Path, build_tree


def kueue_assignments(
    simulation: Simulation, topology: FlavorTopology, pod_set_groups: Sequence[PodSetGroup]
) -> list[DomainAssignment] | None:
    """None if Kueue would not admit the gang."""
    if not topology.has_topology:  # It then looks at quota, and at no node.
        pods = (member.pod for each in pod_set_groups for member in each.members)
        return None if any(any(topology.refusals(pod)) for pod in pods) else []
    members: dict[Path, list[Node]] = defaultdict(list)
    for node in filter(topology.counts, map(simulation.node, simulation.node_names())):
        members[topology.domain_of(node)].append(node)
    free = {path: total(_free(simulation, node) for node in nodes) for path, nodes in members.items()}
    assignments: list[DomainAssignment] = []
    for pod_set_group in pod_set_groups:
        pod = pod_set_group.workers.pod
        room = {
            p: free[p]
            for p, nodes in members.items()
            if not topology.ends_in_hostname or _takes(nodes[0], pod)
        }
        shares = assign(
            build_tree(_leaves(room, pod_set_group), pod_set_group.request), pod_set_group.request
        )
        if shares is None or any(any(topology.refusals(member.pod)) for member in pod_set_group.members):
            return None
        for assignment in pod_set_group.assignments(shares):
            free[assignment.path] = _minus(
                free[assignment.path], effective_requests(assignment.member.pod), assignment.pods
            )
            assignments.append(assignment)
    return assignments


def _free(simulation: Simulation, node: Node) -> Amounts:
    return _minus(simulation.node_info(node.name).allocatable, simulation.requested_on(node.name))


def _takes(node: Node, pod: Pod) -> bool:
    affinity = pod.spec.affinity and pod.spec.affinity.node_affinity
    return (
        not untolerated(node.spec.taints, pod.spec.tolerations)
        and has_labels(node.labels, pod.spec.node_selector)
        and not (affinity and affinity.required and not affinity.required.matches(node.name, node.labels))
    )


def _leaves(room: Mapping[Path, Amounts], pod_set_group: PodSetGroup) -> list[Leaf]:
    worker = effective_requests(pod_set_group.workers.pod)
    leader = effective_requests(pod_set_group.leader.pod) if pod_set_group.leader else None

    def beside_leader(free: Amounts) -> int | None:
        return _copies(_minus(free, leader), worker) if leader and _copies(free, leader) else None

    return [Leaf(path, _copies(free, worker), beside_leader(free)) for path, free in room.items()]


def _copies(free: Amounts, requests: Amounts) -> int:
    return max(0, min(free.get(name, 0) // amount for name, amount in requests.items() if amount > 0))


def _minus(free: Amounts, requests: Amounts, times: int = 1) -> Amounts:
    return free | {name: free.get(name, 0) - amount * times for name, amount in requests.items()}
