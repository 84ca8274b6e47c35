"""DaemonSets that have no `uid` have not been applied yet, and still take their room."""

from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.workloads.pods import daemon_pods, renamed


def place_unapplied_daemons(simulation: Simulation) -> None:
    """Gives each node the pods of DaemonSets that are not applied yet, unless it shows one already."""
    snapshot = simulation.cluster.snapshot
    for daemon in daemon_pods(snapshot):
        if not daemon.metadata.owner_references[0].uid:
            for node in simulation.node_names():
                if not any(_has_same_controller(pod, daemon) for pod in simulation.pods_on(node)):
                    simulation.place(renamed(daemon, f"{daemon.name}-{node}"), node)


def _has_same_controller(pod: Pod, daemon: Pod) -> bool:
    owner = pod.metadata.controller
    return owner is not None and (owner.kind, owner.name, pod.namespace) == (
        "DaemonSet",
        daemon.name,
        daemon.namespace,
    )
