"""CSI drivers, and which of them run on a node."""

from msgspec import field

from taintwise_simulator.objects.meta import KubeObject, Model


class CSIDriverSpec(Model, frozen=True):
    prevent_pod_scheduling_if_missing: bool = False


class CSIDriver(KubeObject, frozen=True):
    spec: CSIDriverSpec = field(default_factory=CSIDriverSpec)


class CSINode(KubeObject, frozen=True):
    """It has its Node's name."""
