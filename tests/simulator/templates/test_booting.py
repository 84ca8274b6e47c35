"""Nodes as they really boot: late, incomplete, or not at all."""

import json
from dataclasses import replace
from unittest.mock import Mock

import pytest

from taintwise_server.backends.backend import Instance, InstanceState
from taintwise_server.config.schema import BrakeConfig
from taintwise_server.controllers.arrivals import Arrivals
from taintwise_server.groups.resize.brake import Brake
from taintwise_simulator.objects.node import Node
from taintwise_simulator.scale_up.expander import Option, OptionJudge, groups_awaiting_first_node
from taintwise_simulator.view.nodes import show_node
from tests.simulator.scale_up.plans import offer
from tests.support.engine import decode
from tests.support.fleet import OneGroup, asking
from tests.support.manifests import ROOM, gpus, group, pod, resource_slice, taint

GPU, MIG = "nvidia.com/gpu", "nvidia.com/mig-1g.10gb"
PRODUCT = {"nvidia.com/gpu.product": "H100"}
WHOLE = {"devices": 0, "room": ROOM | {GPU: "8"}, "labels": PRODUCT}
BARE = {"devices": 0, "room": ROOM}


def plugin_group(**entry):
    return group(devices=0, room=WHOLE["room"], labels={"pool": "gpu", **PRODUCT}, **entry)


def whole_node_pod(name):
    return asking(name, {GPU: "8"}, nodeSelector=PRODUCT)


def order(gpu, count=1):
    gpu.resize(gpu.target + count)


def shown_ready(gpu, name):
    node = json.loads(show_node(gpu.store.body(Node, name), gpu.state(name)))
    return node["status"]["conditions"][0]["status"]


@pytest.mark.parametrize(
    "late",
    [
        {"room": ROOM},
        {"room": ROOM | {GPU: "0"}},
        {"labels": {}},
        {"taints": [taint("node.cilium.io/agent-not-ready", "NoExecute")]},
        {"taints": [taint("agent.example.com/never-heard-of")]},
    ],
)
@pytest.mark.parametrize("is_declared", [True, False])
def test_what_comes_late_costs_no_node_and_delays_no_other(late, is_declared):
    gpu = OneGroup(plugin_group() if is_declared else None)
    if not is_declared:
        gpu.join("gone", **WHOLE)
        gpu.remove("Node", "gone")
    gpu.put(whole_node_pod("p"), whole_node_pod("q"))
    assert gpu.to_buy() == 2
    order(gpu, 2)

    for name in "ab":
        gpu.join(name, **WHOLE | late)
    gpu.wait(seconds=30)
    assert (shown_ready(gpu, "a"), shown_ready(gpu, "b"), gpu.to_buy()) == ("False", "False", 0)
    gpu.put(whole_node_pod("later"))
    assert (gpu.to_buy(), gpu.taint_keys) == (1, [])

    for name in "ab":
        gpu.edit(name, room=WHOLE["room"], labels=PRODUCT)
    assert (gpu.state("a"), gpu.state("b"), gpu.to_buy(), gpu.taint_keys) == ("TYPICAL", "TYPICAL", 1, [])


def test_an_undeclared_groups_first_nodes_teach_what_comes_late():
    gpu = OneGroup()
    gpu.join("never", **BARE)
    gpu.join("late", **BARE, taints=[taint("example.com/agent")])

    gpu.edit("late", room=WHOLE["room"], labels=PRODUCT)

    assert (gpu.room(GPU), gpu.taint_keys, gpu.state("late")) == ("8", [], "TYPICAL")


class Braked(OneGroup):
    """Its back end lists a machine for each Node, and the brake watches them."""

    def __init__(self, entry):
        super().__init__(entry)
        self.brake = Brake(BrakeConfig(), Mock(), lambda: self.now)
        self._arrivals = Arrivals(self.registry, self.brake, Mock(), Mock(), lambda: self.now)
        self.review()

    def group(self, group_id):
        machines = (Instance(f"test://{name}", InstanceState.RUNNING) for name in self.store.of(Node))
        return replace(super().group(group_id), instances=tuple(machines))

    def review(self):
        self.resize(len(self.store.of(Node)))
        self._arrivals.review(self.registry.groups["gpu"])

    def boot(self, names, **node):
        for name in names:
            self.join(name, **node)
        self.review()

    @property
    def failures(self):
        return self.brake.states["gpu"].failures if self.brake.states else 0


@pytest.mark.parametrize(
    "fault", [BARE, WHOLE | {"labels": {}, "taints": [taint("node.cluster.x-k8s.io/uninitialized")]}]
)
@pytest.mark.parametrize(("names", "is_paused"), [("ab", False), ("abc", True)])
def test_the_group_grows_again_once_a_broken_image_is_mended(fault, names, is_paused):
    gpu = Braked(plugin_group())
    gpu.put(whole_node_pod("p"))
    gpu.boot(names, **fault)
    gpu.occupy("a", {"cpu": "1"})
    gpu.wait(minutes=14)
    gpu.review()
    assert gpu.failures == 0

    gpu.wait(minutes=2)
    gpu.review()
    assert (gpu.failures, bool(gpu.brake.engaged_until("gpu"))) == (len(names), is_paused)
    assert shown_ready(gpu, "a") == "True"
    for name in names:
        gpu.remove("Node", name)
    gpu.wait(minutes=11)
    gpu.review()
    assert (gpu.brake.engaged_until("gpu"), gpu.to_buy()) == (None, 1)

    gpu.boot(["mended"], **WHOLE)
    assert (gpu.failures, gpu.to_buy()) == (0, 0)


