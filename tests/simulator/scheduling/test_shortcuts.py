"""The shortcuts for alike pods and alike nodes never change a verdict."""

from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from taintwise_simulator.cel import selector
from taintwise_simulator.dra.allocator import Allocator, allocate
from taintwise_simulator.objects.claims import ResourceClaim
from taintwise_simulator.objects.codec import to_json
from taintwise_simulator.scheduling import pod_class
from taintwise_simulator.scheduling.packer import Packer
from taintwise_simulator.scheduling.simulation import Simulation
from taintwise_simulator.workloads.pods import renamed
from tests.simulator.scheduling.generator import NAMESPACES, World
from tests.support.engine import cluster_of, decode
from tests.support.manifests import manifest, rule

each_seed = given(st.integers(0, 2**32))
examples = settings(max_examples=60, deadline=None, derandomize=True)


def crowded(seed):
    """Nodes of two shapes, some under a rule, and a dozen pods of four kinds in any order."""
    world = World(seed, nodes=(4, 7))
    kinds = [decode(with_templates(world.pending_pod(f"kind-{index}"), world)) for index in range(4)]
    pods = [renamed(world.pick(*kinds), f"pod-{index}") for index in range(12)]
    rules = [rule(f"repair-{name}", "example.com/frozen", pool=name) for name in world.nodes[::3]]
    return cluster_of(*NAMESPACES, *world.objects, *rules), pods, world


def with_templates(pod, world):
    """Most kinds get a claim for each pod, and the rest share theirs."""
    claims = {obj["metadata"]["name"]: obj for obj in world.objects if obj["kind"] == ResourceClaim.__name__}
    for entry in pod["spec"].get("resourceClaims", ()):
        claim = claims[entry["resourceClaimName"]]
        if "status" not in claim and world.chance(0.8):
            name = entry["resourceClaimTemplateName"] = entry.pop("resourceClaimName")
            world.objects.append(
                manifest("ResourceClaimTemplate", name, claim["metadata"], spec={"spec": claim["spec"]})
            )
    return pod


def judged_from_scratch(cluster, placed, pod):
    """By a new simulation in which no two pods, nodes or devices share any work."""
    with (
        patch.object(Allocator, "allocate", staticmethod(allocate)),
        patch.object(pod_class, "requirements_key", to_json),
        patch.object(selector, "_reads", lambda _: None),
        patch.object(selector, "selector_for", selector.Selector),
    ):
        simulation = Simulation(cluster)
        for earlier, node in placed:
            assert simulation.place(earlier, node).fits
        return verdicts(simulation, pod)


def verdicts(simulation, pod):
    return {node: simulation.judge(pod, node) for node in simulation.node_names()}


@examples
@each_seed
def test_remembered_verdicts_and_the_packer_agree_with_judging_from_scratch(seed):
    cluster, pods, _ = crowded(seed)
    simulation, placed = Simulation(cluster), []
    packer = Packer(simulation, simulation.node_names())
    for pod in pods:
        expected = judged_from_scratch(cluster, placed, pod)
        assert verdicts(simulation, pod) == expected

        node = packer.place(pod)

        fitting = [name for name, judgement in expected.items() if judgement.fits]
        assert node in (fitting or [None])
        placed += [(pod, node)] if node else []


@examples
@each_seed
def test_counting_copies_is_placing_them(seed):
    cluster, pods, _ = crowded(seed)
    simulation = Simulation(cluster)
    for pod in pods[:4]:
        for node in simulation.node_names():
            with simulation.trial():
                placed = sum(simulation.place(renamed(pod, f"copy-{n}"), node).fits for n in range(8))
            assert simulation.count_copies(pod, node, limit=8) == placed


@examples
@each_seed
def test_rolling_back_restores_every_verdict(seed):
    cluster, pods, world = crowded(seed)
    simulation = Simulation(cluster)
    with simulation.trial():
        for pod in pods:
            simulation.place(pod, world.pick(*simulation.node_names()))
        simulation.remove_node(world.pick(*simulation.node_names()))
        for pod in simulation.pods_on(world.pick(*simulation.node_names())):
            simulation.remove_pod(pod)
        for pod in pods:
            verdicts(simulation, pod)

    fresh = Simulation(cluster)
    assert [verdicts(simulation, pod) for pod in pods] == [verdicts(fresh, pod) for pod in pods]
