"""The machine and the options that a group's instance type, tags and EKS node group declare."""

import re
from collections.abc import Iterator, Mapping
from fractions import Fraction
from typing import NamedTuple

from msgspec.structs import replace

from taintwise_server.backends.aws.launch import InstanceType, Launch, eks_names
from taintwise_server.backends.aws.objects import Asg
from taintwise_server.backends.entries import merged_taints
from taintwise_server.config.schema import GroupConfig
from taintwise_server.config.validation import declared_machine
from taintwise_simulator.objects.meta import ObjectMeta
from taintwise_simulator.objects.names import LABEL_VALUE, QUALIFIED_NAME
from taintwise_simulator.objects.node import HOSTNAME_LABEL, Node, NodeSpec, NodeStatus
from taintwise_simulator.objects.quantity import Quantity, parse_quantity
from taintwise_simulator.objects.taint import Taint
from taintwise_simulator.templates.gpus import GPU_DRIVER, GPU_RESOURCE, Gpus, Via, with_gpus
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from taintwise_simulator.templates.template import TEMPLATE_LABEL

TAG_PREFIX = "k8s.io/cluster-autoscaler/node-template/"
_TAINT = re.compile(r"([^:]*):(NoSchedule|PreferNoSchedule|NoExecute)")
_MIB, _GIB = 2**20, 2**30
# What the hypervisor and the kernel keep, and then what EKS's images reserve: Karpenter's figures.
_VISIBLE_MEMORY = Fraction(925, 1000)
_RESERVED_MIB, _RESERVED_MIB_PER_POD = 255 + 100, 11
_RESERVED_MILLICORES = (60, 10, 5, 5)  # of the first cores
_RESERVED_OF_LATER_CORES = Fraction(5, 2)


class Surroundings(NamedTuple):
    region: str
    gpus_via: Via | None  # as configured for all groups
    has_gpu_class: bool
    has_ebs_driver: bool


