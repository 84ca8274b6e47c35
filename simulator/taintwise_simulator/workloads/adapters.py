"""The adapter of each kind of workload."""

from collections.abc import Callable
from typing import Any

from taintwise_simulator.objects import workloads
from taintwise_simulator.objects.kueue import Workload
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.workloads import apps, jobs, kueue
from taintwise_simulator.workloads.pod_sets import WorkloadPods

ADAPTERS: dict[type[KubeObject], Callable[[Any], WorkloadPods]] = {
    workloads.Deployment: apps.replicated_pods,
    workloads.ReplicaSet: apps.replicated_pods,
    workloads.ReplicationController: apps.replicated_pods,
    workloads.StatefulSet: apps.stateful_set_pods,
    workloads.Job: jobs.job_pods,
    workloads.JobSet: jobs.job_set_pods,
    Workload: kueue.workload_pods,
}
# A Workload only describes the pods of another object.
CONTROLLERS = {model.__name__: model for model in ADAPTERS if model is not Workload}


def pods_of(workload: KubeObject) -> WorkloadPods:
    return ADAPTERS[type(workload)](workload)
