"""Repair in the world of test_resizing.py: devices die and recover amid restarts, lag and failing writes.

The invariants: only a node that was sick loses pods or its machine, and never undrained; a fault buys at most
one spare; once faults stop, nothing of ours is left on a node.
"""

import logging
from collections import Counter

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test

from tests.server.groups.model.clouds import now
from tests.server.groups.model.test_resizing import SEED, STEPS, WRITE_FAULTS, lag, pick, replica
from tests.server.groups.model.world import World
from tests.support import manifests
from tests.support.runtimes import config_of

SAFE = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
GPU = "example.com/gpu"
SEEN = Counter()


class Repairing(RuleBasedStateMachine):
    kind, steps = "", 0

    def __init__(self):
        super().__init__()
        self.world = World(self.kind)
        self.cloud, self.api = self.world.cloud, self.world.api
        self.sick, self.was_sick, self.pods, self.theirs = set(), {}, {}, set()
        self.written, self.api.on_write = self.api.on_write, self.on_write
        self.cloud.pods_on = lambda node, before=float("inf"): [
            name for name, (on, since) in self.pods.items() if on == node and since < before
        ]
        self.cloud.end_pods = self.end_pods
        self.create, self.api.create = self.api.create, self.create_with_devices
        self.check_drained, self.cloud.check_drained = self.cloud.check_drained, self.machine_dies

    def create_with_devices(self, manifest):
        if manifest["kind"] == "Node":
            manifest["metadata"]["labels"] |= {"kubernetes.io/arch": "amd64", "kubernetes.io/os": "linux"}
            for room in ("capacity", "allocatable"):
                manifest["status"][room][GPU] = "8"
        return self.create(manifest)

    def end_pods(self, node):
        for name in self.cloud.pods_on(node):
            del self.pods[name]
            self.api.delete("Pod", name)

    def check_sick(self, node, what):
        """A write may land late, and a deletion takes the cloud a while."""
        SEEN[what] += 1
        if node not in self.sick and now() > self.was_sick.get(node, -100) + 60:
            self.cloud.violations.append(f"{what} on {node}, which is healthy")

    def machine_dies(self, node, decided_at):
        self.check_drained(node, decided_at)
        self.check_sick(node, "deletion")

    def on_write(self, kind, old, new, sent_at):
        if new and new["kind"] == "Eviction":
            del self.api.objects["Eviction"][name := new["metadata"]["name"]]
            if name in self.pods:
                self.check_sick(self.pods.pop(name)[0], "eviction")
                self.api.delete("Pod", name)
        elif kind == "Machine" and new is None:
            self.machine_dies(name := old["metadata"]["name"], sent_at)
            self.api.objects["Machine"][name] = old  # for the cloud to remove
            self.cloud.power_off(self.cloud.machines[name])
        else:
            self.written(kind, old, new, sent_at)

    def wait(self, seconds):
        for _ in range(0, seconds, 10):
            self.world.run(self.world.replicas[self.world.leader].try_call("Refresh"))
            self.world.wait(min(seconds, 10))

    def node(self, index):
        nodes = self.cloud.nodes
        return nodes[index % len(nodes)] if nodes else None

    def set_health(self, node, healthy):
        self.api.patch("Node", node, {"status": {"capacity": {GPU: "8"}, "allocatable": {GPU: str(healthy)}}})

    def start(self, index):
        async def protect():
            self.world.replicas[index].runtime.start_protector()

        self.world.restart(index)
        self.world.run(self.spawned(index, protect()))

    async def spawned(self, index, work):
        await self.world.replicas[index]._spawn(work)

    @initialize(size=st.integers(1, 3), is_fixed=st.booleans())
    def start_busy(self, size, is_fixed):
        self.world.run(self.world.scale_to(size, [0]))
        self.world.wait(45)
        [entry] = self.cloud.config.get("nodeGroups", [{"id": self.cloud.group_id}])
        bounds = {"minSize": size, "maxSize": size} if is_fixed and self.kind != "grpc" else {}
        keys = self.cloud.config | {"nodeGroups": [entry | bounds], "brake": {"failures": 0}}
        self.world._config = config_of(**keys, repair={"enabled": True, "after": "10s", "timeout": "4m"})
        self.start(0), self.start(1)
        for index in range(0 if is_fixed else size):
            self.a_pod_starts(index)

    def teardown(self):
        try:
            if not self.cloud.violations:
                self.check_nothing_is_left()
        finally:
            note("\n".join(self.world.trace[-30:]))
            self.world.close()

    def check_nothing_is_left(self):
        for faults in (self.api.watch_lag, self.api.write_faults, self.api.storage_faults):
            faults.clear()
        self.devices_recover()
        self.wait(240)
        assert not self.cloud.violations
        for name, node in self.api.objects["Node"].items():
            if name in self.theirs:
                assert node["spec"]["unschedulable"]
            elif not getattr(self.cloud.machines.get(name), "terminating", False):
                assert not node["spec"].get("unschedulable"), name
                assert not [key for key in node["metadata"].get("annotations", {}) if "-for" in key], name

    @invariant()
    def nothing_has_gone_wrong(self):
        type(self).steps += 1
        assert not self.cloud.violations
        assert not [fault for fault in self.world.crashes() if fault.crashed or "Error: " in fault.message]
        self.cloud.check_size(self.cloud.size)

    @rule(seconds=st.sampled_from([1, 2, 5, 10, 10, 30]))
    def time_passes(self, seconds):
        self.wait(seconds)

    @rule(index=pick, seconds=st.sampled_from([1, 11, 12, 20, 50]))
    def a_device_dies(self, index, seconds):
        if not self.sick & set(self.cloud.nodes) and (node := self.node(index)):
            self.sick.add(node)
            self.cloud.wanted = max(self.cloud.size, 1) + 1
            self.set_health(node, 7)
        self.wait(seconds)

    @rule(surely=st.sampled_from([False, False, True]))
    def devices_recover(self, surely=True):
        for node in self.sick & set(self.cloud.nodes) if surely else ():
            self.sick.remove(node)
            self.was_sick[node] = now()
            self.set_health(node, 8)

    @rule(index=pick)
    def a_pod_starts(self, index):
        node = self.node(index)
        is_open = node and not self.api.objects["Node"][node]["spec"].get("unschedulable")
        if is_open and not self.cloud.pods_on(node):
            self.pods[name := f"pod-{node}-{now()}"] = (node, now())
            self.api.create(manifests.pod(name, SAFE, nodeName=node, cpu="30"))

    @rule(index=pick, surely=st.sampled_from([False, False, False, True]))
    def someone_cordons_a_node(self, index, surely):
        node = self.node(index)
        if surely and node and not self.api.objects["Node"][node]["spec"].get("unschedulable"):
            self.theirs.add(node)
            self.api.patch("Node", node, {"spec": {"unschedulable": True}})

    @rule(index=replica)
    def restart(self, index):
        self.start(index)

    @rule()
    def the_other_replica_takes_over(self):
        # A simulated order lives in its replica, where the old leader may still place one.
        if self.kind != "simulated":
            self.world.leader = 1 - self.world.leader

    @rule(seconds=lag)
    def the_watch_of_the_stored_state_lags(self, seconds):
        self.api.watch_lag["ConfigMap"] = seconds

    @rule(seconds=st.sampled_from([2, 20]))
    def the_watch_of_pods_breaks(self, seconds):
        self.api.break_watch("Pod", seconds)

    @rule(fault=st.sampled_from(WRITE_FAULTS), where=st.integers(0, 2))
    def a_write_goes_wrong(self, fault, where):
        clouds = getattr(self.cloud, "write_faults", self.api.write_faults)
        (self.api.write_faults, self.api.storage_faults, clouds)[where][:] = [fault]


@pytest.mark.parametrize("kind", ["simulated", "cluster-api", "grpc"])
def test_repair_harms_no_healthy_node_and_leaves_nothing_behind(kind, caplog):
    caplog.set_level(logging.ERROR)
    SEEN.clear()
    machine = type("Machine", (Repairing,), {"kind": kind})
    options = settings(
        max_examples=4,
        stateful_step_count=80,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    batch = 0
    while machine.steps < STEPS:
        batch += 1
        run_state_machine_as_test(seed(SEED * 1_000_000 + batch)(lambda: machine()), settings=options)
    print(f"{kind}: {machine.steps} steps, {sorted(SEEN.items())}")
    # A server that repaired nothing would keep every invariant.
    assert SEEN["eviction"] and SEEN["deletion"]
