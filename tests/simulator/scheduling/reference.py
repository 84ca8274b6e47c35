"""Packs, fills and explains node by node and pod by pod, with nothing kept and nothing shared."""

import dataclasses
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from taintwise_simulator.dra.allocator import Allocator, allocate
from taintwise_simulator.objects.reasons import any_certain
from taintwise_simulator.objects.snapshot import NodeObjects, Snapshot
from taintwise_simulator.scale_up import estimator, expander, planner
from taintwise_simulator.scale_up.filling import NodeFiller
from taintwise_simulator.scheduling.filters.registry import Reads
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.refusals import RefusalSummary


class PlainPacker(Packer):
    def _find(self, pod_info, cycle_state):
        return self._simulation.find_node(pod_info.pod, self.nodes)

    def refusals(self, pod):
        simulation, summary = self._simulation, RefusalSummary()
        pod_info, cycle_state = simulation.prepare(pod), simulation.inter_pod.cycle_state_of(pod)
        if self._find(pod_info, cycle_state):
            return None
        for position, name in enumerate(self.nodes):
            reasons = simulation.filters(pod_info.pod_class, Reads.NODE)(pod_info, simulation.node_info(name))
            if not any_certain(reasons):
                reasons = simulation.inter_pod_refusals(pod_info, cycle_state, name)
            summary.add(reasons or simulation.own_refusals(pod_info, name), 1 << position)
        summary.fold_rare_taints()
        return summary.reasons(self.nodes)


def _allocate(allocator, pending, node_pools, uses):
    return allocator._refusal(pending) or allocate(pending, node_pools, uses, allocator._fractional_steps)


@contextmanager
def node_by_node():
    patches = [
        *(patch.object(module, "Packer", PlainPacker) for module in (planner, estimator, expander)),
        patch.object(NodeFiller, "_refused_too", lambda *_: (0, 0)),
        patch.object(expander, "can_count", lambda *_: False),
        patch.object(Allocator, "allocate", _allocate),
        patch.object(NodeObjects, "derived", lambda objects, name, given, compute: compute(objects)),
    ]
    with ExitStack() as stack:
        for each in patches:
            stack.enter_context(each)
        yield


def rebuilt(cluster):
    """From the objects alone."""
    snapshot = cluster.snapshot
    return dataclasses.replace(cluster, snapshot=Snapshot(snapshot.objects, snapshot.server_version))
