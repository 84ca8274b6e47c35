"""Kept state and classes of nodes never change an answer, however the cluster changes."""

import copy
import gc
import os
import sys
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from taintwise_server.cache.store import Store
from taintwise_simulator.cluster.cluster import Cluster, NodeGroup
from taintwise_simulator.cluster.settings import Settings
from taintwise_simulator.dra import allocator, pools
from taintwise_simulator.dra.likeness import likeness_of
from taintwise_simulator.objects.node import Node
from taintwise_simulator.scale_up.expander import Option, OptionJudge
from taintwise_simulator.scale_up.plan import plan
from taintwise_simulator.scheduling import node_classes
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.anonymise import anonymise
from taintwise_simulator.templates.base_template import BaseTemplate
from taintwise_simulator.templates.node_with_slices import NodeWithSlices
from tests.simulator.scheduling.generator import NAMESPACES, World
from tests.simulator.scheduling.reference import node_by_node, rebuilt
from tests.simulator.scheduling.test_shortcuts import with_templates
from tests.support import manifests as m
from tests.support.engine import NOW, decode

SEEDS = range(int(os.environ.get("TAINTWISE_KEPT_STATE_SEEDS", "12")))
CHANGES = 4


class Changing:
    """A generated cluster in the server's store."""

    def __init__(self, seed):
        self.world = world = World(seed, nodes=(6, 10))
        kinds = [with_templates(world.pending_pod(f"kind-{index}"), world) for index in range(5)]
        for index in range(24):
            pod = copy.deepcopy(world.pick(*kinds))
            pod["metadata"]["name"] = f"pod-{index}"
            if world.chance(0.7):  # Most pods of real clusters have neither.
                pod["spec"]["containers"][0].pop("ports", None)
                pod["spec"].pop("volumes", None)
            world.objects.append(pod)
        self.store = Store()
        self.store.server_version = world.pick(None, (1, 36, 2), (1, 34, 0))
        for manifest in (*NAMESPACES, *world.objects):
            self.store.put(decode(manifest))
        self.groups = {f"group-{n}": self._group(f"group-{n}", world.nodes[n]) for n in range(3)}

    def cluster(self):
        return Cluster(self.store.snapshot(), self.groups, Settings(), NOW)

    def change(self):
        if self.world.chance(0.2):
            gone = decode(self._any("Pod", "ResourceSlice", "DeviceTaintRule", "ResourceClaim", "Node"))
            self.store.remove(type(gone), gone.key)
        else:
            self.store.put(self.changed_object())

    def changed_object(self):
        pick, name = self.world.pick, self.world.pick(*self.world.nodes)
        if self.world.devices and self.world.chance(0.4):
            where = pick({"pool": name}, {"pool": name}, {"device": pick("gpu-0", "gpu-1")})
            manifest = m.rule(f"rule-{pick(0, 1)}", driver=self.world.devices.driver, **where)
            self.world.objects.append(manifest)
            return decode(manifest)
        manifest = self._any(pick("Pod", "Node", "ResourceSlice", "ResourceClaim", "DeviceClass"))
        spec = manifest.setdefault("spec", {})
        match manifest["kind"]:
            case "Pod":
                spec |= {"nodeName": name, "priority": pick(0, 0, -100)}
                spec["containers"][0]["resources"]["requests"]["cpu"] = pick("100m", "3")
            case "Node":
                manifest["metadata"]["labels"][self.world.zone] = pick(*"abc")
                spec["taints"] = pick([], [m.taint("example.com/special", value="5")])
            case "ResourceSlice" if spec.get("devices"):
                sick = {"taints": [m.taint("example.com/sick")]}
                spec["devices"] = [
                    each | pick({}, sick) for each in spec["devices"] if self.world.chance(0.8)
                ]
                spec["pool"]["name"] = pick(spec["pool"]["name"], spec["pool"]["name"], name)
            case "ResourceClaim":
                manifest.pop("status", None)
            case "DeviceClass":
                spec["selectors"] = [{"cel": {"expression": pick("true", "false")}}]
        return decode(manifest)

    def _any(self, *kinds):
        found = [obj for obj in self.world.objects if obj["kind"] in kinds]
        return copy.deepcopy(self.world.pick(*found)) if found else self._any("Pod", "Node")

    def _group(self, id_, like):
        snapshot, pick = self.store.snapshot(), self.world.pick
        machine = NodeWithSlices(snapshot.of(Node)[like], tuple(snapshot.slices_by_node.get(like, ())))
        template = BaseTemplate(anonymise(machine))
        return NodeGroup(id_, max_size=pick(1, 3, 30), hourly_price=pick(1, 2, 3), base_template=template)


