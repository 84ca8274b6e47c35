"""An error in the scheduler's device search on one node ends the attempt of a pod that fits another."""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from taintwise_simulator.cel.selector import Reads
from taintwise_simulator.fit.codes import Code
from taintwise_simulator.fit.demand import Demand
from taintwise_simulator.fit.reasons import Reason, because
from taintwise_simulator.fit.simulation import Simulation


class Aborts:
    """Valid while the simulation does not change."""

    def __init__(self, simulation: Simulation, nodes: Sequence[str]) -> None:
        self._simulation, self._nodes = simulation, nodes
        self._alike: dict[Reads, list[list[str]]] = {}

    def first(self, demand: Demand) -> Reason | None:
        for nodes in self._alike_nodes(demand.order.reads) if demand.order.may_abort else ():
            outcome = self._simulation.try_devices(demand.order, nodes[0])
            for node in nodes if outcome.aborts else ():
                # The scheduler looks at devices last.
                if self._simulation.fits_but_for_devices(demand, node):
                    cause = outcome.reasons[0]
                    return because(
                        Code.SCHEDULER_ABORTS, request=cause.request, detail=cause.message
                    ).on_node(node)
        return None

    def _alike_nodes(self, reads: Reads) -> list[list[str]]:
        if reads not in self._alike:
            alike: dict[Hashable, list[str]] = defaultdict(list)
            for node in self._nodes:
                alike[self._simulation.device_likeness(node, reads)].append(node)
            self._alike[reads] = list(alike.values())
        return self._alike[reads]
