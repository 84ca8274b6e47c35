"""Keeps the autoscaler from buying for the pods that a request of ours buys for."""

from datetime import timedelta

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.codes import Code
from taintwise_simulator.objects.gangs import ProvisioningRequest
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.objects.reasons import Reason, because
from taintwise_simulator.scale_up.expander import Finding, Option, OptionJudge
from taintwise_simulator.workloads.provisioning_request import buys_alone, consumed_request, names_our_class

_REQUEST_DELAY = timedelta(minutes=1)  # by which a request may follow its pods


def why_left_to_request(pod: Pod, cluster: Cluster) -> Reason | None:
    key = None if pod.spec.node_name else consumed_request(pod)
    if key is None:
        return None
    if request := cluster.snapshot.of(ProvisioningRequest).get(key):
        is_left = buys_alone(request)
    else:
        created = pod.metadata.creation_timestamp
        is_left = names_our_class(pod) and created is not None and cluster.now - created < _REQUEST_DELAY
    subject = f"ProvisioningRequest {key}"
    return (
        because(Code.PROVISIONING_REQUEST, subject=subject, detail="is to make room for it")
        if is_left
        else None
    )


def judge_option(judge: OptionJudge, option: Option, cluster: Cluster) -> Finding:
    if not cluster.settings.provisioning.enabled:
        return judge.judge(option)
    reasons = [why_left_to_request(pod, cluster) for pod in option.pods]
    if reasons and all(reasons):
        return Finding(
            option.group_id, option.node_count, 0, False, tuple(dict.fromkeys(filter(None, reasons)))
        )
    return judge.judge(
        option._replace(pods=[p for p, why in zip(option.pods, reasons, strict=True) if not why])
    )
