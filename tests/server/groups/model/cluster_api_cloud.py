"""Cluster API's controllers, late and slow to tie a Machine to its Node."""

from tests.server.groups.model.api_server import CAPI
from tests.server.groups.model.clouds import MAX_SIZE, Cloud, later
from tests.support.cluster_api import CAPACITY, GPU, MARK, MAX, MIN


def _object(kind, name, owner=None, annotations=None, **fields):
    owners = [{"kind": owner, "name": "gpu"}] if owner else []
    metadata = {"name": name, "namespace": "default", "ownerReferences": owners, "annotations": annotations}
    return {"apiVersion": CAPI, "kind": kind, "metadata": metadata, **fields}


class ClusterApiCloud(Cloud):
    group_id = GPU

    def __init__(self, api):
        super().__init__(api)
        self.config = {"backend": {"kind": "cluster-api"}}
        self.controller_delay = self.link_delay = 1
        self._condemned_at = {}
        notes = {MIN: "0", MAX: str(MAX_SIZE), f"{CAPACITY}cpu": "32", f"{CAPACITY}memory": "256Gi"}
        api.create(_object("MachineDeployment", "gpu", annotations=notes, spec={"replicas": 0}))
        api.create(_object("MachineSet", "gpu", "MachineDeployment", spec={"replicas": 0}))
        api.on_write = self._written

    @property
    def size(self):
        return self.api.objects["MachineDeployment"]["gpu"]["spec"]["replicas"]

    def calm_down(self):
        super().calm_down()
        self.controller_delay = self.link_delay = 1

    def set_stock(self, in_stock):
        """Out of stock, no Machine is even created."""
        self.in_stock = in_stock
        self._reconcile()

    def take_back(self):
        if len(self.live) < self.size:
            self.api.patch("MachineDeployment", "gpu", {"spec": {"replicas": len(self.live)}})
            self._reconcile()

    def preempt(self, node):
        self.power_off(self.machines[node])

    def register(self, machine):
        super().register(machine)
        later(self.link_delay, self._link, machine)

    def power_off(self, machine):
        if machine.name in self.machines:
            super().power_off(machine)
            self.api.delete("Machine", machine.name)
            later(self.controller_delay, self._reconcile)

    def _link(self, machine):
        if machine.name in self.machines:
            linked = {"spec": {"providerID": machine.id}, "status": {"nodeRef": {"name": machine.name}}}
            self.api.patch("Machine", machine.name, linked)

    def _written(self, kind, old, new, sent_at):
        if kind != "MachineDeployment":
            return
        if self.size > old["spec"]["replicas"]:
            self.check_size(self.size)
        for machine in self.live:
            if self._is_marked(machine):
                self._condemned_at.setdefault(machine.name, sent_at)
        later(self.controller_delay, self._reconcile)

    def _is_marked(self, machine):
        return MARK in self.api.objects["Machine"][machine.name]["metadata"].get("annotations", {})

    def _reconcile(self):
        if self.api.objects["MachineSet"]["gpu"]["spec"]["replicas"] != self.size:
            self.api.patch("MachineSet", "gpu", {"spec": {"replicas": self.size}})
        while len(self.live) < self.size and self.in_stock:
            self.api.create(_object("Machine", self.new_machine().name, "MachineSet"))
        while len(self.live) > self.size:
            victim = max(self.live, key=self._priority)
            self.check_drained(victim.name, self._condemned_at.get(victim.name, float("inf")))
            victim.terminating = True
            self.api.patch(
                "Machine", victim.name, {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}}
            )
            later(20, self.power_off, victim)
        self._condemned_at.clear()
        if self.api.objects["MachineDeployment"]["gpu"].get("status") != (
            status := {"replicas": len(self.live)}
        ):
            self.api.patch("MachineDeployment", "gpu", {"status": status})

    def _priority(self, machine):
        """Marked Machines go first, then those with no Node. Beyond that it may choose any."""
        has_no_node = "status" not in self.api.objects["Machine"][machine.name]
        return self._is_marked(machine), has_no_node, len(self.pods_on(machine.name))
