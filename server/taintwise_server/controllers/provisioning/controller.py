"""Answers all requests in rounds, on the leading replica. Each round starts from what is stored."""

from collections import Counter
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial

from taintwise_server.cache.source import ClusterSource
from taintwise_server.common.clock import monotonic
from taintwise_server.common.controller import Backoff, Controller, Resync
from taintwise_server.common.errors import ClusterError, Grounds, Refused
from taintwise_server.controllers.protection import Protector
from taintwise_server.controllers.provisioning.answers import GIVE_BACK_WITHIN, Answers, Round
from taintwise_server.controllers.provisioning.give_back import (
    Remover,
    SurplusFinder,
    leaving_nodes,
    overdue_orders,
)
from taintwise_server.controllers.provisioning.purchases import Purchaser
from taintwise_server.controllers.provisioning.request_store import RequestState, RequestStore
from taintwise_server.controllers.provisioning.status import StatusWriter
from taintwise_server.events.trail import Trail
from taintwise_server.groups.leadership import Leadership
from taintwise_server.groups.registry import EngineWorker, NodeGroupRegistry
from taintwise_server.groups.resize.scaler import Scaler
from taintwise_simulator.objects.gangs import PodTemplate, ProvisioningRequest
from taintwise_simulator.objects.kueue import ResourceFlavor, Topology, Workload
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.provisioning.request_plans import KEEPER, RequestPlans, assess_requests
from taintwise_simulator.workloads.provisioning_request import Stage, identity, is_ours, stage_of

_READ: tuple[type[KubeObject], ...] = (
    ProvisioningRequest,
    PodTemplate,
    Workload,
    ResourceFlavor,
    Topology,
    Node,
    Pod,
    ResourceSlice,
)
_TICK_SECONDS = 1
_REST_FACTOR = 4  # so that requests take at most a fifth of the engine's time


@dataclass
class Collaborators:
    source: ClusterSource
    registry: NodeGroupRegistry
    worker: EngineWorker
    scaler: Scaler
    protector: Protector
    trail: Trail
    leadership: Leadership
    may_write: Callable[[], bool]
    excuse: Callable[[str, Collection[str]], None]


