import pytest
import yaml

from taintwise_server.common.errors import InputError
from taintwise_server.config.loader import ConfigSource
from tests.support.manifests import DRIVER, gpus, group, taint
from tests.support.programs import taintwise


def one(**entry):
    return {"nodeGroups": [group(**entry)]}


def one_device(**fields):
    return one(devices=[{"name": "gpu-0", **fields}])


DEVICE = "nodeGroups[0].resourceSlices[0].spec.devices[0]"


@pytest.mark.parametrize(
    ("config", "field_and_value", "fix"),
    [
        ({"nodegroups": []}, "nodegroups is []", "did you mean nodeGroups?"),
        ({"autoscalerVersion": 1.4}, "autoscalerVersion is 1.4", "in quotes"),
        ({"autoscalerVersion": "latest"}, 'autoscalerVersion is "latest"', '"1.36"'),
        ({"backend": {"kind": "gce"}}, 'backend.kind is "gce"', "simulated"),
        ({"taints": {"startup": "a"}}, 'taints.startup is "a"', "write a list"),
        ({"taints": {"statusPrefixes": [""]}}, 'taints.statusPrefixes[0] is ""', "such as example.com/"),
        ({"nodeGroups": [group(), group()]}, 'nodeGroups[1].id is "gpu"', "give each group its own"),
        ({"nodeGroups": [{"id": "gpu"}]}, "nodeGroups[0].maxSize", "add the most nodes"),
        (one(minSize=11), "nodeGroups[0].minSize is 11", "lower it"),
        (one(maxSize=-1), "nodeGroups[0].maxSize is -1", ">= 0"),
        (one(hourlyPrice="cheap"), 'nodeGroups[0].hourlyPrice is "cheap"', "write a number"),
        (one(simulated={"bootTime": 4}), "nodeGroups[0].simulated.bootTime is 4", "30s"),
        (one(simulated={"initialSize": 11}), "nodeGroups[0].simulated.initialSize is 11", "lower it"),
        (one(simulated={"absentDrivers": ["x"]}), 'nodeGroups[0].simulated.absentDrivers is "x"', "name one"),
        (
            one(options={"scaleDownUnneededTime": "10 min"}),
            'options.scaleDownUnneededTime is "10 min"',
            "10m",
        ),
        (
            one(room={"cpu": "1", "memory": "8GB"}),
            'nodeGroups[0].node.status.allocatable.memory is "8GB"',
            "80Gi",
        ),
        (one(room={"cpu": "1", "memory": "8Gi"}), "nodeGroups[0].node.status.allocatable.pods", '"110"'),
        (one(labels={"pool": "a b"}), 'nodeGroups[0].node.metadata.labels.pool is "a b"', "letters, digits"),
        (one(taints=[taint("a", "Noschedule")]), 'node.spec.taints[0].effect is "Noschedule"', "NoSchedule"),
        (one(resourceSlices=[{"spec": {}}]), "nodeGroups[0].resourceSlices[0].spec.driver", "add it"),
        (
            one(resourceSlices=[{"spec": {"driver": DRIVER, "allNodes": True}}]),
            "spec.allNodes is true",
            "remove",
        ),
        (one(devices=129), "resourceSlices[0].spec.devices", "at most 128"),
        (one(devices=gpus(1) * 2), 'devices[1].name is "gpu-0"', "rename one"),
        (one_device(name="GPU 0"), f'{DEVICE}.name is "GPU 0"', "lower-case"),
        (one_device(attributes={"model": "a100"}), f'{DEVICE}.attributes.model is "a100"', "write a mapping"),
        (one_device(attributes={"model": {"str": "a100"}}), f"{DEVICE}.attributes.model", "{string: a100}"),
        (
            one_device(attributes={"v": {"version": "12.4"}}),
            f'{DEVICE}.attributes.v.version is "12.4"',
            "12.4.0",
        ),
        (
            one_device(consumesCounters=[{"counterSet": "mig", "counters": {"memory": {"value": "1Gi"}}}]),
            f'{DEVICE}.consumesCounters is "mig"',
            "add it under sharedCounters",
        ),
    ],
)
def test_the_message_names_the_file_the_field_the_value_and_the_fix(tmp_path, config, field_and_value, fix):
    path = tmp_path / "taintwise.yaml"
    path.write_text(yaml.safe_dump(config))

    with pytest.raises(InputError) as raised:
        ConfigSource(str(path)).load()

    assert str(raised.value).startswith(f"{path}: ")
    assert field_and_value in str(raised.value)
    assert fix in str(raised.value)


@pytest.mark.parametrize("command", [["serve", "--listen", "127.0.0.1:0"], ["template", "gpu"]])
@pytest.mark.parametrize("content", ["nodeGroups: [", "- a list", "nodeGroups: [{id: gpu, maxSize: many}]"])
def test_a_command_exits_2_without_a_traceback(tmp_path, command, content):
    (tmp_path / "bad.yaml").write_text(content)

    done = taintwise(*command, "--config", tmp_path / "bad.yaml")

    assert done.returncode == 2
    assert "bad.yaml" in done.stderr
    assert "Traceback" not in done.stderr


@pytest.mark.parametrize("content", ["", "{}", "nodeGroups:\ntaints:\n"])
def test_every_top_level_key_is_optional(tmp_path, content):
    (tmp_path / "empty.yaml").write_text(content)

    assert ConfigSource(str(tmp_path / "empty.yaml")).load() == ConfigSource().load()
