"""Sorts nodes into the groups that they most likely came from."""

import re
from collections import defaultdict
from collections.abc import Container, Hashable
from itertools import count
from typing import NamedTuple

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import GROUP_LABEL, Node
from taintwise_simulator.objects.selectors import has_labels
from taintwise_simulator.reports.groups import group_by_node
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

_POOL_LABELS = (
    GROUP_LABEL,
    "eks.amazonaws.com/nodegroup",
    "alpha.eksctl.io/nodegroup-name",
    "cloud.google.com/gke-nodepool",
    "kubernetes.azure.com/agentpool",
    "agentpool",
    "kops.k8s.io/instancegroup",
    "worker.gardener.cloud/pool",
    "doks.digitalocean.com/node-pool",
    "lke.linode.com/pool-id",
    "k8s.scaleway.com/pool-name",
    "hcloud/node-group",
)
_UNMANAGED_LABELS = {
    "node-role.kubernetes.io/control-plane": "they run the control plane",
    "karpenter.sh/nodepool": "Karpenter manages them",
}
_POOL_WORDS = re.compile(r"(pool|group)(-?(name|id))?$")
_INSTANCE_TYPE = "node.kubernetes.io/instance-type"
SHAPE_LABELS = (_INSTANCE_TYPE, "kubernetes.io/arch", "kubernetes.io/os")
_MODEL_ATTRIBUTES = ("productName", "model")


class GuessedGroup(NamedTuple):
    id: str
    basis: str  # what its nodes have in common; empty for a group that is known already
    nodes: list[Node]


def guessed_groups(
    cluster: Cluster, classifier: TaintClassifier
) -> tuple[list[GuessedGroup], dict[str, list[str]]]:
    """Also the names of the nodes that are left out, by the reason."""
    known, found = group_by_node(cluster), dict[str, GuessedGroup]()
    alike: dict[Hashable, list[NodeWithSlices]] = defaultdict(list)
    left_out: dict[str, list[str]] = defaultdict(list)
    for name, node in sorted(cluster.snapshot.of(Node).items()):
        if name in known:
            found.setdefault(known[name], GuessedGroup(known[name], "", [])).nodes.append(node)
        elif why := next((why for key, why in _UNMANAGED_LABELS.items() if key in node.labels), None):
            left_out[why].append(name)
        elif key := next((key for key in _POOL_LABELS if node.labels.get(key)), None):
            id_ = node.labels[key]
            found.setdefault(id_, GuessedGroup(id_, f"the label {key}={id_}", [])).nodes.append(node)
        else:
            machine = NodeWithSlices(node, Inventory(cluster.snapshot.slices_by_node.get(name, ())).slices)
            alike[_shape(machine, classifier)].append(machine)
    for machines in alike.values():
        id_ = _unused(_shape_name(machines[0]), {*found, *cluster.groups})
        found[id_] = GuessedGroup(
            id_, "their size, devices and taints", [machine.node for machine in machines]
        )
    return [found[id_] for id_ in sorted(found)], left_out


def membership(group: GuessedGroup, cluster: Cluster) -> Manifest:
    """The keys that give an entry just these nodes: labels that no other node has, or else their names."""
    names, first = [node.name for node in group.nodes], group.nodes[0].labels
    taken = {*names, *group_by_node(cluster)}
    others = [node for name, node in cluster.snapshot.of(Node).items() if name not in taken]
    pool = [key for key in _POOL_LABELS if first.get(key) == group.id][:1]
    named_so = ([key] for key in sorted(first) if _POOL_WORDS.search(key))
    for keys in filter(None, (pool, *named_so, [_INSTANCE_TYPE], SHAPE_LABELS)):
        selector = {key: first[key] for key in keys if key in first}
        is_shared = keys[0] in selector and all(has_labels(node.labels, selector) for node in group.nodes)
        if is_shared and not any(has_labels(node.labels, selector) for node in others):
            return {"nodeSelector": selector}
    return {"nodeNames": names}


def _shape(machine: NodeWithSlices, classifier: TaintClassifier) -> Hashable:
    node = machine.node
    devices = [
        (driver, *(str(device.attributes.get(name)) for name in _MODEL_ATTRIBUTES))
        for driver, device in machine.devices()
    ]
    return (
        tuple(map(node.labels.get, SHAPE_LABELS)),
        _size(node),
        frozenset((name, amount.milli) for name, amount in node.allocatable.items() if "/" in name),
        tuple(sorted(devices)),
        frozenset(str(taint) for taint in node.spec.taints if not classifier.classify(taint.key)),
    )


def _size(node: Node) -> tuple[int, int]:
    """Cores and GiB. Machines of one type differ by a little memory."""
    room = {name: amount.milli / 1000 for name, amount in (node.status.capacity or node.allocatable).items()}
    return round(room.get("cpu", 0)), round(room.get("memory", 0) / 2**30)


def _shape_name(machine: NodeWithSlices) -> str:
    """Valid as a label's value, with room for a number."""
    cores, gibibytes = _size(machine.node)
    devices = sum(1 for _ in machine.devices())
    described = f"{cores}cpu-{gibibytes}gi" + (f"-{devices}dev" if devices else "")
    name = re.sub(r"[^a-z0-9]+", "-", machine.node.labels.get(_INSTANCE_TYPE, "").lower())
    return name[:50].strip("-") or described


def _unused(name: str, taken: Container[str]) -> str:
    numbered = (f"{name}-{number}" for number in count(2))
    return next(other for other in numbered if other not in taken) if name in taken else name
