"""One group as repair sees it, and all that keeps a repair from going on."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from datetime import timedelta

from taintwise_simulator.cluster.cluster import Cluster, GroupStatus, NodeGroup
from taintwise_simulator.objects.node import Node
from taintwise_simulator.repair.faults import check_group
from taintwise_simulator.repair.memory import RepairMemory
from taintwise_simulator.repair.report import Blocker, RepairReason
from taintwise_simulator.repair.settings import RepairSettings
from taintwise_simulator.scale_down.holds import SCALE_DOWN_DISABLED
from taintwise_simulator.scale_down.removal import is_up
from taintwise_simulator.scale_up.limits import headroom_for_us

DO_NOT_REPAIR = "taintwise.dev/do-not-repair"
# It is set and removed in one write with the cordon, so a cordon without it is someone else's.
CORDONED_FOR = "taintwise.dev/cordoned-for"


@dataclass(frozen=True)
class GroupFacts:
    """What the server knows of a group, beyond the cluster."""

    settings: RepairSettings = RepairSettings()
    memory: RepairMemory = field(default_factory=RepairMemory)
    can_replace: bool = True
    leaving: Collection[str] = ()  # the nodes whose machines are being removed
    hold: str = ""  # why no machine can be removed now
    lag: timedelta = timedelta()  # until a deletion that was sent has either shown or failed
    resting: Collection[str] = ()  # the nodes whose last step was refused a moment ago


def has_our_cordon(node: Node) -> bool:
    return node.spec.unschedulable and CORDONED_FOR in node.metadata.annotations


class Situation:
    def __init__(
        self, cluster: Cluster, group: NodeGroup, facts: GroupFacts, changed: Collection[str] | None
    ) -> None:
        self.cluster, self.group, self.facts, self.settings = cluster, group, facts, facts.settings
        self.memory, self.faults, self._unknown = check_group(
            cluster, group, facts.memory, facts.settings, changed
        )

    def reasons_to_leave(self, node: Node) -> Iterator[RepairReason]:
        """Each of these also ends a repair that is under way."""
        annotations = node.metadata.annotations
        if annotations.get(DO_NOT_REPAIR, "false") != "false":
            yield RepairReason(Blocker.EXEMPT, f"it is annotated {DO_NOT_REPAIR}")
        if annotations.get(SCALE_DOWN_DISABLED) == "true":
            yield RepairReason(Blocker.SCALE_DOWN_DISABLED, f"it is annotated {SCALE_DOWN_DISABLED}")
        if node.is_being_deleted:
            yield RepairReason(Blocker.TAKEN_OVER, "someone else is removing it")
        elif node.spec.unschedulable and not has_our_cordon(node):
            yield RepairReason(Blocker.TAKEN_OVER, "someone else has cordoned it")
        sick, nodes = (
            len(names - set(self.facts.leaving)) for names in (self.faults.keys(), self.group.nodes.keys())
        )
        if sick > 1 and sick / nodes > self.settings.max_unhealthy_share:
            message = (
                f"{sick} of the group's {nodes} nodes are sick, more than its maxUnhealthyShare of "
                f"{self.settings.max_unhealthy_share:g}, so the cause is probably not the machines"
            )
            yield RepairReason(Blocker.TOO_MANY_UNHEALTHY, message)

    def reasons_to_wait(self, node: Node) -> Iterator[RepairReason]:
        if node.name in self._unknown:
            message = "its pool is absent or incomplete, so its driver may be restarting"
            yield RepairReason(Blocker.HEALTH_UNKNOWN, message)
        elif not is_up(node) or node.name in self.group.arriving:
            yield RepairReason(Blocker.HEALTH_UNKNOWN, "it is not ready, or has not finished starting")
        outage = self.group.outage
        if self.facts.hold:
            yield RepairReason(Blocker.GROUP_UNAVAILABLE, self.facts.hold)
        elif outage and outage.status is GroupStatus.BACKEND_FAILING:
            yield RepairReason(Blocker.GROUP_UNAVAILABLE, outage.message)

    def backing_off(self) -> RepairReason | None:
        if not self.memory.is_paused(self.cluster.now):
            return None
        until = f"{self.memory.paused_until:%Y-%m-%d %H:%M:%S} UTC"
        message = f"the group's repairs are paused until {until}: {self.memory.last_failure}"
        return RepairReason(Blocker.BACKING_OFF, message)

    def why_no_purchase(self) -> RepairReason | None:
        outage = self.group.outage
        return RepairReason(Blocker.GROUP_UNAVAILABLE, outage.message) if outage else self.backing_off()

    def why_no_growth(self, target: int) -> str:
        if target >= self.group.max_size:
            return f"the group is at its maximum of {self.group.max_size}"
        room = headroom_for_us(self.cluster, self.group.id, self.cluster.gpu_label)
        if room.nodes <= target - self.group.target_size:
            return f"{room.limit.name} leaves no room for a spare"
        return "" if self.group.id in self.cluster.templates else "the group has no template"
