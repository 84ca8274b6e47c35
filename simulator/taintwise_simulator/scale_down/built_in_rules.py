"""The autoscaler's twelve drainability rules."""

from taintwise_simulator.cluster.drain_settings import Outcome
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects import workloads
from taintwise_simulator.objects.meta import KubeObject, OwnerReference, object_key
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.storage import Volume
from taintwise_simulator.scale_down.status import NO_OPINION, Blocking, Context, Rule, Status, blocked

SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
_SAFE_VOLUMES = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes"
_TERMINATION_SLACK_SECONDS = 30
_REPLICATING: dict[str, type[KubeObject]] = {
    "ReplicationController": workloads.ReplicationController,
    "ReplicaSet": workloads.ReplicaSet,
    "Job": workloads.Job,
    "StatefulSet": workloads.StatefulSet,
}


def built_in_rules(settings: Settings) -> dict[str, Rule]:
    """By name, those that are switched on. `BUILT_IN_ORDER` orders them."""
    options = settings.drain
    rules: dict[str, tuple[Rule, bool]] = {
        "Mirror": (_mirror, True),
        "LongTerminating": (_long_terminating, True),
        "ReplicaCount": (_replica_count, options.skip_nodes_with_custom_controller_pods),
        "DaemonSet": (_daemon_set, True),
        "SafeToEvict": (_safe_to_evict, True),
        "Terminal": (_terminal, True),
        "OnCompletion": (_on_completion, settings.autoscaler_release >= (1, 36)),
        "Replicated": (_replicated, True),
        "System": (_system, options.skip_nodes_with_system_pods),
        "NotSafeToEvict": (_not_safe_to_evict, True),
        "LocalStorage": (_local_storage, options.skip_nodes_with_local_storage),
        "PDB": (_disruption_budget, True),
    }
    return {name: rule for name, (rule, is_on) in rules.items() if is_on}


def _mirror(pod: Pod, _: Context) -> Status:
    return Status(Outcome.SKIP_DRAIN, "it mirrors a static pod") if pod.is_mirror else NO_OPINION


def _long_terminating(pod: Pod, context: Context) -> Status:
    deleted = pod.metadata.deletion_timestamp
    patience = pod.spec.termination_grace_period_seconds + _TERMINATION_SLACK_SECONDS
    if deleted is not None and (context.now - deleted).total_seconds() > patience:
        return Status(Outcome.SKIP_DRAIN, "it has been terminating for longer than its grace period")
    return NO_OPINION


def _replica_count(pod: Pod, context: Context) -> Status:
    owner = pod.metadata.controller
    if owner is None or (model := _model_to_look_up(pod, owner)) is None:
        return NO_OPINION
    controller = context.objects.of(model).get(object_key(pod.namespace, owner.name))
    if controller is None:
        return blocked(Blocking.CONTROLLER_NOT_FOUND, f"its {owner.kind} {owner.name} does not exist")
    least = context.settings.drain.min_replica_count
    counted = workloads.ReplicationController | workloads.ReplicaSet
    if isinstance(controller, counted) and controller.spec.replicas < least:
        message = f"its {owner.kind} {owner.name} has {controller.spec.replicas} replicas, fewer than {least}"
        return blocked(Blocking.MIN_REPLICAS_REACHED, message)
    return NO_OPINION


def _model_to_look_up(pod: Pod, owner: OwnerReference) -> type[KubeObject] | None:
    """The autoscaler checks the API group of only two of the kinds."""
    in_apps = owner.api_version.startswith("apps/")
    if pod.is_daemon and owner.kind != "ReplicationController":
        return workloads.DaemonSet if in_apps and owner.kind == "DaemonSet" else None
    return None if owner.kind == "StatefulSet" and not in_apps else _REPLICATING.get(owner.kind)


def _daemon_set(pod: Pod, _: Context) -> Status:
    return Status(Outcome.DRAIN_OK, "it is a DaemonSet pod") if pod.is_daemon else NO_OPINION


