"""Describes groups and their instances from the cache, and works out which of them a change touches."""

import re
from collections.abc import Callable, Container
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_server.backends.backend import BackendGroup, Instance, InstanceError, InstanceState
from taintwise_server.backends.cluster_api import capacity, delete_marks, objects
from taintwise_server.backends.cluster_api.cache import ManagementCache
from taintwise_server.backends.cluster_api.capacity import TemplateStatuses, template_of
from taintwise_server.backends.cluster_api.delete_marks import DeleteMarks
from taintwise_server.backends.cluster_api.objects import DEPLOYMENT, POOL, SET, Machine, Scalable
from taintwise_server.backends.provider_ids import NodeFinder, ending
from taintwise_server.cache.store import Store
from taintwise_server.config.backends import ClusterApiConfig
from taintwise_server.kube.resources import is_older
from taintwise_simulator.objects.meta import ObjectMeta
from taintwise_simulator.objects.node import Node

_POOL_PROBLEM = "MachinePools are not supported, because one of their machines cannot be singled out"
# Cluster API's own reason, and the clouds' words for a lack of stock or quota.
_SHORTAGE = re.compile(
    r"insufficient\w*(resources|capacity)|insufficient (\w+ ){0,2}(resources|capacity)"
    r"|quota_?exceeded|exceed\w* .{0,80}quota|quota .{0,80}exceeded|(vcpu|instance|count)(limit)?exceeded"
    r"|skunotavailable|allocationfailed|out of (host )?(capacity|stock)|stockout|no available host"
    r"|resource_pool_exhausted",
    re.IGNORECASE,
)


class Described(NamedTuple):
    group: BackendGroup | None
    problem: str = ""  # reported, though the group goes on


class Groups:
    def __init__(self, config: ClusterApiConfig, store: Store, changed: Callable[[str], None]) -> None:
        self.cache, self.templates = ManagementCache(), TemplateStatuses()
        self._config, self._changed = config, changed
        self._with_id: dict[str, set[str]] = {}  # Machines by providerID
        self._by_node_key: dict[str, set[str]] = {}  # Machines by what would tie a Node to them
        self._instances: dict[str, Instance] = {}
        # Counts that we have read or written, with their resourceVersions, until the watch catches up.
        self._ahead: dict[str, tuple[int, str]] = {}
        self.cache.machines.on_change = self._machine_changed
        self.cache.sets.on_change = lambda *both: self._scalable_changed(SET, *both)
        self.cache.deployments.on_change = lambda *both: self._scalable_changed(DEPLOYMENT, *both)
        self.cache.pools.on_change = lambda *both: self._scalable_changed(POOL, *both)
        self.finder = NodeFinder(store, self._node_changed)

    def candidates(self) -> list[str]:
        kinds = (self.cache.deployments, self.cache.sets, self.cache.pools)
        return [objects.id_of(kind.kind, obj) for kind in kinds for obj in kind.objects.values()]

    def autoscaled(self, group_id: str) -> Scalable | None:
        """Its object, if that is meant to be a group, even in vain."""
        scalable = self.cache.scalable(group_id)
        if not scalable or objects.owner_id(scalable, DEPLOYMENT):
            return None
        try:
            annotated = objects.bounds(scalable, self._config.api_group)[1] > 0
        except ValueError:
            annotated = True
        return scalable if annotated and objects.is_selected(scalable, self._config) else None

    def note_count(self, group_id: str, replicas: int, version: str) -> None:
        self._ahead[group_id] = (replicas, version)
        self._changed(group_id)

    def describe(self, group_id: str) -> Described:
        scalable = self.autoscaled(group_id)
        if scalable is None or group_id.startswith(f"{POOL}/"):
            return Described(None, _POOL_PROBLEM if scalable else "")
        api_group, size = self._config.api_group, self._replicas(group_id, scalable)
        fault = self.cache.fault or self.cache.undecodable_in(group_id)
        try:
            least, most = objects.bounds(scalable, api_group)
        except ValueError as error:
            least, most, fault = size, size, fault or str(error)
        options, problems = objects.options(scalable, api_group)
        if not template_of(scalable).is_named:
            problems.append("it has no infrastructureRef with a kind and a name, so it can make no machine")
        declared = None
        try:
            if (status := self.templates.known.get(template_of(scalable))) is not None:
                declared = capacity.declared_by(scalable, status, self._config.default_architecture)
        except ValueError as error:
            problems.append(str(error))
        machines = self.cache.machines_of(group_id)
        state = DeleteMarks(machines, size, api_group)
        leaving, hold = state.leaving, delete_marks.rollout(self.cache, group_id, scalable)
        if not hold and state.foreign_marks:
            problems.append(hold := delete_marks.marked_by_others(state.foreign_marks))
        members = tuple(self._instance(machine, leaving=machine.key in leaving) for machine in machines)
        group = BackendGroup(
            group_id, least, most, size, members, declared, options=options, fault=fault, hold=hold
        )
        return Described(group, "; ".join(problems))

    def is_claimed(self, node: Node) -> bool:
        return node.spec.provider_id in self._with_id

    def is_referred_to(self, node: Node) -> bool:
        machines = (self.cache.machines.objects[key] for key in self._by_node_key.get(node.name, ()))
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
        node = node_of(machine, self.finder, self._with_id, self._config.api_group)
        instance = instance_of(machine, node, leaving=leaving)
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
            _unindex(self._with_id, [old.spec.provider_id], old.key)
            _unindex(self._by_node_key, _node_keys(old), old.key)
        if new:
            _index(self._with_id, [new.spec.provider_id], new.key)
            _index(self._by_node_key, _node_keys(new), new.key)
        for machine in filter(None, (old, new)):
            self._touch(machine)
            if not (old and new and old.spec.provider_id == new.spec.provider_id):
                self._touch_all_with(_node_keys(machine))

    def _node_changed(self, node: Node) -> None:
        self._touch_all_with([ending(node.spec.provider_id), node.name])

    def _touch_all_with(self, node_keys: list[str]) -> None:
        for key in {key for node_key in node_keys for key in self._by_node_key.get(node_key, ())}:
            self._touch(self.cache.machines.objects[key])

    def _touch(self, machine: Machine) -> None:
        self._instances.pop(machine.key, None)
        if group_id := self.cache.group_of(machine):
            self._changed(group_id)