class Declarer:
    """A tag that cannot be read is left out, and named in `problems`."""

    def __init__(self, asg: Asg, launch: Launch, entry: GroupConfig, around: Surroundings) -> None:
        self.problems: list[str] = []
        self._asg, self._launch, self._entry, self._around = asg, launch, entry, around
        self._type = launch.types[0] if launch.types else None

    def machine(self) -> NodeWithSlices:
        """It may lack CPU or memory."""
        tagged = dict(self._resources(self._asg.tags | self._launch.node_group.get("tags", {})))
        gpus = self._gpus(tagged.pop(GPU_RESOURCE, None))
        capacity, allocatable = self._room(tagged.get("pods"))
        node = Node(
            ObjectMeta(labels=self._labels()),
            NodeSpec(taints=merged_taints(tuple(self._taints()))),
            NodeStatus(capacity | tagged, allocatable | tagged),
        )
        return with_gpus(NodeWithSlices(node), gpus)

    def _gpus(self, tagged: Quantity | None) -> Gpus:
        chosen = self._entry.gpus or Gpus()
        written = declared_machine(replace(self._entry, gpus=None))
        if written and GPU_DRIVER in written.drivers:
            return replace(chosen, count=None)
        is_resource = tagged is not None or (written and GPU_RESOURCE in written.node.allocatable)
        by_cluster: Via = "dra" if self._around.has_gpu_class and not is_resource else "device-plugin"
        via = chosen.via or self._around.gpus_via or by_cluster
        count = self._type.gpus if self._type else 0
        # A tag may count the shares of time-sliced GPUs, which only the device plugin offers.
        if tagged is not None and via == "device-plugin":
            count = int(tagged.value)
        model = chosen.model or (self._type.gpu_model if self._type else "")
        if count and via == "dra" and not model:
            self.problems.append(
                "the catalogue lacks its GPUs, so only their number is known until a node runs"
            )
        return replace(chosen, model=model, count=chosen.count or count, via=via)

    def _room(self, tagged_pods: Quantity | None) -> tuple[dict[str, Quantity], dict[str, Quantity]]:
        """Capacity, and what is allocatable."""
        if self._type is None:
            return {"pods": Quantity(110)}, {"pods": Quantity(110)}
        pods = int(tagged_pods.value) if tagged_pods else self._most_pods(self._type)
        cpus, memory = self._type.cpus, int(self._type.memory_mib * _VISIBLE_MEMORY)
        millicores = sum(_RESERVED_MILLICORES[:cpus]) + int(max(0, cpus - 4) * _RESERVED_OF_LATER_CORES)
        free_memory = max(0, memory - _RESERVED_MIB - _RESERVED_MIB_PER_POD * pods)
        capacity = {"cpu": str(cpus), "memory": f"{memory}Mi", "pods": str(pods)}
        allocatable = capacity | {"cpu": f"{cpus * 1000 - millicores}m", "memory": f"{free_memory}Mi"}
        if disk := self._launch.disk_gib:
            capacity["ephemeral-storage"] = f"{disk}Gi"
            allocatable["ephemeral-storage"] = f"{max(0, (disk * 9 * _GIB // 10 - _GIB) // _MIB)}Mi"
        return _quantities(capacity), _quantities(allocatable)

    def _most_pods(self, type_: InstanceType) -> int:
        """A managed node group has a ceiling of its own."""
        return min(type_.pods, 110 if type_.cpus < 30 else 250) if eks_names(self._asg) else type_.pods

    def _labels(self) -> dict[str, str]:
        node_group, names = self._launch.node_group, eks_names(self._asg)
        is_windows = node_group.get("amiType", "").startswith("WINDOWS")
        zone = min(self._asg.availability_zones, default="")
        built_in = {
            "kubernetes.io/os": "windows" if is_windows else "linux",
            "kubernetes.io/arch": self._type.architecture if self._type else "",
            "node.kubernetes.io/instance-type": self._type.name if self._type else "",
            "topology.kubernetes.io/region": self._around.region,
            "topology.kubernetes.io/zone": zone,
            "topology.ebs.csi.aws.com/zone": zone if self._around.has_ebs_driver else "",
            "eks.amazonaws.com/nodegroup": names[1] if names else "",
            "eks.amazonaws.com/capacityType": node_group.get("capacityType", ""),
        }
        labels = {key: value for key, value in built_in.items() if value}
        for key, value in (_under("label", self._asg.tags) | node_group.get("labels", {})).items():
            if not (QUALIFIED_NAME.accepts(key) and LABEL_VALUE.accepts(value)):
                self._leave_out(f"label/{key}", value, "no Node can have that label")
            elif key not in (HOSTNAME_LABEL, TEMPLATE_LABEL):
                labels[key] = value
        return labels

    def _taints(self) -> Iterator[Taint]:
        for key, text in _under("taint", self._asg.tags).items():
            form = _TAINT.fullmatch(text)
            if form and QUALIFIED_NAME.accepts(key) and LABEL_VALUE.accepts(form[1]):
                yield Taint(key, form[1], form[2])
            else:
                self._leave_out(f"taint/{key}", text, "write VALUE:EFFECT, such as true:NoSchedule")
        for taint in self._launch.node_group.get("taints", ()):
            yield Taint(taint["key"], taint.get("value", ""), taint["effect"].title().replace("_", ""))

    def _resources(self, tags: Mapping[str, str]) -> Iterator[tuple[str, Quantity]]:
        for name, text in _under("resources", tags).items():
            try:
                if (amount := parse_quantity(text)).value < 0:
                    raise ValueError("write 0 or more")
                yield name, amount
            except ValueError as error:
                self._leave_out(f"resources/{name}", text, str(error))

    def _leave_out(self, tag: str, value: str, why: str) -> None:
        self.problems.append(f"tag {TAG_PREFIX}{tag} is {value!r}, and is ignored: {why}")


def _under(section: str, tags: Mapping[str, str]) -> dict[str, str]:
    prefix = f"{TAG_PREFIX}{section}/"
    return {key.removeprefix(prefix): value for key, value in tags.items() if key.startswith(prefix)}


def _quantities(texts: dict[str, str]) -> dict[str, Quantity]:
    return {name: parse_quantity(text) for name, text in texts.items()}
