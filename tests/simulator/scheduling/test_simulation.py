from dataclasses import replace

import pytest
from msgspec import structs

from taintwise_simulator.templates.base_template import HeldDevice
from tests.simulator.scheduling.cases import (
    allocated,
    claim,
    labelled,
    outcome,
    pod_claiming,
    pod_in,
    request,
    required,
    simulate,
)
from tests.support.engine import decode, node_group
from tests.support.manifests import (
    DRIVER,
    claim_template,
    device_class,
    gpus,
    group,
    node,
    pod,
    resource_slice,
    workload,
)

TWO_NODES = [
    *(device_class(), claim_template(), node("n"), node("m")),
    *(resource_slice(name, gpus(2)) for name in "nm"),
]
ONE_GPU = decode(pod("p", claim="one-gpu"))


def test_a_removed_pod_frees_its_claim_and_gets_devices_afresh():
    running = pod("r", claim="one-gpu", nodeName="n")
    running["status"] = {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "r-gpu"}]}
    simulation = simulate(*TWO_NODES, running, allocated("r-gpu", "gpu-0", users=["r"]))
    moved = pod_in(simulation, "r")
    assert outcome(simulation.judge(moved, "m")) == ["CLAIM_ALLOCATED_ELSEWHERE"]

    simulation.remove_pod(moved)

    assert simulation.place(moved, "m").fits
    assert [simulation.count_copies(ONE_GPU, name) for name in "nm"] == [2, 1]


def test_a_shared_claim_keeps_its_devices_until_its_last_pod_leaves():
    pods = [pod_claiming(name, "c", nodeName="n") for name in "ab"]
    simulation = simulate(*TWO_NODES, *pods, allocated("c", "gpu-0"))
    free = []
    for name in "ab":
        simulation.remove_pod(pod_in(simulation, name))
        free.append(simulation.count_copies(ONE_GPU, "n"))

    assert free == [1, 2]


def test_the_first_pod_of_a_shared_claim_pins_the_others():
    simulation = simulate(*TWO_NODES, claim("c", request(count=2)))
    first, second = (decode(pod_claiming(name, "c", cpu="10")) for name in "ab")

    assert simulation.count_copies(first, "n") == 3
    assert simulation.place(first, "m").fits
    assert simulation.find_node(second, ["n", "m"]) == "m"


def test_a_bound_pod_in_a_file_holds_the_devices_of_its_claim_template():
    assert simulate(*TWO_NODES, pod("r", claim="one-gpu", nodeName="n")).count_copies(ONE_GPU, "n") == 1


def test_a_removed_node_no_longer_repels_and_comes_back_on_roll_back():
    nodes = [node(name, labels={"zone": "a"}) for name in "nm"]
    shy = decode(pod("p", affinity=required("podAntiAffinity", "zone", "web")))
    simulation = simulate(*nodes, pod("w", labelled("web"), nodeName="n"))

    with simulation.trial():
        assert [removed.name for removed in simulation.remove_node("n")] == ["w"]
        assert simulation.find_node(shy) == "m"
        with pytest.raises(KeyError):
            simulation.judge(shy, "n")

    assert simulation.node_names() == ["m", "n"]
    assert simulation.find_node(shy) is None


def test_copies_can_be_counted_without_affinity():
    shy = decode(
        pod(
            "p",
            labelled("web"),
            cpu="8",
            affinity=required("podAntiAffinity", "kubernetes.io/hostname", "web"),
        )
    )
    simulation = simulate(node("n"))

    assert simulation.count_copies(shy, "n") == 1
    assert simulation.count_copies(shy, "n", with_inter_pod=False) == 4
    assert simulation.count_copies(shy, "n", with_inter_pod=False, limit=3) == 3


def test_a_new_node_runs_the_daemon_sets_that_select_it():
    limited = workload(
        "DaemonSet", "limits", containers=[{"name": "c", "resources": {"limits": {"cpu": "6"}}}]
    )
    daemons = [
        workload("DaemonSet", "all", cpu="2"),
        workload("DaemonSet", "other", nodeSelector={"pool": "x"}),
    ]
    simulation = simulate(*daemons, limited, groups=[node_group(group(maxSize=1))])

    name = simulation.add_node("gpu")

    assert simulation.count_copies(decode(pod("p", cpu="1")), name) == 24
    assert (simulation.new_node_group(name), simulation.headroom("gpu")) == ("gpu", 0)


@pytest.mark.parametrize("held", [(), (HeldDevice(DRIVER, "gpu-3", "default/monitor"),)])
def test_a_daemon_sets_device_is_charged_once(held):
    gpu = node_group(group())
    gpu = replace(gpu, base_template=structs.replace(gpu.base_template, held=held))
    template = claim_template("tolerant", tolerations=[{"operator": "Exists"}])
    simulation = simulate(
        *TWO_NODES, template, workload("DaemonSet", "monitor", claim="one-gpu"), groups=[gpu]
    )

    name = simulation.add_node("gpu")

    assert simulation.count_copies(ONE_GPU, name) == 7
    assert simulation.count_copies(decode(pod("t", claim="tolerant")), name) == 7
