"""The label by which the autoscaler knows the nodes that should have a device plugin's GPUs."""

from taintwise_server.config.schema import Config
from taintwise_server.fleet.fleet import Fleet

CLUSTER_API_GPU_LABEL = "cluster-api/accelerator"


def own_gpu_label(config: Config, fleet: Fleet) -> str:
    """The configured one, or else Cluster API's. Another provider's is not ours to give."""
    if config.gpu_label is not None:
        return config.gpu_label
    # A node with the label and only DRA devices would count as unready, and as idle, for good.
    return CLUSTER_API_GPU_LABEL if config.backend.kind == "cluster-api" and not _uses_dra(fleet) else ""


def _uses_dra(fleet: Fleet) -> bool:
    groups = filter(None, map(fleet.tracked, list(fleet.groups)))
    return any(
        (group.template and group.template.machine.slices) or any(map(fleet.index.slices_on, group.members))
        for group in groups
    )
