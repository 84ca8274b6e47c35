import pytest

from taintwise.cli.commands.devices import render
from taintwise.cli.output import show
from taintwise_simulator.reports.devices import AppliedTaint, DeviceEntry, DeviceMap, DeviceState, NodeDevices
from tests.clients.cli.running import answer, printed
from tests.server.api.engine.scene import held
from tests.support.manifests import (
    DRIVER,
    claim_template,
    device_class,
    gpus,
    node,
    pod,
    resource_slice,
    rule,
    taint,
)


def states(*objects):
    (only,) = answer("devices", objects=[node("a"), *objects])["nodes"]
    return [device["state"] for device in only["devices"]]


def partitions():
    def using(name, amount):
        return {
            "name": name,
            "consumesCounters": [{"counterSet": "gpu", "counters": {"m": {"value": amount}}}],
        }

    slice_ = resource_slice("a", [using("whole", "2"), using("left", "1"), using("right", "1")])
    slice_["spec"]["sharedCounters"] = [{"name": "gpu", "counters": {"m": {"value": "2"}}}]
    return slice_


TWO = resource_slice("a", gpus(2))
CASES = {
    "a claim holds one": ([TWO, held("c", "a", "gpu-1")], ["FREE", "IN_USE"]),
    "admin access holds nothing": ([TWO, held("c", "a", "gpu-1", adminAccess=True)], ["FREE", "FREE"]),
    "a rule taints both": (
        [TWO, held("c", "a", "gpu-1"), rule("r", pool="a")],
        ["TAINTED", "TAINTED_IN_USE"],
    ),
    "the effect None keeps nobody out": ([TWO, rule("r", effect="None", pool="a")], ["FREE", "FREE"]),
    "a bound pod in a file needs no claim": (
        [TWO, device_class(), claim_template(), pod("p", claim="one-gpu", nodeName="a")],
        ["IN_USE", "FREE"],
    ),
    "a partition shuts out the whole": (
        [partitions(), held("c", "a", "left")],
        ["UNAVAILABLE", "IN_USE", "FREE"],
    ),
    "an incomplete pool": ([resource_slice("a", gpus(1), slice_count=2)], ["UNAVAILABLE"]),
    "an old generation is gone": ([TWO, resource_slice("a", gpus(1), name="new", generation=2)], ["FREE"]),
    "a share leaves room": (
        [
            resource_slice("a", [{"name": "nic", "allowMultipleAllocations": True}]),
            held("c", "a", "nic", shareID="s"),
        ],
        ["SHARED"],
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_states(case):
    objects, expected = CASES[case]

    assert states(*objects) == expected


def test_the_map_needs_no_colour_and_shows_the_rarer_taint():
    objects = [
        *(node(name, group="gpu") for name in "ab"),
        resource_slice("a", gpus(4, taints=[taint("xid")], tainted=1)),
        resource_slice("b", gpus(4)),
        *(
            held("c", "a", "gpu-1"),
            held("d", "b", "gpu-1"),
            rule("repair", "repair", driver=DRIVER, pool="a"),
        ),
    ]

    lines = [line.split() for line in printed("devices", objects=objects).splitlines()]

    assert ["gpu", "a", DRIVER, "BaAA", "0", "1", "4"] in lines
    assert ["gpu", "b", DRIVER, ".#..", "3", "1", "0"] in lines
    assert ["A", "repair:NoSchedule", "rule", "repair", "4", "a"] in lines
    assert ["B", "xid:NoSchedule", "the", "driver", "1", "a"] in lines


def test_filters():
    objects = [node("a", group="gpu"), node("b"), TWO, resource_slice("b", gpus(1), driver="nic.example.com")]

    def nodes(*flags):
        return [entry["node"] for entry in answer("devices", *flags, objects=objects)["nodes"]]

    assert (nodes(), nodes("b"), nodes("--group", "gpu")) == (["a", "b"], ["b"], ["a"])
    assert (nodes("--driver", "nic.example.com"), nodes("b", "--group", "gpu")) == (["b"], [])


def large_map(groups):
    def device(number, index):
        if index == 0 and number % 100 == 0:
            return DeviceEntry(
                DRIVER, "", "", DeviceState.TAINTED, (AppliedTaint("xid", "", "NoSchedule", ""),), ()
            )
        return DeviceEntry(
            DRIVER, "", "", DeviceState.IN_USE if index < number % 9 else DeviceState.FREE, (), ()
        )

    nodes = (
        NodeDevices(f"n{n}", f"g{n % groups}", tuple(device(n, i) for i in range(8))) for n in range(5000)
    )
    return DeviceMap(tuple(nodes), ())


@pytest.mark.parametrize(
    ("groups", "form"), [(2, "Alike nodes share a row"), (100, "Each row sums up a group")]
)
def test_5000_nodes_fit_a_screen_and_rare_taints_stay_visible(capsys, groups, form):
    show(render(large_map(groups)))

    shown = capsys.readouterr().out
    assert shown.startswith("40,000 devices on 5,000 nodes") and form in shown
    assert len(shown.splitlines()) < 45
    assert any("A" in line.partition(DRIVER)[2] for line in shown.splitlines())


def test_all_gives_each_node_a_row():
    objects = [resource_slice(f"n{number}", gpus(1)) for number in range(50)]

    assert printed("devices", objects=objects).count(DRIVER) == 1
    assert printed("devices", "--all", objects=objects).count(DRIVER) == 50


def test_cluster_text_stays_text():
    shown = printed("devices", objects=[resource_slice("[red]\x1b[2J", gpus(1, taints=[taint("[/]\x07")]))])

    assert r"[red]\x1b[2J" in shown and r"[/]\x07" in shown
