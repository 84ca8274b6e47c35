"""The real server against clouds that lag, lie and time out, with restarts and a second replica.

The invariants: no machine with workload pods dies undrained; there are no more machines than were asked
for or allowed; once faults stop, orders and deletions go through again.

MODEL_STEPS and MODEL_SEED choose a longer or another run.
"""

import logging
import os

import pytest
from hypothesis import HealthCheck, Phase, note, seed, settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from tests.server.groups.model import aws_cloud
from tests.server.groups.model.clouds import LONGEST_LAG, MAX_SIZE, now
from tests.server.groups.model.grpc_cloud import QUIRKS
from tests.server.groups.model.world import ANSWERS, World

STEPS, SEED = int(os.environ.get("MODEL_STEPS", 750)), int(os.environ.get("MODEL_SEED", 1))
WRITE_FAULTS = ("slow", "unanswered after acting", "unanswered without acting", "acts late")
pick, replica = st.integers(0, MAX_SIZE), st.integers(0, 1)
patience = st.sampled_from([60, 60, 2, 0.05])
pause = st.sampled_from([0, 0, 0.03, 1, 1, 4, 12])
lag = st.sampled_from([0, 8, 20, LONGEST_LAG])
has_nodes = precondition(lambda self: self.cloud.nodes)


