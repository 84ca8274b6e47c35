"""All the objects of a cluster at one moment."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import TypeAlias, TypeVar, cast

from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice

Object = TypeVar("Object", bound=KubeObject)
Version: TypeAlias = tuple[int, int, int]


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
        for obj in added:
            if type(obj) not in changed:
                changed[type(obj)] = dict(self.of(type(obj)))
            changed[type(obj)][obj.key] = obj
        return Snapshot({**self.objects, **changed}, self.server_version, self.unread)

    @cached_property
    def checks_declared_features(self) -> bool:
        """The scheduler does from 1.36, and before that where the feature is on, which the nodes show."""
        if self.server_version is None or self.server_version >= (1, 36, 0):
            return True
        return any(node.status.declared_features for node in self.of(Node).values())

    @cached_property
    def pods_by_node(self) -> Mapping[str, list[Pod]]:
        """Bound pods that have not finished."""
        pods = defaultdict(list)
        for pod in self.of(Pod).values():
            if pod.spec.node_name and not pod.is_finished:
                pods[pod.spec.node_name].append(pod)
        return dict(pods)

    @cached_property
    def slices_by_node(self) -> Mapping[str | None, list[ResourceSlice]]:
        """As published, without the taints of rules. Slices that name no node are under None."""
        slices = defaultdict(list)
        for slice_ in self.of(ResourceSlice).values():
            slices[slice_.spec.node_name or None].append(slice_)
        return dict(slices)