def _safe_to_evict(pod: Pod, _: Context) -> Status:
    if pod.metadata.annotations.get(SAFE_TO_EVICT) == "true":
        return Status(Outcome.DRAIN_OK, "it is annotated as safe to evict")
    return NO_OPINION


def _terminal(pod: Pod, _: Context) -> Status:
    will_not_restart = pod.spec.restart_policy in ("Never", "OnFailure")
    if pod.status.phase == "Failed" or (pod.status.phase == "Succeeded" and will_not_restart):
        return Status(Outcome.DRAIN_OK, "it has finished")
    return NO_OPINION


def _on_completion(pod: Pod, _: Context) -> Status:
    if pod.metadata.annotations.get(SAFE_TO_EVICT) == "on-completion":
        return Status(Outcome.WAIT_FOR_COMPLETION, "it is annotated as safe to evict on completion")
    return NO_OPINION


def _replicated(pod: Pod, context: Context) -> Status:
    owner = pod.metadata.controller
    if owner is None:
        return blocked(Blocking.NOT_REPLICATED, "no controller would recreate it")
    if context.settings.drain.skip_nodes_with_custom_controller_pods and owner.kind not in _REPLICATING:
        return blocked(Blocking.NOT_REPLICATED, f"its controller is of the custom kind {owner.kind}")
    return NO_OPINION


def _system(pod: Pod, context: Context) -> Status:
    if pod.namespace != "kube-system" or context.budgets.matching(pod):
        return NO_OPINION
    created = pod.metadata.creation_timestamp
    timeout = context.settings.drain.blocking_system_pod_disruption_timeout
    if created is not None and context.now - created > timeout.span:
        return Status(Outcome.DRAIN_OK, f"it is a kube-system pod with no budget, older than {timeout}")
    message = f"it is a kube-system pod with no budget, and not older than {timeout}"
    return blocked(Blocking.UNMOVABLE_KUBE_SYSTEM_POD, message)


def _not_safe_to_evict(pod: Pod, _: Context) -> Status:
    if pod.metadata.annotations.get(SAFE_TO_EVICT) == "false":
        return blocked(Blocking.NOT_SAFE_TO_EVICT_ANNOTATION, "it is annotated as not safe to evict")
    return NO_OPINION


def _local_storage(pod: Pod, _: Context) -> Status:
    exempt = pod.metadata.annotations.get(_SAFE_VOLUMES, "").split(",")
    for volume in pod.spec.volumes:
        if _is_local(volume) and volume.name not in exempt:
            return blocked(Blocking.LOCAL_STORAGE_REQUESTED, f"its volume {volume.name} is on the node")
    return NO_OPINION


def _is_local(volume: Volume) -> bool:
    on_disk = volume.empty_dir is not None and volume.empty_dir.medium != "Memory"
    return on_disk or volume.host_path is not None


def _disruption_budget(pod: Pod, context: Context) -> Status:
    for key in context.budgets.matching(pod):
        if context.budgets.left[key] < 1:
            return blocked(Blocking.NOT_ENOUGH_PDB, f"PodDisruptionBudget {key} has no disruption left")
    return NO_OPINION


def eviction_refusal(pod: Pod, context: Context) -> Status | None:
    """The eviction API refuses a running pod under several budgets, whatever they or any rule allow.

    The autoscaler does not foresee this, and its drain fails. It does not wait for a DaemonSet's pod.
    """
    ignores_budgets = pod.is_finished or pod.status.phase == "Pending" or pod.metadata.deletion_timestamp
    if pod.is_daemon or ignores_budgets or len(budgets := context.budgets.matching(pod)) < 2:
        return None
    message = f"the eviction API refuses a pod under more than one PodDisruptionBudget: {', '.join(budgets)}"
    return blocked(Blocking.NOT_ENOUGH_PDB, message)
