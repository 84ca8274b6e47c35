"""LeaderWorkerSets: `replicas` groups of `size` pods, one of which leads."""

from functools import partial
from typing import cast

from taintwise_simulator.objects.custom_workloads import LeaderWorkerSet
from taintwise_simulator.objects.kueue import PodSet
from taintwise_simulator.objects.pod import PodTemplate
from taintwise_simulator.objects.workloads import DeployedPodTemplate, StatefulSet, StatefulSetSpec
from taintwise_simulator.workloads.apps import stateful_set_pods
from taintwise_simulator.workloads.exclusive import with_own_domain
from taintwise_simulator.workloads.pod_groups import in_kueue_pod_group
from taintwise_simulator.workloads.pod_sets import MAIN, QUEUE_LABEL, ControllerPodSet, WorkloadPods, labelled

_PREFIX = "leaderworkerset.sigs.k8s.io/"


def leader_worker_set_pods(lws: LeaderWorkerSet) -> WorkloadPods:
    group, name = lws.spec.leader_worker_template, {f"{_PREFIX}name": lws.name}

    def pod_set(role: str, count: int, template: PodTemplate) -> ControllerPodSet:
        # The controller makes StatefulSets, and hands them its volumeClaimTemplates.
        spec = StatefulSetSpec(count, cast(DeployedPodTemplate, template), group.volume_claim_templates)
        [made] = stateful_set_pods(StatefulSet(lws.metadata, spec)).pod_sets
        own = PodSet(role, count, made.pod_set.template)
        prefix = lws.name if role == MAIN else f"{lws.name}-{role}"
        labels = name | ({f"{_PREFIX}worker-index": "0"} if role == "leader" else {})
        return ControllerPodSet(own, prefix, labels, count, partial(_for_replica, lws))

    if group.leader_template is None:
        pod_sets = [pod_set(MAIN, group.size, group.worker_template)]
    else:
        pod_sets = [
            pod_set("leader", 1, group.leader_template),
            pod_set("worker", group.size - 1, group.worker_template),
        ]
    return WorkloadPods(tuple(pod_sets), replicas=lws.spec.replicas, pod_labels=tuple(name.items()))


def _for_replica(lws: LeaderWorkerSet, template: PodTemplate, index: int) -> PodTemplate:
    replica, key_label = f"{lws.name}-{index}", f"{_PREFIX}group-key"
    if topology_key := lws.metadata.annotations.get(f"{_PREFIX}exclusive-topology"):
        template = with_own_domain(template, topology_key, key_label, replica)
    if QUEUE_LABEL in lws.metadata.labels:
        size = lws.spec.leader_worker_template.size
        template = in_kueue_pod_group(template, f"leaderworkerset-{replica}", size)
    return labelled(template, {f"{_PREFIX}group-index": str(index), key_label: replica})
