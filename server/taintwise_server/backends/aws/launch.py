"""What a group launches, by its launch template or configuration, instance types and EKS node group."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from taintwise_server.backends.aws.api import Aws, AwsError, Reply
from taintwise_server.backends.aws.objects import Asg, LaunchTemplate, Override
from taintwise_simulator.templates.gpu_catalogue import catalogue_key

_ARCHITECTURES = {"x86_64": "amd64", "arm64": "arm64"}
_ROOT_DEVICE = "/dev/xvda"


class InstanceType(NamedTuple):
    name: str
    architecture: str
    cpus: int
    memory_mib: int
    pods: int  # as many as the VPC CNI has addresses for
    gpus: int = 0  # NVIDIA's only
    gpu_model: str = ""  # empty: not in the catalogue


@dataclass
class Launch:
    types: list[InstanceType] = field(default_factory=list)  # the first stands for the group
    disk_gib: int = 0
    node_group: Reply = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)  # what cannot be read, and trying again will not help


def inputs_of(asg: Asg) -> object:
    """All of a group that its Launch depends on."""
    return asg.launch_configuration_name, asg.launch_template, asg.mixed_instances_policy, eks_names(asg)


def eks_names(asg: Asg) -> tuple[str, str] | None:
    """Of a managed node group: its cluster's, and its own."""
    cluster, name = (asg.tags.get(f"eks:{key}-name", "") for key in ("cluster", "nodegroup"))
    return (cluster, name) if cluster and name else None


class Launches:
    def __init__(self, aws: Aws) -> None:
        self._aws = aws
        self._lasting: dict[object, Reply] = {}  # the answers that never change
        self._locks: dict[object, asyncio.Lock] = {}

    async def read(self, asg: Asg) -> Launch:
        """Raises AwsError if a later attempt may do better."""
        launch = Launch()
        for step in (self._read_types, self._read_node_group):
            try:
                await step(asg, launch)
            except AwsError as error:
                if not error.is_lasting:
                    raise
                launch.problems.append(str(error))
        return launch

    async def _read_types(self, asg: Asg, launch: Launch) -> None:
        names = [override.instance_type for override in asg.overrides if override.instance_type]
        if not names:
            first = asg.overrides[0] if asg.overrides else Override()
            data = await self._launch_data(asg, first)
            launch.disk_gib = _root_disk(data)
            if wanted := first.instance_requirements or data.get("InstanceRequirements"):
                launch.types.append(await self._least_type(wanted, data.get("ImageId", "")))
            elif "InstanceType" in data:
                names = [data["InstanceType"]]
            else:
                launch.problems.append("its launch template or configuration names no instance type")
        for name in names:
            launch.types.append(await self._type(name))

    async def _read_node_group(self, asg: Asg, launch: Launch) -> None:
        if names := eks_names(asg):
            reply = await self._aws.read(
                "eks:DescribeNodegroup", clusterName=names[0], nodegroupName=names[1]
            )
            launch.node_group = reply["nodegroup"]
            launch.disk_gib = launch.node_group.get("diskSize") or launch.disk_gib

    async def _launch_data(self, asg: Asg, first: Override) -> Reply:
        if name := asg.launch_configuration_name:
            action = "autoscaling:DescribeLaunchConfigurations"
            return _only(
                await self._aws.read(action, LaunchConfigurationNames=[name]), "LaunchConfigurations"
            )
        template = (
            first.launch_template_specification
            or asg.mixed_instances_policy.launch_template.launch_template_specification
            or asg.launch_template
        )
        if template is None:
            return {}
        if template.version.isdigit() and template.launch_template_id:
            return await self._once(template, lambda: self._template_data(template))
        return await self._template_data(template)

    async def _template_data(self, template: LaunchTemplate) -> Reply:
        which = (
            {"LaunchTemplateId": template.launch_template_id}
            if template.launch_template_id
            else {"LaunchTemplateName": template.launch_template_name}
        )
        versions = [template.version or "$Default"]
        reply = await self._aws.read("ec2:DescribeLaunchTemplateVersions", Versions=versions, **which)
        data: Reply = _only(reply, "LaunchTemplateVersions").get("LaunchTemplateData", {})
        # Its user data may hold secrets.
        return {key: value for key, value in data.items() if key != "UserData"}

    async def _type(self, name: str) -> InstanceType:
        action = "ec2:DescribeInstanceTypes"
        reply = await self._once(name, lambda: self._aws.read(action, InstanceTypes=[name]))
        if not reply.get("InstanceTypes"):
            raise AwsError(action, "InvalidInstanceType", f"there is no type {name}", 400)
        return instance_type(reply["InstanceTypes"][0])

    async def _least_type(self, wanted: Reply, image_id: str) -> InstanceType:
        """AWS may pick any type that matches, so only the required minimums are certain."""
        image = _only(await self._aws.read("ec2:DescribeImages", ImageIds=[image_id]), "Images")
        action = "ec2:GetInstanceTypesFromInstanceRequirements"
        matching = await self._aws.read_all(
            action,
            "InstanceTypes",
            ArchitectureTypes=[image.get("Architecture", "x86_64")],
            VirtualizationTypes=[image.get("VirtualizationType", "hvm")],
            InstanceRequirements=wanted,
        )
        if not matching:
            raise AwsError(action, "NoMatch", "no instance type meets the group's requirements", 400)
        first = await self._type(min(each["InstanceType"] for each in matching))

        def least(key: str) -> int:
            return int(wanted.get(key, {}).get("Min", 0))

        names = wanted.get("AcceleratorNames", ())
        needs_gpu = first.gpus and (names or wanted.get("AcceleratorManufacturers") == ["nvidia"])
        return first._replace(
            cpus=least("VCpuCount") or first.cpus,
            memory_mib=least("MemoryMiB") or first.memory_mib,
            gpus=max(1, least("AcceleratorCount")) if needs_gpu else 0,
            gpu_model=first.gpu_model if len(names) == 1 or len(matching) == 1 else "",
        )

    async def _once(self, key: object, read: Callable[[], Awaitable[Reply]]) -> Reply:
        async with self._locks.setdefault(key, asyncio.Lock()):
            if key not in self._lasting:
                self._lasting[key] = await read()
        return self._lasting[key]


