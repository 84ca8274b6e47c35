"""The autoscaler's `grpcplugin.Expander`: drops scale-ups that help no pod, and picks the cheapest."""

import asyncio
import logging
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from datetime import datetime, timedelta

from taintwise_protos.autoscaler import expander_pb2, expander_pb2_grpc
from taintwise_protos.k8s import pod_pb2
from taintwise_server.api.services.hosting import Context, is_probe
from taintwise_server.events.trail import Trail
from taintwise_server.kube.protobuf import node_from_wire, pod_from_wire, pod_identity
from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import because
from taintwise_simulator.provisioning.veto import judge_option
from taintwise_simulator.reports.history import Action
from taintwise_simulator.scale_up.expander import (
    Finding,
    Option,
    OptionJudge,
    best_groups,
    groups_awaiting_first_node,
    unjudged,
)

# The autoscaler waits 5 s, and then carries on with every option, even those that we have ruled out.
_MOST_SECONDS = 3.0
_SHARE_OF_CALLERS_TIME = 0.7
# The autoscaler learns that a node is up some seconds after we do.
_AUTOSCALER_LAG = timedelta(seconds=30)
_LOGGED_REASONS = 3
_log = logging.getLogger(__name__)


class ExpanderService(expander_pb2_grpc.ExpanderServicer):
    descriptor = expander_pb2.DESCRIPTOR.services_by_name["Expander"]
    add_to = expander_pb2_grpc.add_ExpanderServicer_to_server

    def __init__(
        self,
        cluster: Callable[[], Cluster],
        note_options: Callable[[Mapping[str, int]], None],
        note_pods: Callable[[Mapping[str, Sequence[str]]], None],
        trail: Trail,
    ) -> None:
        self._cluster, self._note_options, self._note_pods, self._trail = (
            cluster,
            note_options,
            note_pods,
            trail,
        )
        self.vetoes: Counter[str] = Counter()  # by group, since the start
        self._awaited_groups, self._arriving_nodes = _RecentNames(), _RecentNames()
        # Not the engine's worker, which a long plan may hold.
        self._worker = ThreadPoolExecutor(1, "expander")

    async def BestOptions(
        self, request: expander_pb2.BestOptionsRequest, context: Context
    ) -> expander_pb2.BestOptionsResponse:
        cluster, remaining = self._cluster(), context.time_remaining()
        seconds = (
            _MOST_SECONDS if remaining is None else min(_MOST_SECONDS, remaining * _SHARE_OF_CALLERS_TIME)
        )
        awaited = self._awaited_groups.follow(groups_awaiting_first_node(cluster), cluster.now)
        arriving = (name for group in cluster.groups.values() for name in group.arriving)
        arrived = self._arriving_nodes.follow(arriving, cluster.now)
        # Not the event loop's clock, which the worker thread cannot read.
        review = _Review(request, cluster, awaited, arrived, time.monotonic() + seconds)
        work = asyncio.get_running_loop().run_in_executor(self._worker, review.run)
        if (await asyncio.wait([work], timeout=seconds))[0]:
            work.result()
        findings = list(review.findings)
        if not is_probe(context):
            self._note_options({o.nodeGroupId: o.nodeCount for o in request.options})
            pods = dict(review.pods)
            self._note_pods(pods)
            for finding in findings:
                self._note(finding, pods.get(finding.group_id, ()))
        kept = [expander_pb2.Option(nodeGroupId=group_id) for group_id in best_groups(findings, cluster)]
        return expander_pb2.BestOptionsResponse(options=kept)

    def _note(self, finding: Finding, pods: Sequence[str]) -> None:
        why = [reason.message for reason in finding.reasons[:_LOGGED_REASONS]]
        if finding.is_vetoed:
            self.vetoes[finding.group_id] += 1
            summary = f"vetoed a scale-up of group {finding.group_id} by {finding.node_count}"
            causes = frozenset((reason.code, reason.taint, reason.subject) for reason in finding.reasons)
            self._trail.record(Action.VETO, finding.group_id, summary, why, pods=pods, fold_by=causes)
        elif finding.undecided:
            _log.warning(
                "kept a scale-up of group %s that could not be judged in full: %s",
                finding.group_id,
                "; ".join(why),
            )


class _RecentNames:
    def __init__(self) -> None:
        self._until: dict[str, datetime] = {}

    def follow(self, names: Iterable[str], now: datetime) -> list[str]:
        """These names, and those that were given a short while ago."""
        until = self._until | dict.fromkeys(names, now + _AUTOSCALER_LAG)
        self._until = {name: end for name, end in until.items() if end > now}
        return list(self._until)


class _OutOfTime(Exception):
    pass


@dataclass
class _Review:
    """One request, in the worker thread. `findings` may be read at any time."""

    _request: expander_pb2.BestOptionsRequest
    _cluster: Cluster
    _awaited: Collection[str]
    _arrived: Collection[str]
    _deadline: float

    def __post_init__(self) -> None:
        self.findings = [
            unjudged(option.nodeGroupId, because(Code.OUT_OF_TIME)) for option in self._request.options
        ]
        self.pods: dict[str, list[str]] = {}  # by group
        self._decoded: dict[bytes, Pod] = {}

    def run(self) -> None:
        try:
            options = self._readable_options()
            self.pods = {option.group_id: [pod.key for pod in option.pods] for option in options.values()}
            offered = {key for keys in self.pods.values() for key in keys}
            judge = OptionJudge(self._cluster, offered, self._awaited, self._check_time, self._arrived)
            for index, option in options.items():
                self._check_time()
                self.findings[index] = judge_option(judge, option, self._cluster)
        except _OutOfTime:
            pass

    def _check_time(self) -> None:
        if time.monotonic() > self._deadline:
            raise _OutOfTime

    def _readable_options(self) -> dict[int, Option]:
        options = {}
        for index, offer in enumerate(self._request.options):
            try:
                options[index] = self._read(offer)
            except ValueError as error:
                self.findings[index] = unjudged(
                    offer.nodeGroupId, because(Code.UNREADABLE, detail=str(error))
                )
        return options

    def _read(self, offer: expander_pb2.Option) -> Option:
        group_id, request = offer.nodeGroupId, self._request
        node = request.nodeBytesMap.get(group_id) or request.nodeMap.get(group_id)
        pods = [self._pod(wire) for wire in offer.podBytes or offer.pod]
        return Option(group_id, offer.nodeCount, pods, node_from_wire(node) if node else None)

    def _pod(self, wire: bytes | pod_pb2.Pod) -> Pod:
        """Our own copy if we have one, which saves decoding it."""
        self._check_time()
        identity = pod_identity(wire)
        cached = self._cluster.snapshot.of(Pod).get(identity.key)
        if cached and identity.uid and cached.metadata.uid == identity.uid:
            return cached
        body = wire if isinstance(wire, bytes) else wire.SerializeToString()
        if body not in self._decoded:
            self._decoded[body] = pod_from_wire(wire)
        return self._decoded[body]