class Resizing(RuleBasedStateMachine):
    kind, steps = "", 0

    def __init__(self):
        super().__init__()
        self.world = World(self.kind)
        self.cloud, self.api, self.ordered_at = self.world.cloud, self.world.api, -1000

    def teardown(self):
        try:
            if not self.cloud.violations:
                self.world.check_recovery()
                assert not self.cloud.violations
        finally:
            note("\n".join(self.world.trace[-40:]))
            self.world.close()

    @invariant()
    def nothing_has_gone_wrong(self):
        type(self).steps += 1
        assert not self.cloud.violations
        assert not self.world.crashes()

    def node(self, index):
        return self.cloud.nodes[index % len(self.cloud.nodes)]

    def call(self, work, pause):
        self.world.begin(work)
        self.world.wait(pause)

    def may_fail_over(self):
        """With nothing stored, only the replica that wrote knows of a write that does not show yet."""
        return "ConfigMap" not in self.api.forbidden

    @initialize(size=st.integers(0, 4), may_store=st.sampled_from([True, True, True, False]))
    def start_busy(self, size, may_store):
        if not may_store:
            self.api.forbidden.add("ConfigMap")
        self.world.run(self.world.scale_to(size, [0]))
        self.world.wait(35 if size else 0)
        assert len(self.cloud.nodes) == size
        for node in self.cloud.nodes:
            self.cloud.start_pod(node)

    @rule(seconds=st.sampled_from([1, 5, 11, 11, 31, 31, 125]))
    def time_passes(self, seconds):
        self.world.wait(seconds)

    @rule(
        more=st.integers(1, 3), to=st.sampled_from(["once", "twice", "both"]), patience=patience, pause=pause
    )
    def scale_up(self, more, to, patience, pause):
        leader = self.world.leader
        both = to == "both" and self.may_fail_over() and self.cloud.may_switch_replica()
        replicas = [0, 1] if both else [leader] * (2 if to == "twice" else 1)
        # Demand stands until an order for it can no longer act, so that each order has one goal.
        wanted = self.cloud.wanted
        if now() > self.ordered_at + 30 and not self.world.is_calling:
            wanted = self.cloud.size + more
        self.ordered_at = now()
        self.call(self.world.scale_to(wanted, replicas, patience), pause)
        if both and self.kind == "simulated":
            self.world.finish_calls()
            self.world.leader = max((0, 1), key=lambda index: len(self.cloud._orders()[index]))

    @precondition(lambda self: self.cloud.may_lower())
    @rule(count=st.integers(1, 3), pause=pause)
    def lower_the_target(self, count, pause):
        self.call(self.world.lower(count), pause)

    @has_nodes
    @rule(index=pick, late_pod=st.sampled_from([False, False, True]), patience=patience, pause=pause)
    def scale_down(self, index, late_pod, patience, pause):
        self.call(self.world.scale_down(self.node(index), late_pod=late_pod, patience=patience), pause)

    @has_nodes
    @rule(index=pick, pause=pause)
    def delete_without_a_drain(self, index, pause):
        self.call(self.world.delete([self.world.ref(self.node(index))]), pause)

    @precondition(lambda self: self.cloud.may_lower())
    @rule(count=st.integers(1, 3), pause=pause)
    def delete_machines_that_have_no_node(self, count, pause):
        registered = {self.world.ref(node)["providerID"] for node in self.cloud.nodes}
        ids = [id_ for id_ in self.world.run(self.world.instance_ids()) if id_ not in registered]
        if ids:
            self.call(self.world.delete([{"name": id_, "providerID": id_} for id_ in ids[:count]]), pause)

    @precondition(lambda self: self.world.last_deletion and self.cloud.may_lower())
    @rule(pause=pause)
    def delete_again(self, pause):
        self.call(self.world.delete(self.world.last_deletion), pause)

    @rule()
    def pods_fill_the_nodes(self):
        for node in self.cloud.nodes:
            if not (self.cloud.pods_on(node) or self.api.objects["Node"][node]["spec"].get("taints")):
                self.cloud.start_pod(node)

    @has_nodes
    @rule(index=pick, how=st.sampled_from(["idle", "preempted", "not ready", "disk pressure", "deleted"]))
    def a_node_changes(self, index, how):
        node = self.node(index)
        if how == "idle":
            self.cloud.end_pods(node)
        elif how == "preempted":
            self.cloud.preempt(node)
        elif how == "deleted" and self.kind != "simulated":
            self.api.patch("Node", node, {"metadata": {"deletionTimestamp": "2026-06-01T00:00:00Z"}})
        else:
            conditions = [{"type": "Ready", "status": "Unknown" if how == "not ready" else "True"}]
            conditions.append({"type": "DiskPressure", "status": "True"})
            self.api.patch("Node", node, {"status": {"conditions": conditions}})

    @precondition(may_fail_over)
    @rule(index=replica)
    def restart(self, index):
        self.world.restart(index)

    @precondition(lambda self: self.may_fail_over() and self.cloud.may_switch_replica())
    @rule()
    def the_other_replica_takes_over(self):
        if self.kind == "simulated":
            self.world.finish_calls()
        if self.cloud.may_switch_replica():
            self.world.leader = 1 - self.world.leader

    @rule(seconds=lag)
    def the_watch_of_the_stored_state_lags(self, seconds):
        self.api.watch_lag["ConfigMap"] = seconds

    @rule(seconds=st.sampled_from([2, 20]))
    def the_watch_of_pods_breaks(self, seconds):
        self.api.break_watch("Pod", seconds)

    @rule(fault=st.sampled_from(["slow", "unanswered after acting"]))
    def storing_goes_wrong(self, fault):
        self.api.storage_faults[:] = [fault]


class Simulated(Resizing):
    kind = "simulated"

    @rule(fault=st.sampled_from(WRITE_FAULTS))
    def a_write_goes_wrong(self, fault):
        self.api.write_faults[:] = [fault]


class RealCloud(Resizing):
    @rule(in_stock=st.booleans())
    def stock_changes(self, in_stock):
        self.cloud.set_stock(in_stock)

    @rule(more=st.integers(1, 2), seconds=st.sampled_from([1, 31, 135]))
    def an_order_stays_unfilled(self, more, seconds):
        self.cloud.set_stock(False)
        self.scale_up(more, "once", 60, seconds)
        if self.cloud.may_lower():
            self.lower_the_target(1, 1)

    @precondition(lambda self: self.kind != "aws")
    @rule()
    def the_cloud_takes_orders_back(self):
        self.cloud.take_back()


