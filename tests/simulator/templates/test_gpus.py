import json

import pytest

from taintwise_server.config.validation import declared_machine
from taintwise_simulator.objects.field_errors import FieldError
from taintwise_simulator.templates.gpu_catalogue import CATALOGUE, catalogue_key
from tests.clients.cli.running import answer
from tests.support import manifests
from tests.support.runtimes import config_of

DRIVER = "gpu.nvidia.com"
ATTRIBUTES, MEMORY = f"device.attributes['{DRIVER}']", f"device.capacity['{DRIVER}'].memory"


def entry(id_="gpu", **gpus):
    return {"id": id_, "maxSize": 4, "node": {"status": {"capacity": manifests.ROOM}}, "gpus": gpus}


def machine_of(**gpus):
    return declared_machine(config_of(nodeGroups=[entry(**gpus)]).node_groups[0])


@pytest.mark.parametrize(
    ("expression", "group"),
    [
        (f"{ATTRIBUTES}.productName.contains('H100')", "h100"),
        (f"{ATTRIBUTES}.architecture == 'Turing'", "t4"),
        (f"{MEMORY}.compareTo(quantity('200Gi')) >= 0", "b300"),
        (f"{ATTRIBUTES}.cudaComputeCapability.isGreaterThan(semver('10.0.0'))", "b300"),
    ],
)
def test_a_selector_picks_its_group_from_zero(tmp_path, expression, group):
    groups = [entry(model, model=model, count=8) for model in ("t4", "h100", "b300")]
    (config := tmp_path / "config.json").write_text(json.dumps({"nodeGroups": groups}))
    claim = manifests.claim_template(
        count=8, class_name=DRIVER, selectors=[{"cel": {"expression": expression}}]
    )
    objects = [manifests.device_class(DRIVER, DRIVER), claim, manifests.pod("train", claim="one-gpu")]

    orders = answer("plan", "--config", config, objects=objects)["scaleUps"]

    assert [(order["nodeGroup"], order["nodes"]) for order in orders] == [(group, 1)]


@pytest.mark.parametrize("key", CATALOGUE)
def test_each_entry_expands_and_is_found_by_its_products_label(key):
    [(driver, device)] = machine_of(model=key, count=1).devices()
    label = device.attributes["productName"].string.replace(" ", "-")
    assert (driver, device.name, catalogue_key(label)) == (DRIVER, "gpu-0", key)


def test_the_options():
    machine = machine_of(model="GB200", count=2, computeDomain=True, driverVersion="580.95.5")
    assert [device.name for _, device in machine.devices()] == ["gpu-0", "gpu-1", "channel-0", "daemon-0"]
    assert machine.slices[0].spec.devices[0].attributes["driverVersion"].version == "580.95.5"

    machine = machine_of(model="nvidia-tesla-t4", count=4, via="device-plugin")
    assert (machine.slices, machine.node.allocatable["nvidia.com/gpu"].value) == ((), 4)
    assert machine.node.allocatable["cpu"].text == manifests.ROOM["cpu"]


@pytest.mark.parametrize(
    ("written", "said"),
    [
        (
            entry(model="h1000", count=8),
            r'gpus.model is "h1000": unknown model; write one of .*t4, .*h100, .*b300',
        ),
        (entry(count=8), "gpus.model.*it is missing"),
        (entry(model="h100"), "gpus.count.*it is missing"),
        (entry(model="h100", count=0), "gpus.count"),
        (entry(model="h100", count=8, driverVersion="580.95.05"), "without leading zeros"),
        (
            entry(model="h100", count=8) | {"resourceSlices": [{"spec": {"driver": DRIVER}}]},
            "remove one of them",
        ),
    ],
)
def test_a_mistake_is_named(written, said):
    with pytest.raises(FieldError, match=said):
        config_of(nodeGroups=[written])
