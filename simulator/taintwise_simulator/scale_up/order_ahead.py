"""Sizes an order in full where the autoscaler can see only one node's worth of devices.

All the nodes that it simulates from our template share the group's template slices. It would order the rest
once it has a node to copy, a whole boot later.
"""

from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scale_up.pending import unbound_pods, why_ignored
from taintwise_simulator.scale_up.plan import plan_pods
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.templates.states import NodeState
from taintwise_simulator.workloads.provisioning_request import consumed_request

_FIRST_RELEASE_READING_SLICES = (1, 37)


def may_order_ahead(group: NodeGroup, settings: Settings) -> bool:
    return (
        settings.order_ahead
        and settings.autoscaler_release < _FIRST_RELEASE_READING_SLICES
        and bool(group.base_template and group.base_template.machine.slices)
        and all(node.state is not NodeState.TYPICAL for node in group.nodes.values())
    )


def nodes_needed(cluster: Cluster, group_id: str) -> int:
    """The nodes that the plan adds to the group, or 0 if the autoscaler's own count needs no help.

    The plan keeps within `maxSize`. The limits are for the caller to apply, when it orders.
    """
    if not may_order_ahead(cluster.groups[group_id], cluster.settings):
        return 0
    pods = [pod for pod in unbound_pods(cluster) if _is_ours_to_buy_for(pod, cluster)]
    pods.sort(key=lambda pod: pod.key)
    simulation = Simulation(cluster)
    with_devices = {pod.key for pod in pods if simulation.prepare(pod).pod_class.may_need_devices}
    if not with_devices:
        return 0
    plan = plan_pods(simulation, pods)
    if not any(each.node_group == group_id and each.pod in with_devices for each in plan.pods):
        return 0
    return sum(scale_up.nodes for scale_up in plan.scale_ups if scale_up.node_group == group_id)


def _is_ours_to_buy_for(pod: Pod, cluster: Cluster) -> bool:
    """Whoever answers a ProvisioningRequest buys for the pods that consume it."""
    return consumed_request(pod) is None and why_ignored(pod, cluster) is None
