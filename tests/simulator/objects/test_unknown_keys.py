import pytest
from msgspec import inspect

from taintwise_simulator.objects.api_keys import KEYS, KNOWN_KINDS
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.objects.kinds import KINDS
from taintwise_simulator.objects.unknown_keys import in_manifest, in_objects, key_warnings
from tests.support.engine import decode
from tests.support.manifests import claim_template, gpus, node, pod, resource_slice, rule, workload

CONTAINER = {"name": "c", "image": "i", "env": [{"name": "A"}], "securityContext": {"runAsUser": 1}}


def warnings(*manifests):
    return key_warnings(in_objects((decode(each), to_json(each)) for each in manifests))


def with_spec(manifest, **keys):
    return manifest | {"spec": manifest["spec"] | keys}


@pytest.mark.parametrize(
    ("manifest", "path", "fix"),
    [
        (resource_slice("n", [{"name": "g", "atributes": {}}]), "spec.devices[0].atributes", "attributes?"),
        (resource_slice("n", [{"name": "g", "count": 8}]), "spec.devices[0].count", "remove or move it"),
        (
            resource_slice("n", [{"name": "g", "attributes": {"model": {"str": "a", "string": "a"}}}]),
            "spec.devices[0].attributes.model.str",
            "remove or move it",
        ),
        (rule("r", pol="n"), "spec.deviceSelector.pol", "pool?"),
        (claim_template(Count=2), "spec.spec.devices.requests[0].exactly.Count", "count?"),
        (pod("p", nodeSelecter={"a": "b"}), "spec.nodeSelecter", "nodeSelector?"),
        (pod("p", containers=[CONTAINER | {"resources": {"limit": {}}}]), "resources.limit", "limits?"),
        (with_spec(workload("Deployment", "d", 1), replica=3), "spec.replica", "replicas?"),
    ],
)
def test_an_unknown_key_is_named_with_the_nearest_known_one(manifest, path, fix):
    [warning] = warnings(manifest)

    assert warning.startswith(manifest["kind"])
    assert f"{path}: unknown key" in warning
    assert warning.endswith(fix)


def test_fields_that_we_do_not_read_are_no_slips():
    unread = pod("p", {"finalizers": ["a"]}, containers=[CONTAINER], dnsPolicy="None", hostPID=True)

    assert warnings(unread, node("n"), resource_slice("n", gpus(2)), claim_template(), rule("r")) == ()


def test_a_stored_object_may_have_newer_fields_but_no_near_miss():
    stored = pod("p", {"uid": "1"}, fieldOfTheFuture=True, tolerationz=[])

    assert ["did you mean tolerations?" in warning for warning in warnings(stored)] == [True]


def test_a_repeated_slip_is_one_warning_and_many_slips_are_cut_short():
    slices = [resource_slice(name, [gpu | {"taint": []} for gpu in gpus(4)]) for name in "ab"]

    assert ["(and 7 more like it)" in warning for warning in warnings(*slices)] == [True]
    assert warnings(pod("p", **{f"k{i}": 1 for i in range(500)}))[20:] == ("more unknown keys are ignored",)


def test_pod_templates_in_a_custom_resource_and_older_layouts_are_checked():
    custom = {"spec": {"own": 1, "workers": [{"template": {"spec": {"containers": [], "toleration": []}}}]}}
    older = {"spec": {"devices": [{"name": "g", "basic": {"atributes": {}, "capacity": {}}}]}}

    assert [key.nearest for key in in_manifest("Custom", custom, "")] == ["tolerations"]
    assert [key.nearest for key in in_manifest("ResourceSlice", older, "")] == ["attributes"]


@pytest.mark.parametrize("kind", ["Pod", "Node", "ResourceSlice", "DeviceTaintRule", "DeviceClass"])
def test_no_key_that_a_model_reads_is_called_unknown(kind):
    def unknown(type_name, info):
        while not isinstance(info, inspect.StructType):
            info = getattr(info, "item_type", None) or getattr(info, "value_type", None) or info.types[0]
        for field in info.fields:
            if (child := KEYS[type_name].get(field.encode_name)) is None:
                yield f"{type_name}.{field.encode_name}"
            elif child.type_name and child.type_name not in KNOWN_KINDS:
                yield from unknown(child.type_name, field.type)

    [model] = [each.model for each in KINDS if each.name == kind]

    assert list(unknown(kind, inspect.type_info(model))) == []
