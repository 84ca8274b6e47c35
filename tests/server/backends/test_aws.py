"""The aws back end and the real SDK, against moto. tests/server/groups/model has what depends on time."""

import os
import sys
from contextlib import asynccontextmanager
from types import SimpleNamespace

import pytest

from taintwise_server.app.doctor import gather_facts
from taintwise_server.app.runtime import Runtime
from taintwise_server.backends.aws.group import launch_error
from taintwise_server.backends.factory import make_backend
from taintwise_server.cache.embedded import EmbeddedCluster
from taintwise_server.common.errors import ClusterError, InputError
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.reports.history import Action
from tests.support import manifests
from tests.support.aws import NO_CAPACITY, TEMPLATE, WRITES, ZONE, Emulator
from tests.support.engine import decode
from tests.support.live import until
from tests.support.runtimes import Clock, config_of, refusal, states, unregistered

ENABLED = "k8s.io/cluster-autoscaler/enabled"
GPU_CLASS = manifests.device_class("gpu.nvidia.com", "gpu.nvidia.com")


@pytest.fixture(scope="module")
def emulator(pytestconfig):
    if pytestconfig.getoption("unit"):
        pytest.skip("it starts moto's server")
    with Emulator() as emulator:
        yield emulator


@pytest.fixture(scope="module")
def session(emulator):
    """Loading the SDK's models is most of a test's cost, so all tests share one copy."""
    import boto3

    return boto3.Session(region_name=os.environ["AWS_REGION"])


@pytest.fixture
def aws(emulator, session, monkeypatch):
    monkeypatch.setattr("boto3.Session", lambda **_: session)
    emulator.reset()
    return emulator


@asynccontextmanager
async def running(*objects, entries=(), once=False, **keys):
    backend = {"kind": "aws", "autoDiscovery": [f"asg:tag={ENABLED}"]} | keys
    config, clock = config_of(backend=backend, nodeGroups=list(entries)), Clock()
    source = EmbeddedCluster((decode(each), to_json(each)) for each in objects)
    await source.start()
    runtime = Runtime(
        config, source, make_backend(config, source, read_only=False, once=once, clock=clock), clock=clock
    )
    try:
        await runtime.start()
        runtime.leadership.note_call()
        yield runtime
    finally:
        await runtime.close()
        await source.close()


def declared(runtime, name="gpu"):
    return runtime.scaler.group(name).declared


def room(machine):
    return {name: str(amount) for name, amount in machine.node.allocatable.items()}


def offer(machine):
    """Its DRA devices by product, and its extended resource."""
    products = [
        d.attributes["productName"].string if "productName" in d.attributes else "?"
        for _, d in machine.devices()
    ]
    return {name: products.count(name) for name in products}, room(machine).get("nvidia.com/gpu")


def node_of(instance_id):
    return manifests.node(f"ip-{instance_id}", providerID=f"aws:///{ZONE}/{instance_id}")


def mixed(aws, name, *overrides):
    template = {"LaunchTemplateSpecification": aws.template(name, "m5.large"), "Overrides": list(overrides)}
    return {"MixedInstancesPolicy": {"LaunchTemplate": template}}


async def findings(runtime):
    return [(f.severity, f.message) for f in (await gather_facts(runtime)).set_up_findings]


async def test_groups_are_found_by_all_discovery_terms_or_by_name(aws):
    aws.group("ours", tags={"cluster": "a", "team": "x=y"})
    aws.group("another-cluster", tags={"cluster": "b", "team": "x=y"})
    aws.group("one-term-only", tags={"cluster": "a"})
    aws.group("named", tags={ENABLED: None}, MinSize=0, MaxSize=6)
    terms = [f"asg:tag={ENABLED},cluster=a", "asg:tag=team=x=y"]
    async with running(autoDiscovery=terms, nodes=["1:9:named", "0:1:typo"]) as runtime:
        bounds = {group.id: (group.min_size, group.max_size) for group in runtime.registry.groups.values()}
        assert bounds == {"ours": (0, 4), "named": (1, 6)}
        assert runtime.group_faults == {"typo": "backend.nodes names it, but AWS lacks it"}

        aws.scaling.delete_tags(Tags=[{"ResourceId": "ours", "Key": "cluster", "Value": "a"}])
        assert "NOT_FOUND" in await refusal(runtime.scaler.increase("ours", 1))
    async with running(autoDiscovery=[], entries=[{"id": "one-term-only"}]) as runtime:
        assert list(runtime.registry.groups) == ["one-term-only"]


