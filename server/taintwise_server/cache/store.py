"""The current objects of a cluster. Only the event loop touches it; threads get snapshots."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias, TypeVar, cast

from taintwise_server.common.controller import Controller
from taintwise_simulator.objects.meta import KubeObject, clamp_json
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.snapshot import INDEXED, Index, Snapshot, Version, update_index
from taintwise_simulator.objects.workloads import DaemonSet

Object = TypeVar("Object", bound=KubeObject)
Listener: TypeAlias = Callable[[Object | None, Object | None], None]

# The view passes these kinds on with every field, including those that we do not know.
KEPT_WHOLE = (Node, ResourceSlice, DaemonSet)


class _Delivery(NamedTuple):
    model: type[KubeObject]
    key: str
    listener: int  # its index

    def __str__(self) -> str:
        return f"{self.model.__name__} {self.key}"


class Store:
    def __init__(self) -> None:
        self.server_version: Version | None = None
        # The kinds of which no complete list has come.
        self.unread: Callable[[], frozenset[type[KubeObject]]] = frozenset
        self._objects: dict[type[KubeObject], dict[str, KubeObject]] = defaultdict(dict)
        self._bodies: dict[type[KubeObject], dict[str, bytes]] = {model: {} for model in KEPT_WHOLE}
        self._listeners: dict[type[KubeObject], list[Listener[Any]]] = defaultdict(list)
        self._indexes: dict[type[KubeObject], Index] = {model: {} for model in INDEXED}
        self._unbound: dict[str, Pod] = {}
        self._snapshot = Snapshot()
        self._changed: set[type[KubeObject]] = set()
        # For each change that a listener failed on, the object as that listener last heard of it.
        self._undelivered: dict[_Delivery, KubeObject | None] = {}
        self.retries = Controller("store listeners", self._deliver_again)

    def undelivered(self, model: type[KubeObject]) -> dict[str, str]:
        """By key, why some index may not show the object as it is."""
        return {
            delivery.key: f"cannot process {delivery}: {self.retries.faults[delivery]}"
            for delivery in self._undelivered
            if delivery.model is model
        }

    def of(self, model: type[Object]) -> Mapping[str, Object]:
        """A live view, by key."""
        return cast("Mapping[str, Object]", self._objects[model])

    def on_node(self, model: type[Object], node_name: str) -> Sequence[Object]:
        """Its ResourceSlices, or its Pods that have not finished."""
        return self._indexes[model].get(node_name, ())

    def body(self, model: type[KubeObject], key: str) -> bytes:
        """The whole JSON of an object of a kind in KEPT_WHOLE."""
        return self._bodies[model][key]

    def subscribe(self, model: type[Object], listener: Listener[Object], *, existing: bool = True) -> None:
        """Calls `listener(old, new)` after each change and, with `existing`, now for each object."""
        self._listeners[model].append(listener)
        index = len(self._listeners[model]) - 1
        for key, obj in list(self.of(model).items()) if existing else ():
            self._deliver(model, key, index, None, obj)

    def put(self, obj: KubeObject, body: bytes = b"", key: str = "") -> None:
        """A caller that keeps the object's `key` passes it, so that the two of us share one string."""
        model, key = type(obj), key or obj.key
        old = self._objects[model].get(key)
        self._objects[model][key] = obj
        if model in self._bodies:
            self._bodies[model][key] = clamp_json(body)
        self._announce(model, key, old, obj)

    def remove(self, model: type[KubeObject], key: str) -> None:
        if (old := self._objects[model].pop(key, None)) is not None:
            self._bodies.get(model, {}).pop(key, None)
            self._announce(model, key, old, None)

    def snapshot(self) -> Snapshot:
        """Copies only the kinds that changed since the last one."""
        facts = self.server_version, self.unread()
        if self._changed or (self._snapshot.server_version, self._snapshot.unread) != facts:
            copies = {model: dict(self._objects[model]) for model in self._changed}
            indexes = {model: dict(index) for model, index in self._indexes.items()}
            snapshot = Snapshot({**self._snapshot.objects, **copies}, *facts)
            self._snapshot = snapshot.reusing(indexes, list(self._unbound.values()))
            self._changed.clear()
        return self._snapshot

    def _announce(
        self, model: type[KubeObject], key: str, old: KubeObject | None, new: KubeObject | None
    ) -> None:
        if model in self._indexes:
            update_index(self._indexes[model], old, new)
        if isinstance(new, Pod) and new.is_unbound:
            self._unbound[key] = new
        elif old and model is Pod:
            self._unbound.pop(key, None)
        if model not in self._changed:
            self._changed.add(model)
            # Or the last snapshot would keep replaced objects alive until the next question.
            current = {kind: kept for kind, kept in self._snapshot.objects.items() if kind is not model}
            self._snapshot = Snapshot(current, self._snapshot.server_version, self._snapshot.unread)
        for index in range(len(self._listeners[model])):
            self._deliver(model, key, index, old, new)

    def _deliver(
        self, model: type[KubeObject], key: str, index: int, old: KubeObject | None, new: KubeObject | None
    ) -> None:
        if self._undelivered and (delivery := _Delivery(model, key, index)) in self._undelivered:
            self.retries.enqueue(delivery)
            return
        try:
            self._listeners[model][index](old, new)
        except Exception as error:
            delivery = _Delivery(model, key, index)
            self._undelivered[delivery] = old
            self.retries.retry(delivery, error)

    async def _deliver_again(self, delivery: _Delivery) -> None:
        if delivery in self._undelivered:
            old, new = self._undelivered[delivery], self._objects[delivery.model].get(delivery.key)
            if old or new:
                self._listeners[delivery.model][delivery.listener](old, new)
            del self._undelivered[delivery]
