"""Checks what CSI-aware scheduling asks of the cluster."""

from collections.abc import Iterator, Sequence

from taintwise_simulator.cluster.cluster import Cluster
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.storage import CSIDriver, CSINode
from taintwise_simulator.reports.doctor.deployment import Autoscaler
from taintwise_simulator.reports.doctor.flags import is_on
from taintwise_simulator.reports.doctor.report import Check, Facts, Finding, Severity
from taintwise_simulator.reports.wording import some

# From this release of the autoscaler, the flag is on by default.
NEEDS_CSI_NODES = (1, 37)
_FLAG = "enable-csi-node-aware-scheduling"


def check_csi(cluster: Cluster, facts: Facts, autoscalers: Sequence[Autoscaler]) -> Iterator[Finding]:
    for name, driver in sorted(cluster.snapshot.of(CSIDriver).items()):
        if driver.spec.prevent_pod_scheduling_if_missing:
            message = (
                f"CSIDriver {name} sets preventPodSchedulingIfMissing. Where the autoscaler enforces that, "
                "as 1.37 does, pods with its volumes cannot grow a group that has no node to copy: "
                "a provider's template cannot hold a CSINode"
            )
            fix = "keep minSize at 1 or more in the groups for those pods, or turn that field off"
            yield Finding(Check.NODE_GROUPS, Severity.WARNING, name, message, fix)
    # Files seldom hold CSINodes, so only a live cluster can be said to lack one.
    is_known = cluster.snapshot.server_version is not None and "CSINode" not in facts.unread
    if is_known and _is_csi_aware(cluster, autoscalers):
        yield from _missing_csi_nodes(cluster)


def _is_csi_aware(cluster: Cluster, autoscalers: Sequence[Autoscaler]) -> bool:
    configured = cluster.settings.autoscaler_release
    if not autoscalers:
        return configured >= NEEDS_CSI_NODES
    return any(is_on(a, _FLAG, default=(a.release or configured) >= NEEDS_CSI_NODES) for a in autoscalers)


def _missing_csi_nodes(cluster: Cluster) -> Iterator[Finding]:
    if names := sorted(cluster.snapshot.of(Node).keys() - cluster.snapshot.of(CSINode).keys()):
        message = f"with --{_FLAG}, a Node without a CSINode fails the autoscaler's loop: {some(names)}"
        fix = "unless it has only just registered, read its kubelet's log, or create a CSINode of its name"
        yield Finding(Check.STARTING_NODES, Severity.WARNING, names[0], message, fix)