async def test_many_groups_are_read_by_the_page(aws):
    template = aws.template("shared", "m5.large") | {"Version": "1"}
    aws.group("group-0", LaunchTemplate=template)
    for index in range(1, 101):
        clone = aws._backend.autoscaling_groups[f"group-{index}"] = object.__new__(type(aws.state("group-0")))
        vars(clone).update(vars(aws.state("group-0")), name=f"group-{index}")
    aws.calls.clear()
    async with running() as runtime:
        assert sum(bool(group.declared) for group in runtime.registry.groups.values()) == 101
    assert sorted(action for action, _ in aws.calls) == [
        *["DescribeAutoScalingGroups"] * 2,
        "DescribeInstanceTypes",
        "DescribeLaunchTemplateVersions",
    ]


async def test_a_template_has_the_instance_type_less_reservations_and_the_tags(aws):
    tags = {
        "label/pool": "train",
        "label/kubernetes.io/os": "windows",
        "label/bad": "a b",
        "taint/a": "b:NoSchedule",
    }
    tags |= {"taint/bare": ":NoExecute", "taint/bad": "NoSchedule", "resources/ephemeral-storage": "100G"}
    tags |= {"resources/bad": "lots", "autoscaling-options/scaledownunneededtime": "5m0s"}
    tags |= {"autoscaling-options/ignoredaemonsetsutilization": "true"}
    aws.group("gpu", tags={TEMPLATE + key: value for key, value in tags.items()})
    async with running(
        GPU_CLASS, manifests.manifest("CSIDriver", "ebs.csi.aws.com", apiVersion="storage.k8s.io/v1")
    ) as runtime:
        machine, options = declared(runtime), runtime.scaler.group("gpu").options
        ignored = [message.split()[2] for _, message in await findings(runtime) if "is ignored" in message]
    # 2 TiB less 7.5%, 355 MiB and 11 MiB for each of 2 * 49 + 2 pods.
    # 192 cores less 80m for four, and 2.5m for each other.
    assert room(machine) == {
        "cpu": "191450m",
        "memory": "1938410Mi",
        "pods": "100",
        "ephemeral-storage": "100G",
    }
    assert machine.node.labels == {
        "pool": "train",
        "kubernetes.io/os": "windows",
        "kubernetes.io/arch": "amd64",
        "node.kubernetes.io/instance-type": "p5.48xlarge",
        "topology.kubernetes.io/region": "us-east-1",
        "topology.kubernetes.io/zone": ZONE,
        "topology.ebs.csi.aws.com/zone": ZONE,
    }
    assert sorted(map(str, machine.node.spec.taints)) == ["a=b:NoSchedule", "bare:NoExecute"]
    assert (options.scale_down_unneeded_time.seconds, options.ignore_daemon_sets_utilization) == (300, True)
    assert sorted(ignored) == [f"{TEMPLATE}{section}/bad" for section in ("label", "resources", "taint")]


async def test_the_instance_type_picks_the_gpu(aws):
    expected = {
        "g4dn.xlarge": {"Tesla T4": 1},
        "g5g.xlarge": {"NVIDIA T4G": 1},
        "g6e.12xlarge": {"NVIDIA L40S": 4},
        "g6f.large": {"?": 1},
        "g7e.2xlarge": {"NVIDIA RTX PRO 6000 Blackwell Server Edition": 1},
        "p3dn.24xlarge": {"Tesla V100-SXM2-32GB": 8},
        "p4d.24xlarge": {"NVIDIA A100-SXM4-40GB": 8},
        "p4de.24xlarge": {"NVIDIA A100-SXM4-80GB": 8},
        "p5en.48xlarge": {"NVIDIA H200": 8},
        "p6-b300.48xlarge": {"NVIDIA B300 SXM6 AC": 8},
        "trn1.2xlarge": {},
    }
    for name in expected:
        aws.group(name, name)
    async with running(GPU_CLASS) as runtime:
        assert {name: offer(declared(runtime, name))[0] for name in expected} == expected
        assert declared(runtime, "g5g.xlarge").node.labels["kubernetes.io/arch"] == "arm64"


DRA, PLUGIN = ({"NVIDIA H100 80GB HBM3": 8}, None), ({}, "8")
OWN_SLICE = {"spec": {"driver": "gpu.nvidia.com", "devices": [{"name": "mig-0"}]}}


