"""All the objects of a cluster at one moment."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Self, TypeAlias, TypeVar, cast

from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice

Object = TypeVar("Object", bound=KubeObject)
Version: TypeAlias = tuple[int, int, int]
Derived = TypeVar("Derived")
Index: TypeAlias = dict[Any, "NodeObjects[Any]"]
# For each kind that is indexed, the property of Snapshot that holds the index.
INDEXED: dict[type[KubeObject], str] = {
    Pod: "pods_by_node",
    ResourceSlice: "slices_by_node",
    ResourceClaim: "claims_by_pool",
}


class NodeObjects(tuple[Object, ...]):
    """One node's objects of one kind, or one pool's claims. Snapshots share it until one of them changes."""

    def derived(self, name: str, given: object, compute: Callable[[Self], Derived]) -> Derived:
        """Keeps the last result of each name for as long as these objects are current, and no longer.

        `compute` may depend only on them and on `given`. Threads share its result, which must not change.
        """
        kept = self.__dict__.get(name)
        if kept is None or kept[0] != given:
            kept = self.__dict__[name] = given, compute(self)
        result: Derived = kept[1]
        return result


@dataclass(frozen=True, eq=False)
class Snapshot:
    """Never changed once made, so any thread may read it. Indexes are built on first use."""

    objects: Mapping[type[KubeObject], Mapping[str, KubeObject]] = field(default_factory=dict)
    server_version: Version | None = None  # None: the objects come from files
    unread: frozenset[type[KubeObject]] = (
        frozenset()
    )  # kinds that could not be listed, as for want of a right

    def of(self, model: type[Object]) -> Mapping[str, Object]:
        """By `namespace/name`, or by name for a kind without namespaces."""
        return cast("Mapping[str, Object]", self.objects.get(model, {}))

    def with_objects(self, added: Iterable[KubeObject]) -> "Snapshot":
        """A snapshot in which these objects join, or replace, those of the same name."""
        changed: dict[type[KubeObject], dict[str, KubeObject]] = {}
        indexes = {model: dict(index) for model, index in self.built_indexes().items()}
        for obj in added:
            if (model := type(obj)) not in changed:
                changed[model] = dict(self.of(model))
            if model in indexes:
                update_index(indexes[model], changed[model].get(obj.key), obj)
            changed[model][obj.key] = obj
        return Snapshot({**self.objects, **changed}, self.server_version, self.unread).reusing(indexes)

    def reusing(
        self, indexes: Mapping[type[KubeObject], Index], unbound: Sequence[Pod] | None = None
    ) -> "Snapshot":
        """For a new snapshot whose maker has these indexes already, and will not change them."""
        vars(self).update({INDEXED[model]: index for model, index in indexes.items()})
        if unbound is not None:
            vars(self)["unbound_pods"] = unbound
        return self

    def built_indexes(self) -> dict[type[KubeObject], Index]:
        return {model: vars(self)[name] for model, name in INDEXED.items() if name in vars(self)}

    @cached_property
    def checks_declared_features(self) -> bool:
        """The scheduler does from 1.36, and before that where the feature is on, which the nodes show."""
        if self.server_version is None or self.server_version >= (1, 36, 0):
            return True
        return any(node.status.declared_features for node in self.of(Node).values())

    @cached_property
    def unbound_pods(self) -> Sequence[Pod]:
        return [pod for pod in self.of(Pod).values() if pod.is_unbound]

    @cached_property
    def pods_by_node(self) -> Mapping[str, NodeObjects[Pod]]:
        """Bound pods that have not finished."""
        return self._index(Pod)

    @cached_property
    def slices_by_node(self) -> Mapping[str | None, NodeObjects[ResourceSlice]]:
        """As published, without the taints of rules. Slices that name no node are under None."""
        return self._index(ResourceSlice)

    @cached_property
    def claims_by_pool(self) -> Mapping[tuple[str, str], NodeObjects[ResourceClaim]]:
        """By the driver and the name of each pool in which they hold a device."""
        return self._index(ResourceClaim)

    def _index(self, model: type[KubeObject]) -> Index:
        index: dict[Hashable, list[KubeObject]] = {}
        for obj in self.of(model).values():
            for key in _index_keys(obj):
                index.setdefault(key, []).append(obj)
        return {key: NodeObjects(objects) for key, objects in index.items()}


def update_index(index: Index, old: KubeObject | None, new: KubeObject | None) -> None:
    """Copies of the index go on sharing the entries of the other nodes."""
    before, after = _index_keys(old) if old else (), _index_keys(new) if new else ()
    for key in before:
        if key in after:
            index[key] = NodeObjects([new if obj is old else obj for obj in index[key]])
        elif others := [obj for obj in index[key] if obj is not old]:
            index[key] = NodeObjects(others)
        else:
            del index[key]
    for key in after:
        if key not in before:
            index[key] = NodeObjects((*index.get(key, ()), new))


def _index_keys(obj: KubeObject) -> Collection[Hashable]:
    if isinstance(obj, Pod):
        return (obj.spec.node_name,) if obj.spec.node_name and not obj.is_finished else ()
    if isinstance(obj, ResourceClaim):
        return {(each.driver, each.pool) for each in obj.allocated_devices}
    return (obj.spec.node_name or None,) if isinstance(obj, ResourceSlice) else ()
