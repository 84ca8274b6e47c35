"""The label by which the autoscaler knows the nodes that should have a device plugin's GPUs."""

from taintwise_server.config.schema import Config
from taintwise_server.groups.registry import NodeGroupRegistry

CLUSTER_API_GPU_LABEL = "cluster-api/accelerator"


def own_gpu_label(config: Config, registry: NodeGroupRegistry) -> str:
    """The configured one, or else Cluster API's. Another provider's is not ours to give."""
    if config.gpu_label is not None:
        return config.gpu_label
    # A node with the label and only DRA devices would count as unready, and as idle, for good.
    return CLUSTER_API_GPU_LABEL if config.backend.kind == "cluster-api" and not _uses_dra(registry) else ""


def _uses_dra(registry: NodeGroupRegistry) -> bool:
    groups = filter(None, map(registry.tracked, list(registry.groups)))
    return any(
        (group.template and group.template.machine.slices)
        or any(map(registry.index.slices_on, group.members))
        for group in groups
    )
