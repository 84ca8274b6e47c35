"""Picks the node that stands for a group, and writes it as a declaration."""

import heapq
from collections import Counter
from collections.abc import Hashable, Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.codec import to_plain
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import HOSTNAME_LABEL, Node
from taintwise_simulator.reports.draft.grouping import SHAPE_LABELS
from taintwise_simulator.taints.classifier import TaintClassifier
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.anonymise import attribute_patterns, is_stand_in
from taintwise_simulator.templates.base_template import BaseTemplate
from taintwise_simulator.templates.declaration import check_complete, declared_node, declared_slices
from taintwise_simulator.templates.inventory import Inventory
from taintwise_simulator.templates.labels import ZONE_LABELS
from taintwise_simulator.templates.learning import base_template_of
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.observation import NodeObservation
from taintwise_simulator.templates.states import unfit_as_model
from taintwise_simulator.templates.template import TEMPLATE_LABEL, build_template

_CANDIDATES = 20
# The autoscaler needs a zone, and the others describe the machine that is copied.
_ALWAYS_KEPT = {*ZONE_LABELS, *SHAPE_LABELS}
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


def learn_base_template(
    cluster: Cluster, nodes: Sequence[Node], classifier: TaintClassifier
) -> BaseTemplate | None:
    """From the newest node if the next agrees with it, and else from the most common kind of recent node."""
    healthy = (node for node in nodes if not any(unfit_as_model(node)))
    recent = heapq.nlargest(
        _CANDIDATES, healthy, key=lambda node: (node.metadata.creation_timestamp or _LONG_AGO, node.name)
    )
    observations = [_sight(node, cluster) for node in recent]
    observations = [
        observation for observation in observations if not observation.inventory.incomplete_drivers
    ]
    if not observations:
        return None
    return base_template_of(_most_telling(observations, classifier))


def unpromised_labels(base_template: BaseTemplate, nodes: Sequence[Node]) -> list[str]:
    """Those that say where one node landed, such as its rack. A few nodes that lack one do not count."""
    model = base_template.machine.node

    def differs(key: str, value: str) -> bool:
        values = [node.labels.get(key) for node in nodes]
        is_personal = value == model.name or is_stand_in(value)
        is_uneven = len({*values} - {None}) > 1 or values.count(None) * 2 >= len(values)
        return is_uneven and not is_personal and any(values)

    return sorted(
        key for key, value in model.labels.items() if key not in _ALWAYS_KEPT and differs(key, value)
    )


def without_labels(base_template: BaseTemplate, keys: Sequence[str]) -> BaseTemplate:
    node = base_template.machine.node
    metadata = replace(node.metadata, labels={k: v for k, v in node.labels.items() if k not in keys})
    return replace(
        base_template, machine=replace(base_template.machine, node=replace(node, metadata=metadata))
    )


def declaration(base_template: BaseTemplate, classifier: TaintClassifier) -> Manifest:
    """A group's `node` and `resourceSlices`. Raises FieldError if a configuration could not hold them."""
    # Rules and DaemonSets are applied to a declaration afresh, so their taints stay out of it.
    machine = build_template("", base_template, classifier, RuleSet((), {}, None), {}).machine.named(
        "new-node"
    )
    node, slices = _node(machine.node), _slices(machine)
    check_complete(NodeWithSlices(declared_node(node), declared_slices(slices)))
    return {"node": node, "resourceSlices": slices} if slices else {"node": node}


def _sight(node: Node, cluster: Cluster) -> NodeObservation:
    snapshot = cluster.snapshot
    patterns = attribute_patterns(cluster.settings.per_machine_attributes)
    inventory = Inventory(snapshot.slices_by_node.get(node.name, ()), patterns)
    return NodeObservation(
        node, inventory, snapshot.pods_by_node.get(node.name, ()), snapshot.of(ResourceClaim)
    )


def _most_telling(newest_first: list[NodeObservation], classifier: TaintClassifier) -> NodeObservation:
    kinds = [_kind(observation, classifier) for observation in newest_first]
    if kinds[0] in kinds[1:2]:
        return newest_first[0]
    counts = Counter(kinds)
    ranks = [(counts[kind], kind[0], -len(kind[1])) for kind in kinds]
    return newest_first[ranks.index(max(ranks))]


def _kind(observation: NodeObservation, classifier: TaintClassifier) -> tuple[int, tuple[str, ...], Hashable]:
    """Its number of devices, its lasting taints, and what the devices are."""
    machine = NodeWithSlices(observation.node, observation.inventory.slices)
    taints = sorted(str(taint) for _, _, taint in machine.taints() if not classifier.classify(taint.key))
    shape = observation.inventory.descriptions()
    return shape.total(), tuple(taints), frozenset(shape.items())


def _node(node: Node) -> Manifest:
    labels = {key: value for key, value in node.labels.items() if key not in (HOSTNAME_LABEL, TEMPLATE_LABEL)}
    # Labels that repeat the node's name follow each new node's name.
    named = {"name": node.name} if node.name in labels.values() else {}
    return {
        "metadata": {**named, "labels": labels},
        **({"spec": {"taints": to_plain(node.spec.taints)}} if node.spec.taints else {}),
        "status": to_plain(replace(node.status, allocatable=node.allocatable, conditions=())),
    }


def _slices(machine: NodeWithSlices) -> list[Manifest]:
    specs = [to_plain(slice_.spec) for slice_ in machine.slices]
    has_several_pools = len({spec["pool"]["name"] for spec in specs}) > 1
    for spec in specs:
        del spec["nodeName"]
        pool = spec.pop("pool")
        if has_several_pools:
            spec["pool"] = {"name": pool["name"]}
    return [{"spec": spec} for spec in specs]