@pytest.mark.parametrize(
    ("has_class", "keys", "entry", "tag", "expected"),
    [
        (True, {}, {}, None, DRA),
        (False, {}, {}, None, PLUGIN),
        (True, {}, {}, "32", ({}, "32")),
        (False, {"gpusVia": "dra"}, {}, "32", DRA),
        (True, {"gpusVia": "dra"}, {"gpus": {"via": "device-plugin"}}, None, PLUGIN),
        (True, {}, {"gpus": {"model": "h200", "count": 2}}, None, ({"NVIDIA H200": 2}, None)),
        (False, {}, {"gpus": {"computeDomain": True}}, None, ({"?": 2}, "8")),
        (False, {}, {"resourceSlices": [OWN_SLICE]}, None, ({"?": 1}, None)),
    ],
)
async def test_gpus_are_devices_or_a_resource(aws, has_class, keys, entry, tag, expected):
    aws.group("gpu", tags={f"{TEMPLATE}resources/nvidia.com/gpu": tag})
    async with running(*[GPU_CLASS] * has_class, entries=[{"id": "gpu", **entry}], **keys) as runtime:
        assert offer(declared(runtime)) == expected


async def test_a_class_that_is_installed_later_counts(aws):
    aws.group("gpu")
    async with running() as runtime:
        assert runtime.registry.gpu_label() == "k8s.amazonaws.com/accelerator"
        await runtime.source.create(GPU_CLASS)
        assert (offer(declared(runtime)), runtime.registry.gpu_label()) == (DRA, "")


async def test_every_way_to_name_an_instance_type(aws):
    disk = [{"DeviceName": "/dev/xvda", "Ebs": {"VolumeSize": 100}}]
    template = aws.template("versions", "m5.large", BlockDeviceMappings=disk)
    aws.ec2.create_launch_template_version(**template, LaunchTemplateData={"InstanceType": "m5.xlarge"})
    aws.group("default", LaunchTemplate=template)
    aws.group("latest", LaunchTemplate=template | {"Version": "$Latest"})
    aws.scaling.create_launch_configuration(
        LaunchConfigurationName="old", ImageId="ami-1", InstanceType="m5.2xlarge"
    )
    aws.group("configuration", LaunchConfigurationName="old")
    aws.group("mixed", **mixed(aws, "mixed", {"InstanceType": "m5.4xlarge"}, {"InstanceType": "m5.large"}))
    aws.group("no-override", **mixed(aws, "no-override"))
    wanted = {"VCpuCount": {"Min": 3}, "MemoryMiB": {"Min": 8192}}
    aws.group("requirements", **mixed(aws, "requirements", {"InstanceRequirements": wanted}))
    aws.answers["DescribeImages"] = {"imagesSet": {"item": {"architecture": "x86_64"}}}
    aws.answers["GetInstanceTypesFromInstanceRequirements"] = {
        "instanceTypeSet": {"item": {"instanceType": "g5.xlarge"}}
    }
    async with running() as runtime:
        cpus = {
            name: str(group.declared.node.status.capacity["cpu"])
            for name, group in runtime.registry.groups.items()
        }
        assert room(declared(runtime, "default"))["ephemeral-storage"] == f"{89 * 1024}Mi"
        assert offer(declared(runtime, "requirements")) == ({}, None)
    assert cpus == {
        "default": "2",
        "latest": "4",
        "configuration": "8",
        "mixed": "16",
        "no-override": "2",
        "requirements": "3",
    }


async def test_a_managed_node_group_adds_its_labels_taints_and_tags(aws):
    aws.eks.create_cluster(name="prod", roleArn="arn:aws:iam::123456789012:role/eks", resourcesVpcConfig={})
    aws.eks.create_nodegroup(
        clusterName="prod",
        nodegroupName="train",
        subnets=["subnet-1"],
        nodeRole="arn:aws:iam::123456789012:role/node",
        capacityType="SPOT",
        labels={"pool": "eks"},
        taints=[{"key": "nvidia.com/gpu", "effect": "NO_SCHEDULE"}],
        tags={f"{TEMPLATE}resources/vpc.amazonaws.com/efa": "32"},
    )
    tags = {"eks:cluster-name": "prod", "eks:nodegroup-name": "train", f"{TEMPLATE}label/pool": "asg"}
    aws.group("gpu", "m5.24xlarge", tags=tags)
    async with running() as runtime:
        machine = declared(runtime)
    own = {"pool": "eks", "eks.amazonaws.com/nodegroup": "train", "eks.amazonaws.com/capacityType": "SPOT"}
    assert own.items() <= machine.node.labels.items()
    assert list(map(str, machine.node.spec.taints)) == ["nvidia.com/gpu:NoSchedule"]
    assert (room(machine)["vpc.amazonaws.com/efa"], room(machine)["pods"]) == ("32", "250")

    aws.denied.add("DescribeNodegroup")
    async with running() as runtime:
        assert declared(runtime).node.labels["pool"] == "asg"
        assert any("AWS denies eks:DescribeNodegroup" in message for _, message in await findings(runtime))


