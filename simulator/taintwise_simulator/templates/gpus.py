"""Expands a line such as `{model: h100, count: 8}` to what the node would offer."""

from typing import Annotated, Literal, TypeAlias

from msgspec import Meta
from msgspec.structs import replace

from taintwise_simulator.objects.field_errors import NO_VALUE, FieldError
from taintwise_simulator.objects.meta import Manifest, Setting
from taintwise_simulator.objects.quantity import Quantity
from taintwise_simulator.templates.declaration import SEMVER, declared_slices
from taintwise_simulator.templates.gpu_catalogue import CATALOGUE, catalogue_key
from taintwise_simulator.templates.node_with_slices import NodeWithSlices

GPU_DRIVER = "gpu.nvidia.com"  # also the name of its DeviceClass
GPU_RESOURCE = "nvidia.com/gpu"
COMPUTE_DOMAIN_DRIVER = "compute-domain.nvidia.com"
MOST_GPUS = 128  # in one slice
Via: TypeAlias = Literal["dra", "device-plugin"]


class Gpus(Setting, frozen=True):
    # A back end that knows the machine's type may fill in the first three.
    model: str = ""
    count: Annotated[int, Meta(ge=1, le=MOST_GPUS)] | None = None
    via: Via | None = None
    compute_domain: bool = False
    driver_version: str = ""
    cuda_driver_version: str = ""

    def validate(self, *, may_be_partial: bool) -> None:
        """Raises FieldError."""
        if (self.model or not may_be_partial) and not catalogue_key(self.model):
            problem = (
                f"{'unknown model' if self.model else 'it is missing'}; write one of {', '.join(CATALOGUE)}"
            )
            raise FieldError("model", self.model or NO_VALUE, problem)
        if self.count is None and not may_be_partial:
            raise FieldError("count", NO_VALUE, "it is missing; add how many GPUs one node has")
        for key, version in self.versions.items():
            if not SEMVER.fullmatch(version):
                problem = (
                    "not a semantic version; write three numbers without leading zeros, such as 580.95.5"
                )
                raise FieldError(key, version, problem)

    @property
    def versions(self) -> dict[str, str]:
        """By attribute. They depend on the node's image, so the catalogue cannot know them."""
        versions = {"driverVersion": self.driver_version, "cudaDriverVersion": self.cuda_driver_version}
        return {name: version for name, version in versions.items() if version}


def with_gpus(machine: NodeWithSlices, gpus: Gpus) -> NodeWithSlices:
    """Of a model that the catalogue lacks, the devices say only that they are GPUs."""
    node, specs = machine.node, []
    if gpus.count and gpus.via == "device-plugin":
        amount, status = {GPU_RESOURCE: Quantity(gpus.count)}, node.status
        capacity = (status.capacity or node.allocatable) | amount
        node = replace(node, status=replace(status, capacity=capacity, allocatable=node.allocatable | amount))
    elif gpus.count:
        specs.append({"driver": GPU_DRIVER, "devices": [_gpu(gpus, index) for index in range(gpus.count)]})
    if gpus.compute_domain:
        specs.append({"driver": COMPUTE_DOMAIN_DRIVER, "devices": [_link("channel"), _link("daemon")]})
    return NodeWithSlices(node, machine.slices + declared_slices([{"spec": spec} for spec in specs]))


def _gpu(gpus: Gpus, index: int) -> Manifest:
    strings = {"type": "gpu", "uuid": f"GPU-00000000-0000-0000-0000-{index:012}"}
    versions = gpus.versions
    device: Manifest = {"name": f"gpu-{index}"}
    if key := catalogue_key(gpus.model):
        model = CATALOGUE[key]
        strings |= {
            "productName": model.product_name,
            "brand": model.brand,
            "architecture": model.architecture,
        }
        versions["cudaComputeCapability"] = model.compute_capability
        device["capacity"] = {"memory": {"value": model.memory}}
    attributes = {name: {"string": text} for name, text in strings.items()}
    return device | {"attributes": attributes | {name: {"version": v} for name, v in versions.items()}}


def _link(type_: str) -> Manifest:
    """A workload claims the channel, and the domain's own pod on that node the daemon."""
    return {"name": f"{type_}-0", "attributes": {"type": {"string": type_}, "id": {"int": 0}}}
