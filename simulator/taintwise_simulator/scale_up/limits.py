"""How many more nodes of a group the cluster-wide limits allow.

The autoscaler's count depends on its release and on what it has seen so far, so there are two here. Its own
orders are held against the least that it may have counted, and nodes that we add against the most.
"""

from collections import Counter
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple, TypeAlias

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.cluster.limits import (
    AUTOSCALER_DEFAULTS,
    CORES,
    GPUS,
    MEMORY,
    NODES_PER_SCALE_UP,
    NODES_TOTAL,
    Limit,
)
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.templates.states import NodeState

# The autoscaler counts the first of these that a node has, and no DRA device.
_GPU_RESOURCES = (
    "nvidia.com/gpu",
    "habana.ai/gaudi",
    "gpu.intel.com/xe",
    "amd.com/gpu",
    "microsoft.com/directx",
)
_GIB = 2**30
_FIRST_RELEASE_COUNTING_UNREADY_NODES = (1, 35)

_Usage: TypeAlias = Counter[tuple[str, str]]  # by flag and GPU type; memory is in bytes


class Headroom(NamedTuple):
    nodes: int
    limit: Limit  # the one that allows the fewest


class _Counted(NamedTuple):
    used: _Usage
    sizes: dict[str, _Usage]  # of one node, by group


def headroom_for_autoscaler(cluster: Cluster, group_id: str, gpu_label: str) -> Headroom | None:
    """No order that the autoscaler may place under the same limits is larger. None: nothing limits it."""
    if not (limits := _standing_limits(cluster)):
        return None
    group = cluster.groups[group_id]
    found = _tightest(limits, _least_counted(cluster, gpu_label), group_id)
    # It brings a group up to its minimum whatever the number of nodes in the cluster.
    return found and found._replace(nodes=max(found.nodes, group.min_size - group.target_size))