async def test_orders_add_up_while_the_reads_lag_and_a_deletion_names_its_instance(aws):
    aws.group("gpu", size=2)
    busy, idle = aws.instances("gpu")
    async with running(
        node_of(busy), node_of(idle), manifests.pod("train", nodeName=f"ip-{busy}")
    ) as runtime:
        await runtime.backend.refresh("gpu", bypass_cache=False)
        aws.lagging = True
        await runtime.scaler.increase("gpu", 1)
        await runtime.scaler.increase("gpu", 1)
        assert "not drained" in await refusal(
            runtime.scaler.delete("gpu", [unregistered(f"aws:///{ZONE}/{busy}")])
        )
        for _ in range(2):
            await runtime.scaler.delete("gpu", [unregistered(f"aws:///{ZONE}/{idle}")])
    assert [params["DesiredCapacity"] for params in aws.sent(WRITES[0])] == ["3", "4"]
    assert [(p["InstanceId"], p["ShouldDecrementDesiredCapacity"]) for p in aws.sent(WRITES[1])] == [
        (idle, "true")
    ]
    assert (aws.state("gpu").desired_capacity, busy in aws.instances("gpu")) == (3, True)


@pytest.mark.parametrize(
    ("code", "said", "may_repeat"),
    [
        ("Throttling", "UNAVAILABLE", True),
        ("AccessDenied", "FAILED_PRE", True),
        ("InternalFailure", "may or may not", False),
    ],
)
async def test_a_write_is_sent_once(aws, monkeypatch, code, said, may_repeat):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "9")
    aws.group("gpu", size=2)
    gone = [unregistered(f"aws:///{ZONE}/{aws.instances('gpu')[0]}")]
    aws.errors[WRITES[1]] = [code] * 9
    async with running() as runtime:
        assert said in await refusal(runtime.scaler.delete("gpu", gone))
        assert len(aws.sent(*WRITES)) == 1
        await refusal(runtime.scaler.delete("gpu", gone))
        assert len(aws.sent(*WRITES)) == 1 + may_repeat


async def test_only_instances_that_the_capacity_counts_can_be_deleted(aws):
    aws.group("gpu", size=4)
    listed = aws.state("gpu").instance_states
    for each, state in zip(
        listed, ("Pending:Wait", "Terminating:Retained", "Standby", "InService"), strict=True
    ):
        each.lifecycle_state = state
    aws.state("gpu").desired_capacity = 2
    terminating, standby = ([unregistered(f"aws:///{ZONE}/{each.instance_id}")] for each in listed[1:3])
    async with running() as runtime:
        assert states(runtime, "gpu") == ["CREATING", "DELETING", "RUNNING"]
        await runtime.scaler.delete("gpu", terminating)
        assert "is not in group" in await refusal(runtime.scaler.delete("gpu", standby))
    assert not aws.sent(*WRITES)


async def test_a_stock_out_is_reported_and_its_orders_are_withdrawn(aws):
    aws.group("gpu", size=1)
    [running_one], aws.sold_out["gpu"] = aws.instances("gpu"), NO_CAPACITY
    foreign = [
        node_of("i-0fffffffffffffff0"),
        manifests.node("on-premises"),
        manifests.pod("a", nodeName="on-premises"),
    ]
    async with running(node_of(running_one), *foreign) as runtime:
        await runtime.scaler.increase("gpu", 2)
        await until(
            lambda: any(d.action is Action.OUT_OF_STOCK for d in runtime.trail.decisions), "the trail"
        )
        assert NO_CAPACITY in runtime.registry.node_groups()["gpu"].outage.message
        failed = [i for i in runtime.scaler.group("gpu").instances if i.error and i.error.out_of_resources]
        await runtime.scaler.delete("gpu", [unregistered(instance.id) for instance in failed])
    assert (aws.state("gpu").desired_capacity, aws.instances("gpu")) == (1, [running_one])
    assert [each.protected_from_scale_in for each in aws.state("gpu").instance_states] == [True]


