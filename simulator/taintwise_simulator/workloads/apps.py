"""Deployments, ReplicaSets, ReplicationControllers and StatefulSets."""

from msgspec.structs import replace

from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.pod import PodTemplate
from taintwise_simulator.objects.storage import with_claim_templates
from taintwise_simulator.objects.workloads import Replicated, StatefulSet, StatefulSetSpec
from taintwise_simulator.workloads.pod_groups import in_kueue_pod_group
from taintwise_simulator.workloads.pod_sets import MAIN, QUEUE_LABEL, ControllerPodSet, WorkloadPods


def replicated_pods(workload: Replicated) -> WorkloadPods:
    pod_set = PodSet(MAIN, workload.spec.replicas, workload.spec.template)
    return WorkloadPods((ControllerPodSet(pod_set, workload.name),))


def stateful_set_pods(stateful_set: StatefulSet) -> WorkloadPods:
    template, replicas = _with_own_volumes(stateful_set.spec), stateful_set.spec.replicas
    if QUEUE_LABEL in stateful_set.metadata.labels:
        template = in_kueue_pod_group(template, f"statefulset-{stateful_set.name}", replicas)
    pod_set = PodSet(MAIN, replicas, template)
    return WorkloadPods((ControllerPodSet(pod_set, stateful_set.name),))


def _with_own_volumes(spec: StatefulSetSpec) -> PodTemplate:
    volumes = with_claim_templates(spec.template.spec.volumes, spec.volume_claim_templates)
    return replace(spec.template, spec=replace(spec.template.spec, volumes=volumes))
