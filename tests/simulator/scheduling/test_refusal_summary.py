from taintwise_simulator.scheduling.refusals import NAMED_DEVICE_TAINTS
from tests.simulator.scale_up.plans import gpu_pods, planned
from tests.support.manifests import gpus, node, resource_slice, rule


def test_the_rarest_device_taints_share_one_reason_that_counts_each_node_once():
    names = [f"n{number:02}" for number in range(12)]
    machines = [obj for name in names for obj in (node(name), resource_slice(name, gpus(1)))]
    repairs = [rule(f"{why}-{name}", f"example.com/{why}", pool=name) for name in names for why in "ab"]
    [waiting] = planned(*machines, *repairs, rule("widespread", device="gpu-0"), *gpu_pods(1)).pods
    taints = [reason for reason in waiting.reasons if reason.code == "DEVICE_TAINT"]
    named = {reason.rule: reason.nodes for reason in taints if reason.rule}
    assert (len(named), named["widespread"]) == (NAMED_DEVICE_TAINTS, 12)
    [others] = [reason for reason in taints if not reason.rule]
    assert others.nodes == 10
    assert "20 other taints" in others.message
