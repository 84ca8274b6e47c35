import pytest

from tests.simulator.scheduling.cases import (
    allocated,
    alternative,
    claim,
    judged,
    judged_claim,
    outcome,
    pod_claiming,
    request,
)
from tests.support.manifests import (
    DRIVER,
    LONG_AGO,
    device_class,
    gpus,
    node,
    pod,
    resource_slice,
    rule,
    taint,
)

SICK = taint("sick")
ALL = {"allocationMode": "All"}
ECC = f"device.attributes['{DRIVER}'].ecc"
WITH_ECC = {"name": "good", "attributes": {"ecc": {"bool": True}}}
UNSUPPORTED = "google.protobuf.BoolValue{value: true}"


def first_available(*alternatives):
    return {"name": "gpu", "firstAvailable": list(alternatives)}


def with_numa(*values):
    return [{"name": f"gpu-{i}", "attributes": {"numa": {"int": value}}} for i, value in enumerate(values)]


@pytest.mark.parametrize(
    ("devices", "asked", "expected"),
    [
        (gpus(2), request(count=3), ["TOO_FEW_DEVICES"]),
        (gpus(40), request(count=33), ["TOO_MANY_DEVICES"]),
        (gpus(40), request(**ALL), ["TOO_MANY_DEVICES"]),
        (gpus(1, taints=[taint("info", "None")]), request(), "FITS"),
        (
            gpus(1, taints=[SICK, taint("sick", "NoExecute")]),
            request(tolerations=[{"operator": "Exists", "effect": "NoExecute"}]),
            ["DEVICE_TAINT"],
        ),
        (gpus(2, taints=[SICK], tainted=1), request(**ALL), ["DEVICE_TAINT"]),
        ([], request(**ALL), ["TOO_FEW_DEVICES"]),
        (gpus(1, taints=[SICK]), request(adminAccess=True), ["DEVICE_TAINT"]),
        ([*gpus(1, taints=[SICK]), WITH_ECC], request("gpu", ECC), ["SELECTOR_FAILED"]),
        ([WITH_ECC, *gpus(1)], request("gpu", ECC), "FITS"),
        ([], request("gpu", "device.driver = 'd'"), ["SELECTOR_FAILED"]),
        (gpus(2), first_available(alternative("a"), alternative("b", "device.drivr")), ["SELECTOR_FAILED"]),
        ([WITH_ECC, *gpus(1)], request("gpu", ECC, **ALL), ["SELECTOR_FAILED"]),
        (gpus(2), first_available(alternative("a", count=4), alternative("b", count=2)), "FITS"),
        (gpus(40), first_available(alternative("a", **ALL), alternative("b")), "FITS"),
        (gpus(2), first_available(alternative("a", ECC), alternative("b")), ["SELECTOR_FAILED"]),
        (
            gpus(2),
            first_available(alternative("a"), alternative("b", deviceClassName="x")),
            ["MISSING_OBJECT"],
        ),
    ],
)
def test_one_request(devices, asked, expected):
    assert outcome(judged_claim(devices, asked)) == expected


@pytest.mark.parametrize(
    ("held", "asked", "expected"),
    [
        ({}, {}, ["DEVICES_IN_USE"]),
        ({}, {"adminAccess": True}, "FITS"),
        ({"adminAccess": True}, {}, "FITS"),
    ],
)
def test_occupied_devices(held, asked, expected):
    assert (
        outcome(judged_claim(gpus(1), request(**asked), others=[allocated("o", "gpu-0", **held)])) == expected
    )


def test_an_earlier_request_gives_way_to_a_later_one():
    devices = [*gpus(1, model="h100"), {"name": "other", "attributes": {"model": {"string": "a100"}}}]
    picky = request("picky", f"device.attributes['{DRIVER}'].model == 'h100'")

    assert judged_claim(devices, request("any"), picky).fits
    assert outcome(judged_claim(devices, request("any", count=2), picky)) == ["REQUESTS_CONFLICT"]


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("matchAttribute", (0, 1, 1, 0, 1), "FITS"),
        ("matchAttribute", (0, 1, 1, 0), ["DEVICE_CONSTRAINT"]),
        ("distinctAttribute", (1, 2, 1), ["DEVICE_CONSTRAINT"]),
        ("distinctAttribute", (1, 2, 1, 3), "FITS"),
    ],
)
def test_constraints(kind, values, expected):
    constraints = [{kind: f"{DRIVER}/numa"}]

    assert outcome(judged_claim(with_numa(*values), request(count=3), constraints=constraints)) == expected


