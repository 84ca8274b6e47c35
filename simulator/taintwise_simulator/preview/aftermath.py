"""Where evicted and pending pods go, and what is bought for them."""

from collections.abc import Sequence
from typing import NamedTuple

from taintwise_simulator.cluster import Cluster
from taintwise_simulator.fit.simulation import Simulation
from taintwise_simulator.objects.pod import Pod
from taintwise_simulator.planning.pending import unbound_pods
from taintwise_simulator.planning.plan import plan, plan_pods
from taintwise_simulator.planning.report import PodPlan, ScaleUp, Verdict
from taintwise_simulator.planning.unapplied import place_unapplied_daemons, unapplied_pods

_SERVED = (Verdict.FITS_NOW, Verdict.NEEDS_NODES)


class Aftermath(NamedTuple):
    plans: dict[str, PodPlan]
    stranded: tuple[str, ...]
    scale_ups: tuple[ScaleUp, ...]
    scale_ups_before: tuple[ScaleUp, ...]


def is_recreated(pod: Pod) -> bool:
    return pod.metadata.controller is not None and not pod.is_mirror


def aftermath(before: Cluster, after: Cluster, evicted: Sequence[Pod]) -> Aftermath:
    earlier = plan(before)
    verdicts = {entry.pod: entry.verdict for entry in earlier.pods}
    unbound = (*unbound_pods(after), *(pod for pod, _ in unapplied_pods(after.snapshot)))
    pending = [pod for pod in unbound if verdicts[pod.key] is not Verdict.IGNORED]
    simulation = Simulation(after)
    place_unapplied_daemons(simulation)
    for pod in evicted:
        simulation.remove_pod(pod)
    later = plan_pods(simulation, [*pending, *(pod for pod in evicted if _is_helped(pod, after))])
    # Nothing is bought for the others, but the answer still says whether they would fit.
    others = plan_pods(simulation, [pod for pod in evicted if not _is_helped(pod, after)])
    stranded = (e.pod for e in later.pods if verdicts.get(e.pod) in _SERVED and e.verdict not in _SERVED)
    plans = {entry.pod: entry for entry in (*later.pods, *others.pods)}
    return Aftermath(plans, tuple(sorted(stranded)), later.scale_ups, earlier.scale_ups)


def _is_helped(pod: Pod, cluster: Cluster) -> bool:
    settings = cluster.settings
    return is_recreated(pod) and settings.allows_scheduler_of(pod) and not settings.is_expendable(pod)
