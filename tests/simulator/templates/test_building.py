import pytest

from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.names import LABEL_VALUE
from tests.support.engine import cluster_of, node_group
from tests.support.manifests import DRIVER, gpus, group, rule, taint

TAINTS = [
    taint("gpu.nvidia.com/xid", value="79"),
    taint("readiness.k8s.io/fabric"),
    taint("example.com/audit"),
    taint("nvidia.com/gpu"),
]


def template_of(entry, *objects):
    settings = {"taints": {"status": ["example.com/audit"]}}
    return cluster_of(*objects, groups=[node_group(entry)], settings=settings).templates[entry["id"]]


@pytest.mark.parametrize(
    ("entry", "device"),
    [(group(taints=TAINTS, devices=0), ""), (group(devices=gpus(1, taints=TAINTS)), "gpu-0")],
    ids=["node", "device"],
)
def test_one_filter_serves_nodes_and_devices_and_explains_each_taint(entry, device):
    template = template_of(entry)

    assert [placed.taint.key for placed in template.machine.taints()] == ["nvidia.com/gpu"]
    assert [(d.device, d.key, d.action, d.cause) for d in template.decisions] == [
        (device, "gpu.nvidia.com/xid", "DROPPED", "TRANSIENT"),
        (device, "readiness.k8s.io/fabric", "DROPPED", "STARTUP"),
        (device, "example.com/audit", "DROPPED", "STATUS"),
        (device, "nvidia.com/gpu", "KEPT", "LASTING"),
    ]


@pytest.mark.parametrize("key", ["gpu.nvidia.com/xid", "readiness.k8s.io/fabric", "example.com/audit"])
def test_a_rules_taint_stays_whatever_its_key(key):
    template = template_of(group(devices=1), rule("hold", key, driver=DRIVER))

    assert [placed.taint.key for placed in template.machine.taints()] == [key]
    [decision] = template.decisions
    assert (decision.action, decision.source) == ("ADDED", "hold")
    assert "DeviceTaintRule hold" in decision.reason


def test_nothing_of_the_pasted_machine_remains_and_equal_values_stay_equal():
    def mig(name, uuid, parent):
        attributes = {"uuid": uuid, "parentUUID": parent, "resource.kubernetes.io/pciBusID": "0000:07:00.0"}
        return {"name": name, "attributes": {key: {"string": value} for key, value in attributes.items()}}

    labels = {
        "kubernetes.io/hostname": "secret-host",
        "topology.csi.io/node": "secret-1",
        "nvidia.com/gpu.clique": "secret.7",
    }
    entry = group(
        labels=labels,
        devices=[
            mig("a", "secret-a", "secret-P"),
            mig("b", "secret-b", "secret-P"),
            mig("c", "secret-c", "secret-Q"),
        ],
    )
    entry["node"]["metadata"] |= {"name": "secret-1", "uid": "secret", "annotations": {"csi": "secret"}}
    entry["node"]["spec"] |= {"providerID": "aws:///secret", "unschedulable": True}
    entry["resourceSlices"][0]["spec"] |= {
        "nodeName": "secret-1",
        "pool": {"name": "secret-1", "resourceSliceCount": 9},
    }

    machine = template_of(entry).machine

    assert b"secret" not in to_json(machine)
    assert not machine.node.spec.unschedulable
    a, b, c = (
        {key: value.string for key, value in device.attributes.items()} for _, device in machine.devices()
    )
    assert a["parentUUID"] == b["parentUUID"] != c["parentUUID"]
    assert len({a["uuid"], b["uuid"], c["uuid"]}) == 3
    assert a["resource.kubernetes.io/pciBusID"] == "0000:07:00.0"
    [spec] = (slice_.spec for slice_ in machine.slices)
    assert (spec.node_name, spec.pool.name, spec.pool.resource_slice_count) == (machine.node.name,) * 2 + (1,)


def test_a_label_that_merely_equals_the_nodes_name_stays():
    entry = group(labels={"pool": "gpu"})
    entry["node"]["metadata"]["name"] = "gpu"

    assert template_of(entry).machine.node.labels["pool"] == "gpu"


def test_a_drivers_health_attribute_is_reset():
    entry = group(devices=[{"name": "d", "attributes": {"healthy": {"bool": False}}}])
    entry["resourceSlices"][0]["spec"]["driver"] = "gaudi.intel.com"

    [(_, device)] = template_of(entry).machine.devices()

    assert device.attributes["healthy"].bool_value is True


def test_each_pool_counts_its_own_slices():
    entry = group()
    entry["resourceSlices"] += [
        {"spec": {"driver": DRIVER, "devices": [{"name": "spare"}]}},
        {"spec": {"driver": "dra.net", "devices": [{"name": "eth1"}]}},
    ]

    slices = template_of(entry).machine.slices

    assert [(s.spec.driver, s.spec.pool.resource_slice_count) for s in slices] == [
        ("dra.net", 1),
        (DRIVER, 2),
        (DRIVER, 2),
    ]
    assert len({slice_.name for slice_ in slices}) == 3


def test_an_id_that_no_label_could_hold_still_gives_valid_labels():
    node = template_of(group("MachineDeployment/Team A/gpu", labels={})).machine.node

    assert "taintwise.dev/template" in node.labels
    assert all(map(LABEL_VALUE.accepts, node.labels.values()))
