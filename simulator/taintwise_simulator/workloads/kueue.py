"""Kueue's Workloads."""

from taintwise_simulator.objects.kueue import Workload
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.workloads.pod_sets import ControllerPodSet, WorkloadPods


def workload_pods(workload: Workload) -> WorkloadPods:
    return WorkloadPods(
        tuple(ControllerPodSet(each, f"{workload.name}-{each.name}") for each in workload.spec.pod_sets)
    )


def is_pod_of(pod: Pod, workload: Workload) -> bool:
    named = pod.metadata.annotations.get("kueue.x-k8s.io/workload")
    return (pod.namespace, named) == (workload.namespace, workload.name)