def _at_version(old: Machine, new: Machine) -> ObjectMeta:
    return replace(old.metadata, resource_version=new.metadata.resource_version)


def _node_keys(machine: Machine) -> list[str]:
    return [ending(machine.spec.provider_id), machine.status.node_ref.name]


def _index(index: dict[str, set[str]], values: list[str], key: str) -> None:
    for value in filter(None, values):
        index.setdefault(value, set()).add(key)


def _unindex(index: dict[str, set[str]], values: list[str], key: str) -> None:
    for value in set(filter(None, values)):
        index[value].discard(key)
        if not index[value]:
            del index[value]


def node_of(machine: Machine, finder: NodeFinder, known_ids: Container[str], api_group: str) -> Node | None:
    provider_id = machine.spec.provider_id
    if node := finder.find(provider_id, known_ids):
        return node
    node = finder.nodes.get(machine.status.node_ref.name)
    if node is None or node.spec.provider_id in known_ids:
        return None
    # Names repeat, in time and across the clusters that one management cluster runs.
    notes = node.metadata.annotations
    if named := notes.get(f"{api_group}/machine"):
        namespace = notes.get(f"{api_group}/cluster-namespace", machine.namespace)
        return node if f"{namespace}/{named}" == machine.key else None
    endings = {ending(provider_id), ending(node.spec.provider_id)} - {""}
    return node if len(endings) <= 1 else None


def instance_of(machine: Machine, node: Node | None, *, leaving: bool) -> Instance:
    id_ = machine.spec.provider_id or (node.spec.provider_id if node else "")
    id_ = id_ or f"pending-machine-{machine.namespace}_{machine.name}"
    name = node.name if node else ""
    if leaving or machine.is_deleting:
        return Instance(id_, InstanceState.DELETING, name, _failure(machine, "DeletingFailed"), machine.key)
    if node or machine.status.node_ref.name:
        # Never with an error: the autoscaler would delete it at once, and undrained.
        return Instance(id_, InstanceState.RUNNING, name, None, machine.key)
    error = _failure(machine, "ProvisioningFailed") or _shortage(machine)
    return Instance(id_, InstanceState.CREATING, "", error, machine.key)


def _failure(machine: Machine, code: str) -> InstanceError | None:
    status = machine.status
    # v1beta2 has no phase Failed any more, and keeps terminal failures under `deprecated`.
    failure = status if status.phase == "Failed" and status.failure_message else status.deprecated.v1beta1
    if not failure.failure_message:
        return None
    shortage = _SHORTAGE.search(f"{failure.failure_reason} {failure.failure_message}")
    return InstanceError(code, failure.failure_message, out_of_resources=bool(shortage))


def _shortage(machine: Machine) -> InstanceError | None:
    """Newer infrastructure providers retry for ever, and say why only in a condition."""
    for condition in machine.status.conditions:
        said = f"{condition.reason}: {condition.message}"
        if (condition.type, condition.status) == ("InfrastructureReady", "False") and _SHORTAGE.search(said):
            return InstanceError("ProvisioningFailed", said, out_of_resources=True)
    return None
