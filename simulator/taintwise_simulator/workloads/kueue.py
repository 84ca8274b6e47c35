"""Kueue's Workloads."""

from taintwise_simulator.objects.kueue import Workload
from taintwise_simulator.workloads.pod_sets import ControllerPodSet, WorkloadPods


def workload_pods(workload: Workload) -> WorkloadPods:
    return WorkloadPods(
        tuple(ControllerPodSet(each, f"{workload.name}-{each.name}") for each in workload.spec.pod_sets)
    )
