"""The `drain` section of the configuration."""

from taintwise_simulator.objects.meta import Setting


class DrainSettings(Setting, frozen=True):
    skip_nodes_with_custom_controller_pods: bool = True
    skip_nodes_with_system_pods: bool = True
    skip_nodes_with_local_storage: bool = True
    min_replica_count: int = 0
