import pytest

from tests.simulator.scheduling.cases import allocated, judged, outcome, pod_claiming
from tests.support.manifests import DRIVER, device_class, gpus, node, resource_slice


@pytest.mark.parametrize(
    ("failed", "users", "expected"),
    [
        ("True", [], "FITS"),
        ("True", ["p"], "FITS"),
        ("True", ["p", "other"], ["CLAIM_ALLOCATED_ELSEWHERE", "UNUSABLE_CLAIM"]),
        ("False", ["p"], ["CLAIM_ALLOCATED_ELSEWHERE"]),
    ],
)
def test_a_claim_that_failed_to_bind_is_allocated_afresh(failed, users, expected):
    claim = allocated("c", "gpu-0", on="old", users=users, bindingFailureConditions=["Failed"])
    conditions = [{"type": "Failed", "status": failed}]
    claim["status"]["devices"] = [
        {"driver": DRIVER, "pool": "old", "device": "gpu-0", "conditions": conditions}
    ]
    objects = (node("n"), resource_slice("n", gpus(1)), device_class(), claim)

    assert outcome(judged(pod_claiming("p", "c"), *objects)) == expected
