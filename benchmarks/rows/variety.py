"""A plan for ten times as many pods that all differ. It runs the engine in this process."""

import time
from collections.abc import Callable

from benchmarks.figures import Measure, Sample, require
from taintwise_simulator.objects.meta import Manifest
from taintwise_simulator.objects.node import HOSTNAME_LABEL
from taintwise_simulator.scale_up.plan import plan
from taintwise_simulator.scale_up.report import Verdict
from tests.support import manifests
from tests.support.engine import cluster_of, node_group

_PODS_PER_NODE = 10  # that exists; those nodes hold about a third of the pods
_GROUPS = 3


def _own_request(number: int, count: int) -> Manifest:
    return dict(manifests.pod(f"pod-{number}", cpu=f"{6000 + number * 7919 % count * 4000 // count}m"))


def _own_label(number: int, count: int) -> Manifest:
    labels = {"app": f"app-{number}"}
    terms = [{"labelSelector": {"matchLabels": labels}, "topologyKey": HOSTNAME_LABEL}]
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    return dict(manifests.pod(f"pod-{number}", {"labels": labels}, cpu="8", affinity=affinity))


_MEASURES = {
    Measure("Ten times the pods, each with its own request", "times", at_most=12): _own_request,
    Measure("Ten times the pods, each with its own anti-affinity", "times", at_most=12): _own_label,
}


def sample(few: int) -> Sample:
    return {measure: _seconds(pod, 10 * few) / _seconds(pod, few) for measure, pod in _MEASURES.items()}


def _seconds(pod: Callable[[int, int], Manifest], count: int) -> float:
    nodes = [manifests.node(f"node-{number}") for number in range(count // _PODS_PER_NODE)]
    entries = [manifests.group(f"group-{n}", devices=0, hourlyPrice=n + 1) for n in range(_GROUPS)]
    groups = [node_group(entry, max_size=count) for entry in entries]
    cluster = cluster_of(*nodes, *(pod(number, count) for number in range(count)), groups=groups)
    started = time.process_time()
    answer = plan(cluster)
    seconds = time.process_time() - started
    served = (Verdict.FITS_NOW, Verdict.NEEDS_NODES)
    require(all(each.verdict in served for each in answer.pods), "every pod is served")
    bought = {scale_up.node_group: scale_up.nodes for scale_up in answer.scale_ups}
    require(list(bought) == ["group-0"], "only the cheapest group grows")
    require(count / 5 <= len(nodes) + bought["group-0"] <= count / 3 + 1, "a node holds three to five pods")
    return seconds