class Provisioner:
    def __init__(self, parts: Collaborators, namespace: str) -> None:
        self._parts, self._registry, self._store = parts, parts.registry, parts.source.store
        self._request_store = RequestStore(parts.source, namespace)
        self._purchaser = Purchaser(parts.registry, parts.scaler, self._request_store)
        self._remover = Remover(parts.registry, parts.source, parts.scaler, parts.excuse)
        self.status = StatusWriter(parts.source, parts.trail, parts.registry.clock)
        self._answers = Answers(
            parts.registry,
            self._request_store,
            self._purchaser,
            self._remover,
            self.status,
            self._check_leading,
        )
        self.kept: set[str] | None = None  # the nodes that requests need; None until a round has told
        self._live: set[str] = set()
        self._rest_until = 0.0
        self.controller = Controller(
            "provisioning", self._run_round, resync=Resync(_TICK_SECONDS, self._due), backoff=Backoff(1, 10)
        )
        parts.protector.add_keeper(KEEPER, lambda node: None if self.kept is None else node.name in self.kept)

    def start(self) -> None:
        for model in (ProvisioningRequest, PodTemplate):
            self._parts.source.follow(model)
        self._store.subscribe(ProvisioningRequest, self._request_changed)
        self._store.subscribe(Node, self._remover.node_changed)

    def stages(self) -> Counter[Stage]:
        return Counter(
            stage_of(each) for each in self._store.of(ProvisioningRequest).values() if is_ours(each)
        )

    def _request_changed(self, old: ProvisioningRequest | None, new: ProvisioningRequest | None) -> None:
        if new and is_ours(new) and stage_of(new).is_live:
            self._live.add(new.key)
        elif old:
            self._live.discard(old.key)

    def _due(self) -> list[str]:
        if not self._parts.may_write():
            self._stand_by()
            return []
        has_work = (
            self.kept is None
            or self.kept
            or self._live
            or self._request_store.entries
            or self._remover.cordoned
        )
        return [""] if has_work and monotonic() >= self._rest_until else []

    def _stand_by(self) -> None:
        self.kept = None
        self._answers.lacking_since.clear()

    def _check_leading(self) -> None:
        if not self._parts.may_write():
            raise Refused(Grounds.UNAVAILABLE, "this replica no longer leads")

    def _sees_cluster(self) -> bool:
        """On an old copy, a request that we have not heard of would pass for a deleted one."""
        source = self._parts.source
        return all(source.is_following(model) for model in _READ) and not any(
            fault.stale for fault in source.faults()
        )

    async def _run_round(self, _: str) -> None:
        if self._parts.may_write() and self._sees_cluster() and await self._load():
            self._follow_requests()
            self._purchaser.follow_orders()
            await self._act(await self._assess())
        else:
            self._answers.lacking_since.clear()

    async def _load(self) -> bool:
        if await self._request_store.load() and self.kept is not None:
            self._parts.leadership.note_other_writer()
        return self._parts.may_write()

    def _follow_requests(self) -> None:
        """Opens an entry for each new request, and closes those of requests that have ended."""
        entries, requests, now = (
            self._request_store.entries,
            self._store.of(ProvisioningRequest),
            self._registry.clock(),
        )
        for key in sorted(self._live):
            entries.setdefault(identity(requests[key]), RequestState(key, now))
        undecodable = self._parts.source.undecodable(ProvisioningRequest)
        for uid, entry in entries.items():
            request = requests.get(entry.request)
            stage = stage_of(request) if request and identity(request) == uid else Stage.CANCELLED
            if stage.is_live or entry.is_over or entry.request in undecodable:
                continue
            entry.is_over = True
            self._answers.lacking_since.pop(uid, None)
            if stage in (Stage.CANCELLED, Stage.FAILED):
                entry.booking, entry.give_back_until = (), now + GIVE_BACK_WITHIN
            if stage is Stage.CANCELLED and not entry.failure:
                self.status.note_cancelled(entry.request)

    async def _assess(self) -> RequestPlans:
        entries, began = self._request_store.entries, monotonic()
        question = partial(
            assess_requests,
            bookings={uid: entry.booking for uid, entry in entries.items() if entry.size},
            bought={name for entry in entries.values() for name in self._purchaser.nodes(entry)},
            leaving=leaving_nodes(self._registry),
            closed=self._purchaser.closed,
        )
        overdue = overdue_orders(self._registry)
        plans = await self._parts.worker.ask(question)
        self._rest_until = monotonic() + _REST_FACTOR * (monotonic() - began)
        return plans._replace(spare=plans.spare + overdue)

    async def _act(self, plans: RequestPlans) -> None:
        def surplus_finder() -> SurplusFinder:
            return SurplusFinder(self._registry, self._purchaser, plans.groups, plans.spare, plans.needed)

        round_, errors = Round({group.id: group.target_size for group in plans.groups}, surplus_finder), []
        for plan in plans.requests:
            entry = self._request_store.entries.get(identity(plan.request))
            if entry is None or entry.is_over:
                round_.is_outdated = True
            elif self._parts.may_write():
                try:
                    await self._answers.answer(plan, entry, round_)
                except ClusterError as error:
                    errors.append(error)  # One request that cannot be written must not hold up the others.
        await self._request_store.save()
        self._keep_nodes(plans)
        if self._parts.may_write():
            await self._give_back(surplus_finder())
        if errors:
            raise errors[0]

    def _keep_nodes(self, plans: RequestPlans) -> None:
        """Also those that are starting, since the autoscaler may be quicker than our next round."""
        entries = [
            entry for entry in self._request_store.entries.values() if not (entry.is_over or entry.failure)
        ]
        arriving = {name for group in plans.groups for name in group.arriving}
        before, self.kept = self.kept or set(), {name for entry in entries for name in entry.nodes}
        for entry in (entry for entry in entries if not entry.give_back_until):
            self.kept.update(arriving.intersection(self._purchaser.nodes(entry)))
        self._parts.protector.recheck(self.kept - before)

    async def _give_back(self, surplus_finder: SurplusFinder) -> None:
        going, now = set[str](), self._registry.clock()
        for uid, entry in list(self._request_store.entries.items()):
            is_due = entry.give_back_until is not None and now < entry.give_back_until
            surplus = surplus_finder.surplus_of(entry) if is_due else []
            going.update(node.name for each in surplus for node in each.with_node)
            await self._remover.cordon(entry, surplus)
            for each in surplus:
                await self._remover.remove(entry, each, self._check_leading)
            if entry.is_over and not surplus:
                del self._request_store.entries[uid]
        await self._remover.uncordon_all_but(going)
        await self._request_store.save()
