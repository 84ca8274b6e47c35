import pytest

from taintwise_simulator.objects.requests import effective_requests
from tests.simulator.scheduling.cases import IN_DEFAULT, judged, labelled, outcome, required, spread
from tests.support.engine import decode
from tests.support.manifests import manifest, node, pod, taint

HOST = "kubernetes.io/hostname"
IN_B = {"nodeSelectorTerms": [{"matchExpressions": [{"key": "zone", "operator": "In", "values": ["b"]}]}]}
NODES = [
    node("n", labels={"zone": "a"}),
    node("same", labels={"zone": "a"}),
    node("far", labels={"zone": "b"}),
]


def container(cpu, **fields):
    return {"name": f"c{cpu}", "resources": {"requests": {"cpu": cpu}}, **fields}


def with_port(name, spec=None, **port):
    return pod(name, containers=[container("1", ports=[{"containerPort": 80, **port}])], **(spec or {}))


def web(name, on, **spec):
    return pod(name, labelled("web"), nodeName=on, **spec)


@pytest.mark.parametrize(
    ("spec", "milli"),
    [
        ({"initContainers": [container("1", restartPolicy="Always"), container("4")], "cpu": "2"}, 5000),
        ({"initContainers": [container("4"), container("1", restartPolicy="Always")], "cpu": "2"}, 4000),
        ({"cpu": "1", "resources": {"requests": {"cpu": "3"}}, "overhead": {"cpu": "250m"}}, 3250),
    ],
)
def test_effective_requests(spec, milli):
    assert effective_requests(decode(pod("p", **spec)))["cpu"] == milli


@pytest.mark.parametrize(
    ("other", "expected"),
    [
        (pod("o", nodeName="n", cpu="31"), ["INSUFFICIENT_RESOURCE"]),
        (pod("o", nodeName="n", cpu="30"), "FITS"),
        (pod("o", nodeName="n", cpu="31", schedulerName="other"), ["INSUFFICIENT_RESOURCE"]),
        (pod("o", cpu="31") | {"status": {"nominatedNodeName": "n"}}, ["INSUFFICIENT_RESOURCE"]),
        (pod("o", nodeName="n", cpu="31") | {"status": {"phase": "Succeeded"}}, "FITS"),
        (pod("o", nodeName="n", cpu="31", priority=-11), "FITS"),
        (pod("o", nodeName="n", cpu="31", priority=-10), ["INSUFFICIENT_RESOURCE"]),
    ],
)
def test_which_pods_take_room(other, expected):
    settings = {"allowedSchedulerNames": ["default-scheduler"]}

    assert outcome(judged(pod("p", cpu="2"), node("n"), other, settings=settings)) == expected


def test_a_judgement_has_every_refusal_with_its_amounts():
    small = node("n", room={"cpu": "1", "pods": "1"}, taints=[taint("a")], unschedulable=True)

    reasons = judged(pod("p", cpu="2", nodeSelector={"pool": "gpu"}), small, pod("o", nodeName="n")).reasons

    assert [reason.message for reason in reasons] == [
        "the node is cordoned",
        "the node lacks the label pool=gpu, which the pod selects",
        "the node carries a:NoSchedule, which the pod does not tolerate",
        "the pod needs 2 of cpu, and the node has 900m free",
        "the pod needs 1 of pods, and the node has 0 free",
    ]


@pytest.mark.parametrize(
    ("operator", "value", "fits"),
    [
        ("Gt", "2", True),
        ("Gt", "1", False),
        ("Lt", "0", True),
        ("Lt", "2", False),
        ("Gt", "02", False),
        ("Gt", "9" * 19, False),
    ],
)
def test_a_toleration_compares_numbers(operator, value, fits):
    asking = pod("p", tolerations=[{"key": "level", "operator": operator, "value": "1"}])

    assert outcome(judged(asking, node("n", taints=[taint("level", value=value)]))) == (
        "FITS" if fits else ["NODE_TAINT"]
    )


@pytest.mark.parametrize(
    ("asking", "expected"),
    [
        (with_port("p", hostPort=80), ["HOST_PORT"]),
        (with_port("p", hostPort=80, hostIP="10.0.0.1"), ["HOST_PORT"]),
        (with_port("p", {"hostNetwork": True}), ["HOST_PORT"]),
        (with_port("p", hostPort=80, hostIP="10.0.0.2"), "FITS"),
        (with_port("p", hostPort=80, protocol="UDP"), "FITS"),
        (with_port("p"), "FITS"),
    ],
)
def test_host_ports(asking, expected):
    holder = with_port("o", {"nodeName": "n"}, hostPort=80, hostIP="10.0.0.1")

    assert outcome(judged(asking, node("n"), holder)) == expected


@pytest.mark.parametrize(
    ("volume_name", "on", "expected"),
    [
        ("disk", "far", "FITS"),
        ("disk", "n", ["VOLUME_AFFINITY"]),
        ("gone", "n", ["MISSING_OBJECT"]),
        ("", "n", ["KIND_UNREAD"]),
    ],
)
def test_volumes(volume_name, on, expected):
    claim = manifest("PersistentVolumeClaim", "data", IN_DEFAULT, spec={"volumeName": volume_name})
    volume = manifest("PersistentVolume", "disk", spec={"nodeAffinity": {"required": IN_B}})
    asking = pod("p", volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}])

    assert outcome(judged(asking, *NODES, claim, volume, on=on)) == expected


@pytest.mark.parametrize(
    ("spec", "others", "expected"),
    [
        ({"affinity": required("podAffinity", "zone", "web")}, [web("o", "same")], "FITS"),
        ({"affinity": required("podAffinity", "zone", "web")}, [web("o", "far")], ["POD_AFFINITY"]),
        ({"affinity": required("podAffinity", "zone", "web")}, [], "FITS"),
        ({"affinity": required("podAffinity", "zone", "db")}, [], ["POD_AFFINITY"]),
        ({"affinity": required("podAffinity", "rack", "web")}, [], ["TOPOLOGY_LABEL"]),
        ({"affinity": required("podAntiAffinity", "zone", "web")}, [web("o", "same")], ["POD_ANTI_AFFINITY"]),
        ({"affinity": required("podAntiAffinity", HOST, "web")}, [web("o", "same")], "FITS"),
        ({"affinity": required("podAntiAffinity", "zone", "web", namespaces=["x"])}, [web("o", "n")], "FITS"),
        (
            {},
            [web("o", "same", affinity=required("podAntiAffinity", "zone", "web"))],
            ["EXISTING_ANTI_AFFINITY"],
        ),
        ({"topologySpreadConstraints": spread("zone", "web")}, [web("o", "same")], ["TOPOLOGY_SPREAD"]),
        ({"topologySpreadConstraints": spread("zone", "web")}, [web("o", "n"), web("q", "far")], "FITS"),
        (
            {"topologySpreadConstraints": spread("zone", "web", minDomains=3)},
            [web("o", "n"), web("q", "far")],
            ["TOPOLOGY_SPREAD"],
        ),
        (
            {"topologySpreadConstraints": spread("zone", "web"), "nodeSelector": {"zone": "a"}},
            [web("o", "n")],
            "FITS",
        ),
        (
            {"topologySpreadConstraints": spread("zone", "web", whenUnsatisfiable="ScheduleAnyway")},
            [web("o", "n")],
            "FITS",
        ),
    ],
)
def test_other_pods(spec, others, expected):
    assert outcome(judged(pod("p", labelled("web"), **spec), *NODES, *others)) == expected
