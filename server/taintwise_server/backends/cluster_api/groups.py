"""Describes groups from the mirror, and works out which of them a change touches."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_server.backends.backend import BackendGroup, Instance
from taintwise_server.backends.cluster_api import annotations, capacity, instances, objects, tally
from taintwise_server.backends.cluster_api.infrastructure import Offers, template_of
from taintwise_server.backends.cluster_api.mirror import Mirror
from taintwise_server.backends.cluster_api.objects import DEPLOYMENT, POOL, SET, Machine, Scalable
from taintwise_server.backends.cluster_api.tally import Tally
from taintwise_server.backends.provider_ids import NodeFinder, ending
from taintwise_server.cache.store import Store
from taintwise_server.config.backends import ClusterApiConfig
from taintwise_server.kube.resources import is_older
from taintwise_simulator.objects.meta import ObjectMeta
from taintwise_simulator.objects.node import Node

_POOL_PROBLEM = "MachinePools are not supported, because one of their machines cannot be singled out"


class Described(NamedTuple):
    group: BackendGroup | None
    problem: str = ""  # reported, though the group goes on


class Groups:
    def __init__(self, config: ClusterApiConfig, store: Store, changed: Callable[[str], None]) -> None:
        self.mirror, self.offers = Mirror(), Offers()
        self._config, self._changed = config, changed
        self._with_id: dict[str, set[str]] = {}  # Machines by providerID
        self._with_clue: dict[str, set[str]] = {}  # Machines by what would tie a Node to them
        self._instances: dict[str, Instance] = {}
        # Counts that we have read or written, with their resourceVersions, until the watch catches up.
        self._ahead: dict[str, tuple[int, str]] = {}
        self.mirror.machines.on_change = self._machine_changed
        self.mirror.sets.on_change = lambda *both: self._scalable_changed(SET, *both)
        self.mirror.deployments.on_change = lambda *both: self._scalable_changed(DEPLOYMENT, *both)
        self.mirror.pools.on_change = lambda *both: self._scalable_changed(POOL, *both)
        self.finder = NodeFinder(store, self._node_changed)

    def candidates(self) -> list[str]:
        kinds = (self.mirror.deployments, self.mirror.sets, self.mirror.pools)
        return [objects.id_of(kind.kind, obj) for kind in kinds for obj in kind.objects.values()]

    def autoscaled(self, group_id: str) -> Scalable | None:
        """Its object, if that is meant to be a group, even in vain."""
        scalable = self.mirror.scalable(group_id)
        if not scalable or objects.owner_id(scalable, DEPLOYMENT):
            return None
        try:
            annotated = annotations.bounds(scalable, self._config.api_group)[1] > 0
        except ValueError:
            annotated = True
        return scalable if annotated and annotations.is_selected(scalable, self._config) else None

    def note_count(self, group_id: str, replicas: int, version: str) -> None:
        self._ahead[group_id] = (replicas, version)
        self._changed(group_id)

    def describe(self, group_id: str) -> Described:
        scalable = self.autoscaled(group_id)
        if scalable is None or group_id.startswith(f"{POOL}/"):
            return Described(None, _POOL_PROBLEM if scalable else "")
        api_group, size = self._config.api_group, self._replicas(group_id, scalable)
        fault = self.mirror.fault or self.mirror.undecodable_in(group_id)
        try:
            least, most = annotations.bounds(scalable, api_group)
        except ValueError as error:
            least, most, fault = size, size, fault or str(error)
        options, problems = annotations.options(scalable, api_group)
        declared = None
        try:
            if (offer := self.offers.known.get(template_of(scalable))) is not None:
                declared = capacity.declared_by(scalable, offer, self._config.default_architecture)
        except ValueError as error:
            problems.append(str(error))
        machines = self.mirror.machines_of(group_id)
        tallied = Tally(machines, size, api_group)
        leaving, hold = tallied.leaving, tally.rollout(self.mirror, group_id, scalable)
        if not hold and tallied.foreign_marks:
            problems.append(hold := tally.marked_by_others(tallied.foreign_marks))
        members = tuple(self._instance(machine, leaving=machine.key in leaving) for machine in machines)
        group = BackendGroup(
            group_id, least, most, size, members, declared, options=options, fault=fault, hold=hold
        )
        return Described(group, "; ".join(problems))

    def is_claimed(self, node: Node) -> bool:
        return node.spec.provider_id in self._with_id

    def is_referred_to(self, node: Node) -> bool:
        machines = (self.mirror.machines.objects[key] for key in self._with_clue.get(node.name, ()))
        return any(machine.status.node_ref.name == node.name for machine in machines)

    def _replicas(self, group_id: str, scalable: Scalable) -> int:
        replicas, version = self._ahead.get(group_id, (0, ""))
        if is_older(scalable.metadata.resource_version, version):
            return replicas
        self._ahead.pop(group_id, None)
        return scalable.replicas

    def _instance(self, machine: Machine, *, leaving: bool) -> Instance:
        if not leaving and (known := self._instances.get(machine.key)):
            return known
        node = instances.node_of(machine, self.finder, self._with_id, self._config.api_group)
        instance = instances.instance_of(machine, node, leaving=leaving)
        if not leaving:
            self._instances[machine.key] = instance
        return instance

    def _scalable_changed(self, kind: str, old: Scalable | None, new: Scalable | None) -> None:
        for scalable in filter(None, (old, new)):
            self._changed(objects.id_of(kind, scalable))
            if owner := objects.owner_id(scalable, DEPLOYMENT):
                self._changed(owner)

    def _machine_changed(self, old: Machine | None, new: Machine | None) -> None:
        if old and new and new == replace(old, metadata=_at_version(old, new)):
            return  # Most updates are to parts of the status that we do not read.
        if old:
            _unfile(self._with_id, [old.spec.provider_id], old.key)
            _unfile(self._with_clue, _clues(old), old.key)
        if new:
            _file(self._with_id, [new.spec.provider_id], new.key)
            _file(self._with_clue, _clues(new), new.key)
        for machine in filter(None, (old, new)):
            self._touch(machine)
            if not (old and new and old.spec.provider_id == new.spec.provider_id):
                self._touch_all_with(_clues(machine))

    def _node_changed(self, node: Node) -> None:
        self._touch_all_with([ending(node.spec.provider_id), node.name])

    def _touch_all_with(self, clues: list[str]) -> None:
        for key in {key for clue in clues for key in self._with_clue.get(clue, ())}:
            self._touch(self.mirror.machines.objects[key])

    def _touch(self, machine: Machine) -> None:
        self._instances.pop(machine.key, None)
        if group_id := self.mirror.group_of(machine):
            self._changed(group_id)


def _at_version(old: Machine, new: Machine) -> ObjectMeta:
    return replace(old.metadata, resource_version=new.metadata.resource_version)


def _clues(machine: Machine) -> list[str]:
    return [ending(machine.spec.provider_id), machine.status.node_ref.name]


def _file(index: dict[str, set[str]], shelves: list[str], key: str) -> None:
    for shelf in filter(None, shelves):
        index.setdefault(shelf, set()).add(key)


def _unfile(index: dict[str, set[str]], shelves: list[str], key: str) -> None:
    for shelf in set(filter(None, shelves)):
        index[shelf].discard(key)
        if not index[shelf]:
            del index[shelf]
