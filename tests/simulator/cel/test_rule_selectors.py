"""The class and CEL selectors that DeviceTaintRules have in Kubernetes 1.33 and 1.34."""

import pytest

from tests.support.engine import cluster_of, decode, patched
from tests.support.manifests import DRIVER, device_class, gpus, resource_slice, rule

SLICE = decode(resource_slice("n", [*gpus(1), {"name": "bare"}]))


def cel(expression):
    return [{"cel": {"expression": expression}}]


@pytest.mark.parametrize(
    ("selector", "tainted", "warning"),
    [
        ({"deviceClassName": DRIVER}, ["gpu-0", "bare"], None),
        ({"deviceClassName": "nics"}, [], None),
        ({"deviceClassName": "absent"}, [], "does not exist"),
        ({"deviceClassName": DRIVER, "selectors": cel("false")}, [], None),
        ({"selectors": cel(f"device.attributes['{DRIVER}'].model == 'a100'")}, ["gpu-0"], None),
        ({"pool": "n", "selectors": cel("device.")}, [], "cannot compile"),
    ],
)
def test_which_devices_a_rule_taints(selector, tainted, warning):
    rules = cluster_of(device_class(), device_class("nics", "nic.example.com"), rule("r", **selector)).rules

    assert [device.name for device in patched(SLICE, rules).spec.devices if device.taints] == tainted
    assert [warning in found.message for found in rules.warnings] == ([True] if warning else [])
