"""Under seeded random changes, what the groups and the view keep equals what is worked out afresh."""

import json
from collections import Counter
from random import Random

import pytest
from msgspec.structs import replace

from taintwise_simulator.cluster.cluster import node_policy
from taintwise_simulator.objects.claims import DeviceClass
from taintwise_simulator.objects.codec import fingerprint, to_plain
from taintwise_simulator.objects.node import Node
from taintwise_simulator.objects.rules import DeviceTaintRule
from taintwise_simulator.objects.slices import ResourceSlice
from taintwise_simulator.objects.workloads import DaemonSet
from taintwise_simulator.taints.rules import RuleSet
from taintwise_simulator.templates.template import build_template
from taintwise_simulator.view.slices import show_slice
from tests.support import manifests as m
from tests.support.engine import decode
from tests.support.fleet import OneGroup, member

NODES = [f"n{number}" for number in range(5)]
KEYS = ("example.com/a", "gpu.nvidia.com/xid", "readiness.k8s.io/fabric")
ON_H100 = [{"cel": {"expression": f"device.attributes['{m.DRIVER}'].model == 'h100'"}}]


class Forgetful(OneGroup):
    """Judges every node, learns and builds anew at each read."""

    def cluster(self):
        group = self.registry.tracked("gpu")
        group._learned_with = group._built_with = group._memory = None
        group.touch_all()
        self.registry.backend_changed("gpu")
        return super().cluster()


def random_taints(random):
    return [m.taint(random.choice(KEYS), random.choice(("NoSchedule", "None")))] * (random.random() < 0.3)


def random_slice(random, name):
    devices = m.gpus(
        random.choice((2, 2, 2, 3)),
        taints=random_taints(random),
        tainted=1,
        uuid_prefix=name,
        model=random.choice(("a100", "a100", "h100")),
    )
    devices[-1] |= random.choice(({}, {"taints": []}, {"future": {"taints": 1}}))
    slice_ = m.resource_slice(name, random.sample(devices, len(devices)))
    slice_["spec"]["future"] = [name]
    return slice_


def random_change(random, now):
    """The name of a method of OneGroup, and its arguments."""
    name, rule = random.choice(NODES), f"rule-{random.randrange(3)}"
    selectors = [{"driver": m.DRIVER}, {"driver": "other"}, {"device": "gpu-1"}, {"pool": name}]
    selector = random.choice([*selectors, {"selectors": ON_H100}])
    labels = random.choice(({}, {}, {"canary": "yes"}, {"pool": None}))
    since = random.choice((m.LONG_AGO, now.isoformat()))
    node = member(name, since=since, labels=labels, unschedulable=random.random() < 0.1)
    return random.choice(
        [
            *[("put", node, random_slice(random, name))] * 3,
            *[("put", m.rule(rule, random.choice(KEYS), **selector))] * 3,
            ("put", random_slice(random, name)),
            ("put", m.workload("DaemonSet", "agent", cpu=random.choice("12"))),
            ("remove", "DeviceTaintRule", rule),
            ("remove", "Node", name),
            ("resize", random.randrange(8)),
        ]
    )


def fresh_rules(store):
    return RuleSet(store.of(DeviceTaintRule).values(), store.of(DeviceClass), None)


def changing(seed, *groups):
    """Yields after each change."""
    random = Random(seed)
    for _ in range(80):
        method, *arguments = random_change(random, groups[0].now)
        minutes = random.choice((0, 0, 0, 0, 1, 20))
        for group in groups:
            group.wait(minutes=minutes)
            getattr(group, method)(*arguments)
        yield


@pytest.mark.parametrize("seed", range(4))
def test_a_group_that_keeps_its_work_agrees_with_one_that_does_not(seed):
    kept, fresh, states = OneGroup(m.group(devices=2)), Forgetful(m.group(devices=2)), set()
    for _ in changing(seed, kept, fresh):
        for _ in range(3):  # learning takes a step at each recomputation
            kept.resize(kept.target)
            ours, theirs = kept.cluster(), fresh.cluster()

        assert (ours.groups, kept.memory) == (theirs.groups, fresh.memory)
        policy = node_policy(kept.config, fresh_rules(kept.store), ())
        base, daemon_sets = ours.groups["gpu"].base_template, kept.store.of(DaemonSet)
        assert kept.template == build_template("gpu", base, policy.classifier, policy.rules, daemon_sets)
        states |= {kept.state(name) for name in kept.store.of(Node)}
    assert len(states) > 1


def plain_shape(slice_, rules):
    found = Counter()
    for device in slice_.spec.devices:
        taints = (each.taint for each in rules.taints_on(m.DRIVER, slice_.spec.pool.name, device))
        attributes = {name: value for name, value in device.attributes.items() if name != "uuid"}
        description = fingerprint(replace(device, name="", taints=(), attributes=attributes))
        found[description, frozenset(str(taint) for taint in taints if taint.blocks)] += 1
    return frozenset(found.items())


@pytest.mark.parametrize("seed", range(4))
def test_slices_are_shown_and_compared_as_if_device_by_device(seed):
    gpu, shapes = OneGroup(m.group(devices=2)), set()
    for _ in changing(seed, gpu):
        rules, reference = gpu.registry.policy.current.rules, fresh_rules(gpu.store)
        for slice_ in gpu.store.of(ResourceSlice).values():
            body = gpu.store.body(ResourceSlice, slice_.key)
            expected = json.loads(body)
            for device, written in zip(slice_.spec.devices, expected["spec"]["devices"], strict=True):
                if added := [
                    t.taint for t in reference.taints_on(m.DRIVER, slice_.spec.pool.name, device) if t.source
                ]:
                    written["taints"] = [*written.get("taints", ()), *to_plain(added)]

            assert json.loads(bytes(show_slice(body, slice_, rules))) == expected
            inventory = gpu.registry.index.inventory(slice_.spec.node_name)
            shapes.add((inventory.shape(rules), plain_shape(slice_, reference)))
    ours, theirs = map(set, zip(*shapes, strict=True))
    assert len(ours) == len(theirs) == len(shapes) > 10


def test_a_taint_is_added_to_a_slice_that_is_written_with_spaces():
    manifest = m.resource_slice("a", m.gpus(1))
    rules = RuleSet([decode(m.rule("freeze", driver=m.DRIVER))], {}, None)

    shown = show_slice(json.dumps(manifest, indent=2).encode(), decode(manifest), rules)

    manifest["spec"]["devices"][0]["taints"] = [m.taint("example.com/freeze")]
    assert json.loads(bytes(shown)) == manifest