def answers(cluster):
    pods = cluster.snapshot.unbound_pods
    free = [pod for pod in pods if not (pod.spec.affinity or pod.spec.topology_spread_constraints)]
    options = [Option(id_, 3, offered, None) for id_ in cluster.groups for offered in (pods, free[::2])]
    judge = OptionJudge(cluster, {pod.key for pod in pods}, (), lambda: None)
    return plan(cluster), [judge.judge(option) for option in options]


def check(seed):
    changing = Changing(seed)
    for _ in range(CHANGES):
        cluster = changing.cluster()
        if changing.world.chance(0.25):
            cluster = cluster.with_objects([changing.changed_object()])  # as a what-if request does
        kept = answers(cluster)
        assert kept == answers(rebuilt(cluster)), "kept state"
        with node_by_node():
            assert kept == answers(rebuilt(cluster)), "classes"
        changing.change()
        changing.change()


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(node_classes, "_FIRST_BATCH", 2)
    monkeypatch.setattr(allocator, "_kept_outcomes", {})


@pytest.mark.parametrize("seed", SEEDS)
def test_answers_equal_those_of_a_fresh_cluster_and_of_asking_every_node(seed):
    check(seed)


def likeness_without_taints(pool, reads):
    return likeness_of((pool.problem, *pool.slice_likenesses(reads)))


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        ((RuleSet, "fingerprint", lambda *_: ()), "kept state"),
        ((node_classes, "_taints_and_features", lambda _: None), "classes"),
        ((pools.DevicePool, "likeness", likeness_without_taints), "classes"),
    ],
    ids=["pools outlive a rule", "a class ignores node taints", "a class ignores device taints"],
)
def test_the_check_catches_a_fault(monkeypatch, fault, complaint):
    monkeypatch.setattr(*fault)
    with pytest.raises(AssertionError, match=complaint):
        for seed in range(30):
            check(seed)


def test_threads_that_share_the_state_get_the_answers_of_one_alone():
    changing = next(each for each in map(Changing, range(30)) if each.world.devices)
    base = changing.cluster()
    clusters = [base, *(base.with_objects([changing.changed_object()]) for _ in range(5))]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as threads:
            together = list(threads.map(answers, clusters))
    finally:
        sys.setswitchinterval(interval)
    with node_by_node():
        assert together == [answers(rebuilt(cluster)) for cluster in clusters]


def test_state_lasts_as_long_as_its_objects_and_holds_no_snapshot():
    store, running = Store(), decode(m.pod("running", nodeName="a"))
    holders = sys.getrefcount(running)
    others = m.node("a"), m.resource_slice("a", m.gpus(2)), m.device_class(), m.claim_template()
    for obj in (running, *map(decode, others), decode(m.pod("waiting", claim="one-gpu"))):
        store.put(obj)
    del obj

    def planned():
        cluster = Cluster(store.snapshot(), {}, Settings(), NOW)
        assert plan(cluster).pods[0].node == "a"
        return weakref.ref(cluster.snapshot), weakref.ref(
            Simulation(cluster).node_info("a").node_pools.pools[0]
        )

    gc.disable()  # The server hardly ever collects.
    try:
        snapshot, pool = planned()
        store.remove(type(running), running.key)
        assert (snapshot(), sys.getrefcount(running)) == (None, holders)
        assert planned()[1]() is pool() is not None
        store.put(decode(m.resource_slice("a", m.gpus(3))))
        assert pool() is None
    finally:
        gc.enable()
