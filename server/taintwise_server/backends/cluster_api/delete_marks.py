"""Works out which Machines a lower replica count would remove.

A MachineSet removes its surplus in this order: Machines that are being deleted, then those with the
delete-machine mark, then others of its own choice. So the count may be lowered only to where the surplus
is exactly the marked Machines. Marks and count alone also tell whether a deletion has been carried out,
which is what makes repeating one harmless, even after a restart.
"""

from collections.abc import Iterable

from taintwise_server.backends.cluster_api import objects
from taintwise_server.backends.cluster_api.cache import ManagementCache
from taintwise_server.backends.cluster_api.objects import SET, Machine, Scalable

OUR_MARK = "taintwise"
_REVISION = "machinedeployment.clusters.x-k8s.io/revision"


def mark_key(api_group: str) -> str:
    return f"{api_group}/delete-machine"


class DeleteMarks:
    def __init__(self, machines: Iterable[Machine], replicas: int, api_group: str) -> None:
        self.staying = {machine.key: machine for machine in machines if not machine.is_deleting}
        key = mark_key(api_group)
        marks = {name: m.metadata.annotations.get(key) for name, m in self.staying.items()}
        self.marked = {name for name, mark in marks.items() if mark is not None}
        self.ours = {name for name, mark in marks.items() if mark == OUR_MARK}
        self.surplus = len(self.staying) - replicas  # negative while Machines are still to be created

    @property
    def leaving(self) -> set[str]:
        """The marked Machines, if the count has been lowered for them."""
        return self.marked if self.surplus >= len(self.marked) else set()

    @property
    def left_over(self) -> set[str]:
        """Our marks from a deletion that never got as far as the count."""
        return self.ours if self.surplus <= 0 else set()

    @property
    def foreign_marks(self) -> set[str]:
        return self.marked - self.ours - self.leaving

    def obstacle(self, victims: set[str], by: int) -> str:
        """Why lowering the count `by` might remove anything but `victims`, if so."""
        if others := self.foreign_marks - victims:
            return marked_by_others(others)
        if self.surplus > 0 and self.surplus != len(self.marked):
            return f"it is being scaled down, and {self.surplus} of its Machines are yet to be chosen"
        if max(0, self.surplus + by) != len(self.leaving | victims):
            return f"{-self.surplus} of its Machines are yet to be created, and would be cancelled instead"
        return ""

    def changed_since_marking(self, going: set[str], by: int) -> str:
        """The last check, once the marks are set."""
        remaining = going & self.staying.keys()
        if self.marked != remaining or max(0, self.surplus + by) != len(remaining):
            return "its Machines have just changed"
        return ""


def marked_by_others(names: set[str]) -> str:
    return f"Machine {min(names)} has someone else's delete-machine annotation, and might be removed instead"


def rollout(cache: ManagementCache, group_id: str, deployment: Scalable) -> str:
    """Describes one that is under way. It spreads a lower count over MachineSets as it sees fit."""
    sets = cache.sets.owned_by(group_id)
    newest = max(map(_revision, sets), default=0)
    active = [
        set_
        for set_ in sets
        if set_.replicas or set_.status.replicas or cache.machines.owned_by(objects.id_of(SET, set_))
    ]
    wanted = deployment.spec.template.spec.build
    old = [set_ for set_ in active if _revision(set_) < newest or set_.spec.template.spec.build != wanted]
    if old or len(active) > 1:
        return f"a rollout is under way, and MachineSet {(old or active)[0].name} still has Machines"
    return ""


def _revision(set_: Scalable) -> int:
    text = set_.metadata.annotations.get(_REVISION, "")
    return int(text) if text.isascii() and text.isdecimal() else 0
