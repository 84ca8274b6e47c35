"""The answer of `taintwise explain KIND/NAME`: that of the workload's pod that is worst off."""

from collections import Counter

from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.meta import KubeObject
from taintwise_simulator.provisioning.report import plan_with_requests
from taintwise_simulator.reports.explain import Explanation, explain, with_remedy
from taintwise_simulator.scale_up.report import Verdict
from taintwise_simulator.workloads.adapters import own_pods, pods_of, why_suspended
from taintwise_simulator.workloads.pod_sets import WorkloadError, describe
from taintwise_simulator.workloads.unapplied import unapplied_pods

_LATEST_FIRST = ("Failed", "CapacityRevoked", "BookingExpired", "Provisioned", "Accepted")
_WORST_FIRST = (Verdict.CANNOT_FIT, Verdict.UNKNOWN, Verdict.IGNORED, Verdict.NEEDS_NODES, Verdict.FITS_NOW)


def explain_workload(cluster: Cluster, workload: KubeObject) -> Explanation:
    """Raises FieldError as `plan` does, and for a workload whose pods cannot be told."""
    answer = _explain_pods(cluster, workload)
    if not isinstance(workload, ProvisioningRequest) or not workload.status.conditions:
        return answer
    said = {
        each.type: each
        for each in workload.status.conditions
        if each.status == "True" or each.type == "Provisioned"
    }
    if not (last := next(filter(None, map(said.get, _LATEST_FIRST)), None)):
        return answer
    status = f"its condition {last.type} is {last.status} ({last.reason}): {last.message}"
    return replace(answer, summary=f"{answer.summary}; {status}")


def _explain_pods(cluster: Cluster, workload: KubeObject) -> Explanation:
    snapshot, name = cluster.snapshot, describe(workload)
    try:
        wanted = pods_of(workload, snapshot)
    except WorkloadError as error:
        raise FieldError(name, NO_VALUE, str(error)) from None
    pods = [pod for pod in own_pods(workload, wanted, snapshot) if not pod.is_finished]
    pods += [each.pod for each in unapplied_pods(snapshot).pods if each.workload is workload]
    waiting = [pod for pod in pods if not pod.spec.node_name]
    if wanted.suspended and not any(pod.metadata.uid for pod in pods):
        reason = why_suspended(workload)
        summary = "it waits for Kueue to admit it" if reason.detail else "it is suspended"
        return Explanation(workload.key, True, Verdict.IGNORED, "", "", summary, (with_remedy(reason),))
    if not pods:
        return Explanation(workload.key, False, Verdict.IGNORED, "", "", f"{name} has no unfinished pod")
    if not waiting:
        return Explanation(workload.key, False, Verdict.FITS_NOW, "", "", f"every pod of {name} is bound")
    whole = plan_with_requests(cluster)
    verdicts = {each.pod: each.verdict for each in whole.pods}
    worst = min(waiting, key=lambda pod: (_WORST_FIRST.index(verdicts[pod.key]), pod.key))
    counts, own = Counter(verdicts[pod.key] for pod in waiting), explain(cluster, worst, whole)
    tally = ", ".join(f"{counts[verdict]} {verdict}" for verdict in _WORST_FIRST if counts[verdict])
    return replace(own, summary=f"{own.summary} (waiting pods of {name}: {tally})")
