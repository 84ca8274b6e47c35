"""The `cluster-api` back end."""

import asyncio
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from taintwise_server.backends.backend import (
    WHOLE_BACKEND,
    Backend,
    BackendGroup,
    Call,
    Instance,
    InstanceState,
    rights_to,
)
from taintwise_server.backends.cluster_api.capacity import TemplateName, template_of
from taintwise_server.backends.cluster_api.groups import Described, Groups
from taintwise_server.backends.cluster_api.objects import Machine
from taintwise_server.backends.cluster_api.resizer import Resizer
from taintwise_server.backends.entries import Entries
from taintwise_server.cache.live import LiveCluster
from taintwise_server.common.clock import monotonic
from taintwise_server.common.controller import Controller, Resync
from taintwise_server.common.errors import Grounds, Refused
from taintwise_server.config.backends import ClusterApiConfig
from taintwise_server.config.schema import Config
from taintwise_server.kube.client import ApiClient
from taintwise_server.kube.credentials import load_credentials
from taintwise_simulator.objects.node import Node
from taintwise_simulator.reports.doctor.report import Right

_TICK_SECONDS = 0.5
_FIRST_READ_SECONDS = 10
# A provider fills in a template's capacity some time after the template is made.
_TEMPLATE_SECONDS, _EMPTY_TEMPLATE_SECONDS = 60, 5