@pytest.mark.parametrize(
    ("kind", "values", "expected"),
    [
        ("matchAttribute", [{"ints": [0, 1]}, {"ints": [1, 2]}, {"int": 1}], "FITS"),
        ("matchAttribute", [{"ints": [0, 1]}, {"ints": [1, 2]}, {"ints": [2, 0]}], ["DEVICE_CONSTRAINT"]),
        ("matchAttribute", [{"ints": [1]}, {"ints": [1]}, {"bools": [True]}], ["DEVICE_CONSTRAINT"]),
        ("distinctAttribute", [{"strings": ["a", "b"]}, {"strings": ["c"]}, {"string": "d"}], "FITS"),
        ("distinctAttribute", [{"ints": [0, 1]}, {"ints": [1, 2]}, {"int": 3}], ["DEVICE_CONSTRAINT"]),
        ("distinctAttribute", [{"ints": [0, 1]}, {"int": 0}, {"int": 1}, {"int": 2}], "FITS"),
    ],
)
def test_constraints_on_lists(kind, values, expected):
    devices = [{"name": f"gpu-{i}", "attributes": {"numa": value}} for i, value in enumerate(values)]

    assert (
        outcome(judged_claim(devices, request(count=3), constraints=[{kind: f"{DRIVER}/numa"}])) == expected
    )


@pytest.mark.parametrize(
    ("asked", "version", "expected"),
    [
        (request("gpu", f"{ECC}.includes(true)"), (1, 35, 4), ["SELECTOR_FAILED"]),
        (request("gpu", f"{ECC}.includes(true)"), (1, 36, 0), "FITS"),
        (request(allocationMode="Some"), (1, 36, 2), ["UNUSABLE_CLAIM"]),
        (request(allocationMode="Some"), (1, 38, 0), ["NOT_MODELLED"]),
    ],
)
def test_what_a_request_may_use_depends_on_the_release(asked, version, expected):
    assert outcome(judged_claim([WITH_ECC], asked, server_version=version)) == expected


def test_a_selector_that_kubernetes_cannot_compile_names_its_request():
    [reason] = judged_claim(gpus(1), request("big", "device.atributes.size() > 0")).reasons

    assert reason.request == "big"
    assert reason.message.endswith("request big: undefined field 'atributes'; did you mean 'attributes'?")


def test_alike_devices_do_not_exhaust_the_search():
    assert outcome(judged_claim(gpus(30), request("a", count=15), request("b", count=16))) == [
        "REQUESTS_CONFLICT"
    ]


def test_a_search_that_is_too_long_is_unknown():
    constraints = [{"distinctAttribute": f"{DRIVER}/numa"}]

    judgement = judged_claim(
        with_numa(*range(30)), request("a", count=15), request("b", count=16), constraints=constraints
    )

    assert (judgement.fit, outcome(judgement)) == ("UNKNOWN", ["SEARCH_BUDGET"])


def test_a_selector_that_we_cannot_compile_is_unknown_unless_something_else_refuses():
    assert judged_claim(gpus(1), request("a", UNSUPPORTED)).fit == "UNKNOWN"
    assert judged_claim(gpus(1), request("a", UNSUPPORTED), request("b", count=2)).fit == "DOES_NOT_FIT"


def test_a_rule_that_we_cannot_evaluate_leaves_the_devices_in_doubt():
    doubtful = [rule("odd", selectors=[{"cel": {"expression": UNSUPPORTED}}])]

    assert outcome(judged_claim(gpus(1), request(), others=doubtful)) == ["RULE_UNSUPPORTED"]
    assert judged_claim(gpus(1), request(tolerations=[{"operator": "Exists"}]), others=doubtful).fits


def test_an_allocated_claim_is_joined_although_its_device_is_now_tainted():
    objects = (node("n"), resource_slice("n", gpus(1, taints=[SICK])), allocated("c", "gpu-0"))

    assert judged(pod_claiming("p", "c"), *objects).fits


@pytest.mark.parametrize(
    ("asking", "claims", "expected"),
    [
        (pod_claiming("p", "c"), [], "ResourceClaim default/c does not exist"),
        (pod("p", claim="t"), [], "ResourceClaimTemplate default/t does not exist"),
        (
            pod_claiming("p", "c"),
            [claim("c", request(), metadata={"deletionTimestamp": LONG_AGO})],
            "is being deleted",
        ),
        (
            pod_claiming("p", "c"),
            [allocated("c", "gpu-0", users=map(str, range(256)))],
            "reserved for 256 pods",
        ),
        (
            pod("p", {"uid": "new"}, claim="t")
            | {"status": {"resourceClaimStatuses": [{"name": "gpu", "resourceClaimName": "c"}]}},
            [claim("c", request(), metadata={"ownerReferences": [{"uid": "old", "controller": True}]})],
            "belongs to another pod",
        ),
    ],
)
def test_claims_that_cannot_be_used(asking, claims, expected):
    judgement = judged(asking, node("n"), device_class(), resource_slice("n", gpus(1)), *claims)

    assert judgement.fit == "DOES_NOT_FIT"
    assert expected in judgement.reasons[0].message