def test_a_node_that_runs_pods_on_its_gpus_is_no_failure_for_want_of_something_else():
    gpu = Braked(group(devices=0, room=WHOLE["room"] | {"example.com/nic": "1"}))
    gpu.boot("a", **WHOLE)
    gpu.occupy("a", {GPU: "8"})

    gpu.wait(minutes=16)
    gpu.review()

    assert gpu.failures == 0


@pytest.mark.parametrize(
    "loss", [{"room": WHOLE["room"], "allocatable": {GPU: "7"}}, {"room": ROOM | {GPU: "7"}}]
)
def test_when_every_node_has_lost_a_gpu_a_new_one_still_has_all(loss):
    gpu = OneGroup()
    for name in "ab":
        gpu.join(name, **WHOLE)
        gpu.occupy(name, {GPU: "1"})

    for name in "ab":
        gpu.edit(name, labels=PRODUCT, **loss)
    gpu.put(whole_node_pod("p"))

    assert (gpu.state("a"), gpu.state("b"), gpu.to_buy()) == ("ATYPICAL", "ATYPICAL", 1)


@pytest.mark.parametrize("older", ["", "a", "abc"])
def test_splitting_the_newest_nodes_gpus_leaves_new_nodes_whole_ones(older):
    gpu = OneGroup()
    for name in (*older, "split"):
        gpu.join(name, **WHOLE)
        gpu.occupy(name, {GPU: "8"})

    gpu.edit(
        "split", room=ROOM | {GPU: "0", MIG: "56"}, labels={"nvidia.com/gpu.product": "H100-MIG-1g.10gb"}
    )
    gpu.occupy("split", {MIG: "1"})
    gpu.put(whole_node_pod("p"))

    assert (gpu.state("split"), gpu.to_buy()) == ("ATYPICAL", 1)
    assert gpu.room(MIG) == ("0" if older else "56")


@pytest.mark.parametrize("older", ["", "a"])
@pytest.mark.parametrize("count", [8, 56])
def test_the_same_holds_for_the_devices_of_a_driver(older, count):
    def typed(count, type_):
        return [{"name": f"{type_}-{i}", "attributes": {"type": {"string": type_}}} for i in range(count)]

    gpu = OneGroup(group(devices=typed(8, "gpu")))
    for name in (*older, "split"):
        gpu.join(name, typed(8, "gpu"))
        gpu.occupy(name)

    gpu.put(resource_slice("split", typed(count, "mig"), generation=2))

    assert [device.name for _, device in gpu.template.machine.devices()] == [f"gpu-{i}" for i in range(8)]
    assert gpu.state("split") == "ATYPICAL"


def test_a_second_driver_with_a_startup_taint_does_not_start_a_young_node_again():
    gpu = OneGroup(group())
    gpu.join("a")

    nics = gpus(2, taints=[taint("startup-taint.cluster-autoscaler.kubernetes.io/link")])
    gpu.put(resource_slice("a", nics, driver="dra.net"))

    assert (gpu.state("a"), shown_ready(gpu, "a"), gpu.upcoming) == ("ATYPICAL", "True", 0)


@pytest.mark.parametrize(
    ("settings", "options", "minutes"),
    [
        ({}, {}, 15),
        ({"maxNodeProvisionTime": "30m"}, {}, 30),
        ({"maxNodeProvisionTime": "30m"}, {"maxNodeProvisionTime": "5m"}, 5),
    ],
)
def test_a_machine_that_never_joins_stops_vetoing_other_groups(settings, options, minutes):
    gpu = OneGroup(group(devices=0, hourlyPrice=1, options=options), pod("p"), **settings)
    order(gpu)

    def vetoes_the_other():
        cluster = gpu.cluster()
        cluster = replace(cluster, groups={**cluster.groups, "other": offer("other", 0, price=2)})
        judge = OptionJudge(cluster, {"default/p"}, groups_awaiting_first_node(cluster), lambda: None)
        return judge.judge(Option("other", 1, [decode(pod("p"))], None)).is_vetoed

    gpu.wait(minutes=minutes, seconds=-1)
    assert (gpu.upcoming, vetoes_the_other()) == (1, True)
    gpu.wait(seconds=1)
    assert (gpu.upcoming, vetoes_the_other()) == (0, False)


def test_each_order_has_its_own_time():
    gpu = OneGroup(group())
    order(gpu)
    gpu.wait(minutes=20)

    order(gpu, 2)
    assert gpu.upcoming == 2
    gpu.join("a")
    assert gpu.upcoming == 1
    order(gpu, -1)  # the autoscaler gives up on the first
    assert gpu.upcoming == 1
    gpu.wait(minutes=15)
    assert gpu.upcoming == 0


def test_an_order_in_place_of_a_withdrawn_one_is_new_even_if_nobody_looked_between():
    gpu = OneGroup(group())
    order(gpu)
    gpu.wait(minutes=20)

    for gpu.target in (0, 1):
        gpu.registry.backend_changed("gpu")
        assert gpu.registry.groups["gpu"].target_size == gpu.target

    assert gpu.upcoming == 1
