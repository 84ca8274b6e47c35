"""What cannot be decided is never guessed."""

from taintwise_simulator.cluster.cluster import NodeGroup
from tests.simulator.scale_up.plans import bought, codes, gpu_pods, offer, planned
from tests.simulator.scheduling.cases import claim, pod_claiming, request
from tests.support.manifests import DRIVER, claim_template, gpus, node, resource_slice, rule

ODD_RULE = rule(
    "odd", pool="n", selectors=[{"cel": {"expression": "google.protobuf.BoolValue{value: true}"}}]
)
NEEDS_MODEL = [
    claim("c", request("gpu", f"device.attributes['{DRIVER}'].model == 'a100'")),
    pod_claiming("p", "c"),
]
WITHOUT_MODEL = [node("bare"), resource_slice("bare", [{"name": "gpu-0"}])]


def test_nothing_is_bought_for_a_pod_that_may_fit_now():
    result = planned(node("n"), resource_slice("n", gpus(1)), ODD_RULE, *gpu_pods(1), groups=[offer()])

    assert (result.pods[0].verdict, codes(result.pods[0]), bought(result)) == (
        "UNKNOWN",
        ["RULE_UNSUPPORTED"],
        {},
    )
    assert "DeviceTaintRule odd" in result.warnings[0]


def test_nor_when_a_later_pod_takes_the_device_that_was_in_doubt():
    odd = rule("odd", **ODD_RULE["spec"]["deviceSelector"], device="gpu-0")
    tolerant = claim_template("tolerant", tolerations=[{"operator": "Exists"}])
    pods = (*gpu_pods(1, "a"), *gpu_pods(1, "b", claim="tolerant"))

    result = planned(node("n"), resource_slice("n", gpus(2)), odd, tolerant, *pods, groups=[offer()])

    assert ([each.verdict for each in result.pods], bought(result)) == (["UNKNOWN", "FITS_NOW"], {})


def test_the_schedulers_own_refusal_settles_that():
    [refused] = gpu_pods(1)
    refused["status"] = {
        "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]
    }

    assert bought(planned(node("n"), resource_slice("n", gpus(1)), ODD_RULE, refused, groups=[offer()])) == {
        "gpu": 1
    }


def test_a_group_without_a_template_might_serve_the_pod():
    [result] = planned(*gpu_pods(1), groups=[NodeGroup("new", max_size=3)]).pods

    assert (result.verdict, codes(result)) == ("UNKNOWN", ["NO_TEMPLATE"])


def test_a_selector_that_fails_on_one_node_puts_the_others_in_doubt():
    result = planned(*WITHOUT_MODEL, *NEEDS_MODEL, groups=[offer()])

    assert (result.pods[0].verdict, codes(result.pods[0]), bought(result)) == (
        "UNKNOWN",
        ["SCHEDULER_ABORTS"],
        {},
    )


def test_a_selector_that_fails_on_the_only_node_cannot_fit():
    [result] = planned(*WITHOUT_MODEL, *NEEDS_MODEL).pods

    assert (result.verdict, codes(result)) == ("CANNOT_FIT", ["NO_NODE_GROUPS", "SELECTOR_FAILED"])
