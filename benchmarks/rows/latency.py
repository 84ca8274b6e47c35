"""Provider calls while the server is busy. They go out by the clock, so a stall hits all that are due."""

import math
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count
from typing import TypeVar

import grpc

from benchmarks.figures import Measure, Sample
from benchmarks.rows import plan
from benchmarks.rows.provider import check_owner, node_call, stub
from benchmarks.stage import PATIENCE, Stage
from taintwise_protos.taintwise.v1.engine_pb2 import PlanResponse

Answer = TypeVar("Answer")
DURING_PLAN = Measure("Provider calls during a plan, 99th percentile", "ms", at_most=50)
DURING_RELIST = Measure("Provider calls during a relist, 99th percentile", "ms", at_most=50)
_SECONDS_BETWEEN_CALLS = 0.005


def sample(stage: Stage) -> Sample:
    stage.catch_up()
    # Decoded afterwards, or it would hold up our own probes.
    ask: grpc.UnaryUnaryMultiCallable[bytes, bytes] = stage.channel.unary_unary("/taintwise.v1.Engine/Plan")
    percentile, answer = _probe(stage, lambda: ask(b"", timeout=PATIENCE))
    plan.check(stage.cluster, PlanResponse.FromString(answer))
    taken = {DURING_PLAN: percentile}
    if not stage.is_real:
        taken[DURING_RELIST] = _probe(stage, lambda: _relist(stage))[0]
    return taken


def _relist(stage: Stage) -> None:
    with stage.marking():
        stage.source.api.request("POST", "/replay/expire", stage.marker())


def _probe(stage: Stage, work: Callable[[], Answer]) -> tuple[float, Answer]:
    hosts, call = stage.cluster.hosts, stub(stage.channel, "NodeGroupForNode")
    sent, waits = [], list[float]()

    def note(due: float, _: object) -> None:
        waits.append(time.perf_counter() - due)

    with ThreadPoolExecutor(1) as pool:
        busy, started = pool.submit(work), time.perf_counter()
        for number in count():
            host, due = hosts[number % len(hosts)], started + number * _SECONDS_BETWEEN_CALLS
            request = node_call(host).request
            time.sleep(max(0, due - time.perf_counter()))
            sent.append((host, call.future(request, timeout=PATIENCE)))
            sent[-1][1].add_done_callback(partial(note, due))
            if busy.done():
                break
    for host, reply in sent:
        check_owner(host, reply.result())
    while len(waits) < len(sent):
        time.sleep(_SECONDS_BETWEEN_CALLS)
    return sorted(waits)[math.ceil(len(waits) * 0.99) - 1] * 1000, busy.result()
