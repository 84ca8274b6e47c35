"""The room that pods take on each node of a simulation."""

from taintwise_simulator.cluster.node_info import NodeInfo, NodeUsage
from taintwise_simulator.dra.undo import UndoLog
from taintwise_simulator.scheduling.existing_pods import ExistingPods


class NodeUsages:
    def __init__(self, existing_pods: ExistingPods, undo: UndoLog) -> None:
        self._existing_pods, self._undo = existing_pods, undo
        self._first: dict[str, NodeUsage] = {}
        self._changed: dict[str, NodeUsage] = {}

    def of(self, node_info: NodeInfo) -> NodeUsage:
        name = node_info.name
        usage = self._changed.get(name) or self._first.get(name)
        if usage is None:
            usage = self._first[name] = self._existing_pods.usage_on(name)
        return usage

    def set(self, node_info: NodeInfo, usage: NodeUsage) -> None:
        self._undo.set(self._changed, node_info.name, usage)