class ClusterQuota:
    """What `maxSize` and the limits leave of a simulation, by the least that the autoscaler may count."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._limits = simulation, _standing_limits(simulation.cluster)
        self.applies = bool(self._limits)

    def headroom(self, group_id: str) -> int:
        own, found = self._simulation.headroom(group_id), self._left(group_id)
        return min(own, found.nodes) if found else own

    def reached(self, group_id: str) -> Limit | None:
        found = self._left(group_id)
        return found.limit if found and not found.nodes else None

    def _left(self, group_id: str) -> Headroom | None:
        if not self.applies:
            return None
        used, sizes = self._counted.used.copy(), self._counted.sizes
        for id_, group in self._simulation.cluster.groups.items():
            if added := max(0, group.max_size - group.target_size) - self._simulation.headroom(id_):
                used.update({key: amount * added for key, amount in sizes[id_].items()})
        return _tightest(self._limits, _Counted(used, sizes), group_id)

    @cached_property
    def _counted(self) -> _Counted:
        return _least_counted(self._simulation.cluster, self._simulation.cluster.gpu_label)


def headroom_for_us(cluster: Cluster, group_id: str, gpu_label: str) -> Headroom:
    """No release would pass its limits with an order of this size, nor its defaults where none is set."""
    limits = cluster.settings.limits.each()
    unset = AUTOSCALER_DEFAULTS.keys() - {limit.flag for limit in limits}
    limits += [Limit(flag, AUTOSCALER_DEFAULTS[flag]) for flag in sorted(unset)]
    members = {name for group in cluster.groups.values() for name in group.nodes}
    others = [node for name, node in cluster.snapshot.of(Node).items() if name not in members]
    counts = {
        group.id: max(group.target_size, len(group.nodes) + group.upcoming - len(group.arriving))
        for group in cluster.groups.values()
    }
    found = _tightest(limits, _count(cluster, others, counts, gpu_label, max), group_id)
    assert found is not None  # there is always a limit on one scale-up
    return found


def most_in_one_order(settings: Settings) -> int:
    return settings.limits.max_nodes_per_scaleup or AUTOSCALER_DEFAULTS[NODES_PER_SCALE_UP]


def _standing_limits(cluster: Cluster) -> list[Limit]:
    """The limit on one scale-up only ends an estimate early, and not every order comes from an estimate."""
    return [limit for limit in cluster.settings.limits.each() if limit.flag != NODES_PER_SCALE_UP]


def _least_counted(cluster: Cluster, gpu_label: str) -> _Counted:
    nodes = cluster.snapshot.of(Node)
    members = {name for group in cluster.groups.values() for name in group.nodes}
    others = [n for name, n in nodes.items() if name not in members and _is_sure_to_count(n, cluster)]
    counts = {group.id: _fewest_nodes(group, cluster) for group in cluster.groups.values()}
    return _count(cluster, others, counts, gpu_label, min)


def _is_sure_to_count(node: Node, cluster: Cluster) -> bool:
    settings = cluster.settings
    if settings.autoscaler_release >= _FIRST_RELEASE_COUNTING_UNREADY_NODES:
        return not node.is_being_deleted
    is_held = node.spec.unschedulable or any(settings.taints.classify(t.key) for t in node.spec.taints)
    return node.is_ready and not (is_held or node.is_being_deleted)


def _fewest_nodes(group: NodeGroup, cluster: Cluster) -> int:
    nodes = cluster.snapshot.of(Node)
    counts_unready = cluster.settings.autoscaler_release >= _FIRST_RELEASE_COUNTING_UNREADY_NODES
    return group.upcoming + sum(
        # It takes a node that lacks its devices for unready.
        _is_sure_to_count(nodes[name], cluster) and (counts_unready or assessment.state is NodeState.TYPICAL)
        for name, assessment in group.nodes.items()
        if name in nodes and name not in group.arriving
    )


def _count(
    cluster: Cluster,
    others: Iterable[Node],
    counts: dict[str, int],
    gpu_label: str,
    pick: Callable[[Iterable[int]], int],
) -> _Counted:
    sizes = {id_: _size_in(cluster.groups[id_], cluster, gpu_label, pick) for id_ in counts}
    used: _Usage = Counter()
    for node in others:
        used.update(_size_of(node, gpu_label))
    for id_, count in counts.items():
        used.update({key: amount * count for key, amount in sizes[id_].items()})
    return _Counted(used, sizes)


def _tightest(limits: Iterable[Limit], counted: _Counted, group_id: str) -> Headroom | None:
    (used, sizes), found = counted, []
    for limit in limits:
        key, most = (limit.flag, limit.gpu_type), limit.most * (_GIB if limit.flag == MEMORY else 1)
        if limit.flag == NODES_PER_SCALE_UP:
            found.append(Headroom(most, limit))
        elif each := sizes[group_id][key]:
            found.append(Headroom(max(0, most - used[key]) // each, limit))
    return min(found, default=None)


def _size_in(
    group: NodeGroup, cluster: Cluster, gpu_label: str, pick: Callable[[Iterable[int]], int]
) -> _Usage:
    """The autoscaler takes any one node of a group, or its template, for all of them."""
    nodes = cluster.snapshot.of(Node)
    # A node that is still starting counts as its template.
    samples = [nodes[name] for name in group.nodes if name in nodes and name not in group.arriving]
    samples += [group.base_template.machine.node] if group.base_template else []
    sizes = [_size_of(node, gpu_label) for node in samples or [Node()]]
    return Counter({key: pick(size[key] for size in sizes) for key in set().union(*sizes)})


def _size_of(node: Node, gpu_label: str) -> _Usage:
    size: _Usage = Counter({(NODES_TOTAL, ""): 1})
    if node.labels.get("type") == "virtual-kubelet":
        return size
    capacity = node.status.capacity or node.allocatable
    size[CORES, ""], size[MEMORY, ""] = _whole(capacity.get("cpu")), _whole(capacity.get("memory"))
    if gpu_type := node.labels.get(gpu_label):
        counts = (_whole(room.get(name)) for room in (node.allocatable, capacity) for name in _GPU_RESOURCES)
        size[GPUS, gpu_type] = next(filter(None, counts), 0)
    return size


def _whole(amount: Quantity | None) -> int:
    return 0 if amount is None else max(0, -(-amount.milli // 1000))