class ClusterApiBackend(Backend):
    writes_are_conditional = True
    picks_victims = False
    can_replace = True
    _api: ApiClient

    def _set_up(self, config: Config) -> None:
        assert isinstance(config.backend, ClusterApiConfig)
        self._config = config.backend
        self._entries = Entries(config)
        self._described: dict[str, Described] = {}
        self._groups = Groups(config.backend, self._source.store, self._changed)
        self._cache = self._groups.cache
        self._template_reads: dict[TemplateName, tuple[float, asyncio.Task[None]]] = {}
        self._is_open = False
        self._health = (False, "")

    @classmethod
    def needed_rights(cls, config: Config) -> Iterator[Right]:
        """A management cluster has credentials of its own, and its refusals show in `faults`."""
        assert isinstance(config.backend, ClusterApiConfig)
        group, loss = config.backend.api_group, "the back end cannot resize its groups"
        for namespace in () if config.backend.kubeconfig else config.backend.namespaces:
            for resource in ("machinedeployments", "machinesets"):
                yield from rights_to("get list watch", group, resource, loss, namespace, True)
                yield from rights_to("patch", group, f"{resource}/scale", loss, namespace, True)
            yield from rights_to("get list watch patch", group, "machines", loss, namespace, True)
            if config.repairs_any:
                yield from rights_to(
                    "delete", group, "machines", "repair can replace no Machine", namespace, True
                )

    async def start(self, on_change: Callable[[str], None]) -> None:
        self._on_change = on_change
        if isinstance(self._source, LiveCluster) and not self._config.kubeconfig:
            credentials = self._source.credentials
        else:
            credentials = await load_credentials(self._config.kubeconfig)
        self._api, self._is_open = ApiClient(credentials), True
        await self._cache.open(
            self._api, self._config.api_group, self._config.namespaces, None if self._once else self.tasks
        )
        if reads := self._read_templates():
            await asyncio.wait(reads, timeout=_FIRST_READ_SECONDS)
        self._change_all()
        if not self._once:
            resync = Resync(_TICK_SECONDS, lambda: [WHOLE_BACKEND])
            self.tasks.start(Controller("Cluster API", self._keep_up, resync=resync))

    async def close(self) -> None:
        await self.tasks.close()
        if self._is_open:
            await self._api.close()

    def reconfigure(self, config: Config) -> None:
        self._entries = Entries(config)
        self._change_all()

    def faults(self) -> Mapping[str, str]:
        if fault := self._cache.fault:
            return {WHOLE_BACKEND: fault}
        problems = {id_: self._describe(id_).problem for id_ in self._groups.candidates()}
        return self._entries.unmatched(self.group_ids()) | {id_: why for id_, why in problems.items() if why}

    def gpu_label(self, uses_dra: Callable[[], bool]) -> str:
        # A node with the label and only DRA devices would count as unready, and as idle, for good.
        return "" if uses_dra() else "cluster-api/accelerator"

    def group_ids(self) -> Collection[str]:
        return {id_ for id_ in self._groups.candidates() if self.group(id_)}

    def group(self, group_id: str) -> BackendGroup | None:
        return self._describe(group_id).group

    async def refresh(self, group_id: str, *, bypass_cache: bool) -> None:
        """Each write reads the group itself, and is conditional on that."""

    async def owner_of(self, node: Node) -> str | None:
        return "" if node.spec.provider_id or self._groups.is_referred_to(node) else None

    async def increase(self, group_id: str, count: int, call: Call) -> None:
        await self._resizer(group_id, call).grow(self._current(group_id).target_size, count)

    async def cancel(self, group_id: str, count: int, call: Call) -> None:
        group = self._current(group_id)
        staying = group.staying
        uncreated = min(count, max(0, group.target_size - len(staying)))
        pending = [instance for instance in staying if instance.state is InstanceState.CREATING]
        # Those that have failed go first, then those that have come least far.
        pending.sort(key=lambda i: (i.error is None, bool(self._machine(i).spec.provider_id)))
        if count > uncreated + len(pending):
            message = (
                f"only {uncreated + len(pending)} orders of group {group_id} can be withdrawn, not {count}"
            )
            raise Refused(Grounds.FAILED_PRECONDITION, message)
        victims = pending[: count - uncreated]
        for instance in victims:
            if alike := self._groups.finder.ending_alike(instance.id):
                message = f"providerID mismatch: Machine {instance.handle} may be Node {alike[0].name}"
                raise Refused(Grounds.FAILED_PRECONDITION, message)
        await self._resizer(group_id, call).shrink(
            group.target_size, list(map(self._machine, victims)), uncreated
        )

    async def delete(self, group_id: str, instances: Sequence[Instance], call: Call) -> None:
        for instance in instances:
            if not instance.node_name:
                self._check_has_no_node(self._machine(instance))
        size = self._current(group_id).target_size
        await self._resizer(group_id, call).shrink(size, list(map(self._machine, instances)))

    async def replace(self, group_id: str, instance: Instance, call: Call) -> None:
        size = self._current(group_id).target_size
        await self._resizer(group_id, call).replace(size, self._machine(instance))

    def _check_has_no_node(self, machine: Machine) -> None:
        name = machine.status.node_ref.name
        node = self._groups.finder.nodes.get(name)
        if node and not self._groups.is_claimed(node):
            raise Refused(
                Grounds.FAILED_PRECONDITION,
                f"providerID mismatch: Machine {machine.key} has {machine.spec.provider_id!r}, "
                f"but its Node {name} has {node.spec.provider_id!r}",
            )
        if name and machine.node_is_healthy:
            raise Refused(
                Grounds.FAILED_PRECONDITION,
                f"Machine {machine.key} has a healthy Node {name} that is not in this cluster; "
                "if it belongs to another one, set clusterName under backend.discovery",
            )

    def _resizer(self, group_id: str, call: Call) -> Resizer:
        note = partial(self._groups.note_count, group_id)
        return Resizer(self._api, self._cache, self._config.api_group, group_id, call, note)

    def _current(self, group_id: str) -> BackendGroup:
        group = self.group(group_id)
        if group is None:
            raise Refused(Grounds.NOT_FOUND, f"there is no node group {group_id!r}")
        return group

    def _machine(self, instance: Instance) -> Machine:
        return self._cache.machines.objects[instance.handle]

    def _describe(self, group_id: str) -> Described:
        if not self._cache.is_complete:
            return Described(None)
        if group_id in self._described:
            return self._described[group_id]
        group, problem = self._groups.describe(group_id)
        if group:
            # Until we know what Cluster API declares, an entry alone would pass for a new declaration.
            waiting = group.declared is None and not problem
            group = self._entries.add_to(group)
            group = replace(group, declared=None) if waiting else group
        if self._cache.scalable(group_id):
            self._described[group_id] = Described(group, problem)
        return Described(group, problem)

    def _changed(self, group_id: str) -> None:
        self._described.pop(group_id, None)
        if self._cache.is_complete:
            self._on_change(group_id)

    def _change_all(self) -> None:
        for group_id in self._groups.candidates():
            self._changed(group_id)

    async def _keep_up(self, _: str) -> None:
        self._read_templates()
        if self._health != (health := (self._cache.is_complete, self._cache.fault)):
            self._health = health
            self._change_all()

    def _read_templates(self) -> list[asyncio.Task[None]]:
        wanted = {
            template_of(s) for s in filter(None, map(self._groups.autoscaled, self._groups.candidates()))
        }
        now, known = monotonic(), self._groups.templates.known
        for name in self._template_reads.keys() - wanted:
            self._template_reads.pop(name)[1].cancel()
            known.pop(name, None)
        for name in wanted:
            pause = _TEMPLATE_SECONDS if name in known and known[name].capacity else _EMPTY_TEMPLATE_SECONDS
            last = self._template_reads.get(name)
            if last is None or (last[1].done() and now - last[0] >= pause):
                self._template_reads[name] = (now, self.tasks.spawn(self._read_template(name)))
        return [task for _, task in self._template_reads.values()]

    async def _read_template(self, name: TemplateName) -> None:
        if await self._groups.templates.read(self._api, name):
            self._change_all()