def instance_type(info: Reply) -> InstanceType:
    network: Reply = info.get("NetworkInfo", {})
    # Pods get their addresses from the default card alone.
    cards: dict[int, Reply] = {card.get("NetworkCardIndex"): card for card in network.get("NetworkCards", ())}
    interfaces = cards.get(network.get("DefaultNetworkCardIndex", 0), network).get("MaximumNetworkInterfaces")
    addresses = network.get("Ipv4AddressesPerInterface")
    architectures = info.get("ProcessorInfo", {}).get("SupportedArchitectures", ())
    gpus = [gpu for gpu in info.get("GpuInfo", {}).get("Gpus", ()) if gpu.get("Manufacturer") == "NVIDIA"]
    return InstanceType(
        info["InstanceType"],
        next((_ARCHITECTURES[each] for each in architectures if each in _ARCHITECTURES), "amd64"),
        info["VCpuInfo"]["DefaultVCpus"],
        info["MemoryInfo"]["SizeInMiB"],
        interfaces * (addresses - 1) + 2 if interfaces and addresses else 110,
        sum(gpu.get("Count") or gpu.get("LogicalGpuCount", 1) for gpu in gpus),
        _gpu_model(gpus[0]) if gpus else "",
    )


def _gpu_model(gpu: Reply) -> str:
    """EC2 gives both sizes of A100 one name, and a share of a GPU the name of the whole and a count of 0."""
    name, gib = gpu.get("Name", ""), gpu.get("MemoryInfo", {}).get("SizeInMiB", 0) // 1024
    return (catalogue_key(f"{name}-{gib}gb") or catalogue_key(name) or "") if gpu.get("Count") else ""


def _root_disk(data: Reply) -> int:
    """With several volumes, we cannot tell which one the kubelet uses."""
    volumes = [each for each in data.get("BlockDeviceMappings", ()) if "Ebs" in each]
    is_plain = len(volumes) == 1 and volumes[0].get("DeviceName") == _ROOT_DEVICE
    return volumes[0]["Ebs"].get("VolumeSize", 0) if is_plain else 0


def _only(reply: Reply, key: str) -> dict[str, Any]:
    return next(iter(reply.get(key, ())), {})