@pytest.mark.parametrize(
    ("message", "code"),
    [
        (NO_CAPACITY, "InsufficientCapacity"),
        (
            "Could not launch Spot Instances. UnfulfillableCapacity - Unable to fulfill",
            "InsufficientCapacity",
        ),
        ("There is no Spot capacity available that matches your request.", "InsufficientCapacity"),
        ("You have requested more vCPU capacity than your current vCPU limit of 0 allows", "QuotaExceeded"),
        ("Max spot instance count exceeded. Launching EC2 instance failed.", "QuotaExceeded"),
        ("The security group 'sg-1' does not exist.", "LaunchFailed"),
    ],
)
def test_the_cause_of_a_failed_launch(message, code):
    assert (launch_error(message).code, launch_error(message).out_of_resources) == (
        code,
        code != "LaunchFailed",
    )


async def test_a_weighted_group_is_never_changed(aws):
    aws.group("gpu", size=4, **mixed(aws, "weighted", {"InstanceType": "m5.large", "WeightedCapacity": "2"}))
    async with running() as runtime:
        group = runtime.scaler.group("gpu")
        assert (group.min_size, group.target_size, group.max_size, len(group.instances)) == (2, 2, 2, 2)
        assert "weights" in await refusal(runtime.scaler.delete("gpu", [unregistered(group.instances[0].id)]))
    assert not aws.sent(*WRITES)


async def test_doctor_names_missing_rights_and_risky_settings(aws):
    aws.group("plain")
    decisions = [{"EvalActionName": f"autoscaling:{action}", "EvalDecision": "allowed"} for action in WRITES]
    aws.answers["GetCallerIdentity"] = {"Arn": "arn:aws:sts::123456789012:assumed-role/scaler/pod"}
    aws.answers["SimulatePrincipalPolicy"] = {"EvaluationResults": decisions}
    aws.errors["SetInstanceProtection"] = ["ValidationError"]
    async with running() as runtime:
        assert await findings(runtime) == []
    assert (
        aws.sent("SimulatePrincipalPolicy")[0]["PolicySourceArn"] == "arn:aws:iam::123456789012:role/scaler"
    )

    aws.group("wide", AvailabilityZones=[ZONE, "us-east-1b"])
    aws.scaling.put_warm_pool(AutoScalingGroupName="wide")
    aws.group("steady", AvailabilityZones=[ZONE, "us-east-1b"])
    aws.scaling.suspend_processes(AutoScalingGroupName="steady", ScalingProcesses=["AZRebalance"])
    decisions[0]["EvalDecision"] = "implicitDeny"
    aws.denied.add("SetInstanceProtection")
    async with running() as runtime:
        assert [
            (severity, " ".join(message.split()[:3])) for severity, message in await findings(runtime)
        ] == [
            ("ERROR", "AWS denies autoscaling:SetDesiredCapacity,"),
            ("WARNING", "AWS denies autoscaling:SetInstanceProtection,"),
            ("WARNING", "steady: it spans"),
            ("WARNING", "wide: it spans"),
            ("WARNING", "wide: AZRebalance terminates"),
            ("WARNING", "wide: it has"),
        ]
        aws.denied.add("SimulatePrincipalPolicy")
        assert (await findings(runtime))[0][0] == "UNCHECKED"
    assert not aws.sent(*WRITES)


async def test_a_command_says_why_aws_cannot_be_read(aws):
    aws.denied.add("DescribeAutoScalingGroups")
    with pytest.raises(ClusterError, match="autoscaling:DescribeAutoScalingGroups failed with AccessDenied"):
        async with running(once=True):
            pass


@pytest.mark.parametrize(
    ("module", "said"),
    [
        (None, r"pip install 'taintwise\[aws\]'"),
        (
            SimpleNamespace(Session=lambda region_name: SimpleNamespace(region_name=None)),
            "set backend.region",
        ),
    ],
)
async def test_what_is_missing_is_named(monkeypatch, module, said):
    monkeypatch.setitem(sys.modules, "boto3", module)
    with pytest.raises(InputError, match=said):
        make_backend(config_of(backend={"kind": "aws"}), EmbeddedCluster([]), read_only=True)
