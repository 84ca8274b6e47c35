"""Which labels of a group's nodes say something about the next one."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from itertools import groupby

from taintwise_simulator.objects.storage import PersistentVolume, StorageClass

_ZONE_LABEL = "topology.kubernetes.io/zone"
_AZURE_DISK_ZONE_LABEL = "topology.disk.csi.azure.com/zone"
# The CSI drivers' own keys that repeat the node's zone.
CSI_ZONE_LABELS = frozenset(
    {
        "topology.ebs.csi.aws.com/zone",
        "topology.gke.io/zone",
        _AZURE_DISK_ZONE_LABEL,
        "topology.cinder.csi.openstack.org/zone",
    }
)
_OLD_ZONE_LABEL = "failure-domain.beta.kubernetes.io/zone"
ZONE_LABELS = CSI_ZONE_LABELS | {_ZONE_LABEL, _OLD_ZONE_LABEL}
_CAUSED_BY_WORKLOADS = frozenset({"resource.nvidia.com/computeDomain"})


def learnable(labels: Mapping[str, str]) -> dict[str, str]:
    return {key: value for key, value in labels.items() if key not in _CAUSED_BY_WORKLOADS}


def uneven_keys(labels: Sequence[Mapping[str, str]]) -> frozenset[str]:
    """Those on which any two nodes differ."""
    return frozenset(key for other in labels[1:] for key, _ in labels[0].items() ^ other.items())


def varies(values: Sequence[str | None]) -> bool:
    """Whether a label's values, in the order of their nodes' creation, show more than one change.

    One odd node is overlooked where all the others bear each other out.
    """
    runs = _run_lengths(values)
    if len(runs) <= 2:
        return False
    without_one = (_run_lengths([*values[:index], *values[index + 1 :]]) for index in range(len(values)))
    return not any(len(rest) <= 2 and min(rest) >= 2 for rest in without_one)


def _run_lengths(values: Sequence[str | None]) -> list[int]:
    return [len(list(run)) for _, run in groupby(values)]


def zone_keys_of(volumes: Iterable[PersistentVolume | StorageClass]) -> frozenset[str]:
    """The known CSI drivers' zone labels that these volumes, or the volumes of these classes, require."""
    return CSI_ZONE_LABELS.intersection(
        requirement.key
        for selector in filter(None, (volume.node_selector for volume in volumes))
        for term in selector.node_selector_terms
        for requirement in term.match_expressions
    )


def with_volume_zones(labels: Mapping[str, str], keys: Collection[str]) -> dict[str, str]:
    """A CSI driver labels a node when it registers there, so no declaration need know its key."""
    zone = labels.get(_ZONE_LABEL) or labels.get(_OLD_ZONE_LABEL)
    if not zone:
        return dict(labels)
    # Outside its availability zones Azure puts a fault domain's number there, and the driver nothing.
    derived = {key: "" if key == _AZURE_DISK_ZONE_LABEL and zone.isdigit() else zone for key in sorted(keys)}
    return {**derived, **labels}