class ClusterApi(RealCloud):
    kind = "cluster-api"

    @rule(faults=st.lists(st.sampled_from([None, *WRITE_FAULTS]), min_size=1, max_size=2))
    def writes_go_wrong(self, faults):
        self.api.write_faults[:] = faults

    @rule(
        kind=st.sampled_from(["MachineDeployment", "MachineSet", "Machine"]),
        seconds=st.sampled_from([0, 0, 1, 8]),
    )
    def a_watch_lags(self, kind, seconds):
        self.api.watch_lag[kind] = seconds

    @rule(controller=st.sampled_from([0.1, 1, 10]), link=st.sampled_from([1, 60]))
    def the_controllers_slow_down(self, controller, link):
        self.cloud.controller_delay, self.cloud.link_delay = controller, link

    @rule()
    def a_machine_will_never_join(self):
        self.cloud.next_quirks.append("never joins")


class Grpc(RealCloud):
    kind = "grpc"

    @initialize(lists_failures=st.booleans(), termination=st.sampled_from([5, 60, 300]))
    def choose_a_provider(self, lists_failures, termination):
        self.cloud.lists_failures, self.cloud.termination_seconds = lists_failures, termination

    @rule(fault=st.sampled_from([*WRITE_FAULTS, "denied", "fails after deleting"]))
    def a_write_goes_wrong(self, fault):
        self.cloud.write_faults[:] = [fault]

    @rule(index=replica, size=lag, instances=lag)
    def reads_lag(self, index, size, instances):
        self.cloud.lag[index, "NodeGroupTargetSize"], self.cloud.lag[index, "NodeGroupNodes"] = (
            size,
            instances,
        )

    @rule(
        what=st.sampled_from(["omits instances", "omits the group", "gives a negative size", "is down"]),
        seconds=st.sampled_from([1, 12, LONGEST_LAG]),
    )
    def the_provider_has_trouble(self, what, seconds):
        self.cloud.trouble(what, seconds)

    @rule(quirk=st.sampled_from(QUIRKS))
    def a_machine_will_be_odd(self, quirk):
        self.cloud.next_quirks.append(quirk)


class Aws(RealCloud):
    kind, steps = "aws", 0

    @initialize(termination=st.sampled_from([5, 60, 300]))
    def choose_how_long_terminations_take(self, termination):
        self.cloud.termination_seconds = termination

    @rule(faults=st.lists(st.sampled_from([None, *WRITE_FAULTS, "throttled"]), min_size=1, max_size=2))
    def writes_go_wrong(self, faults):
        self.cloud.write_faults[:] = faults

    @rule(groups=lag, activities=lag)
    def reads_lag(self, groups, activities):
        self.cloud.lag.update(DescribeAutoScalingGroups=groups, DescribeScalingActivities=activities)

    @rule(
        what=st.sampled_from(["throttles", "omits everything"]), seconds=st.sampled_from([1, 12, LONGEST_LAG])
    )
    def aws_has_trouble(self, what, seconds):
        self.cloud.trouble(what, seconds)

    @rule(quirk=st.sampled_from(aws_cloud.QUIRKS))
    def a_machine_will_be_odd(self, quirk):
        self.cloud.next_quirks.append(quirk)

    @has_nodes
    @rule(index=pick, idle=st.booleans(), pause=pause)
    def replace_a_node(self, index, idle, pause):
        if idle:
            self.cloud.end_pods(self.node(index))
        self.call(self.world.replace(self.node(index)), pause)


class AwsWithoutProtection(Aws):
    steps = 0

    def __init__(self):
        super().__init__()
        self.cloud.denied.add("SetInstanceProtection")


@pytest.mark.parametrize("machine", [Aws, AwsWithoutProtection, Grpc, ClusterApi, Simulated])
def test_no_wrong_deletion_and_no_double_order(machine, caplog):
    caplog.set_level(logging.ERROR)
    ANSWERS.clear()
    options = settings(
        max_examples=min(10, STEPS // 150),
        stateful_step_count=150,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    batch = 0
    while machine.steps < STEPS:
        batch += 1
        run_state_machine_as_test(seed(SEED * 1_000_000 + batch)(lambda: machine()), settings=options)
    print(f"{machine.kind}: {machine.steps} steps, {sorted(ANSWERS.items())}")
    # A server that refused everything would keep the first two invariants.
    for method in ("NodeGroupIncreaseSize", "NodeGroupDecreaseTargetSize", "NodeGroupDeleteNodes"):
        assert ANSWERS[method, True] and ANSWERS[method, False], method
