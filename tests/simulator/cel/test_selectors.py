import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from taintwise_simulator.cel.predicate import compile_predicate
from taintwise_simulator.cel.selector import Selector
from taintwise_simulator.objects.codec import convert
from taintwise_simulator.objects.slices import Device

FAILS, UNKNOWN = "fails", "unknown"
OWN, MEMORY = "device.attributes['d']", "device.capacity['d'].memory"


def device(uuid="a"):
    attributes = {
        "uuid": {"string": uuid},
        "fw": {"version": "1.10.0+b7"},
        "n": {"int": 0},
        "x.io/on": {"bool": False},
    }
    return convert({"name": "g", "attributes": attributes, "capacity": {"memory": {"value": "80Gi"}}}, Device)


def result(outcome):
    return outcome if isinstance(outcome, bool) else FAILS if outcome.certain else UNKNOWN


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        (f"{OWN}.n == 0 && !device.attributes['x.io'].on && !device.allowMultipleAllocations", True),
        (f"{OWN}.n == 'text'", False),
        (f"{OWN}.absent == 1", FAILS),
        (f"{OWN}.absent == 1 || true", True),
        (f"{OWN}.n", FAILS),
        ("has(device.attributes['other'].n)", False),
        ("device.attributes['other'].?n.orValue(true)", True),
        ("'other' in device.attributes", False),
        (f"cel.bind(a, {OWN}, a.uuid.upperAscii().matches('^A$'))", True),
        ("cel.bind(it, device, it.driver == 'd')", True),
        (f"{MEMORY} == quantity('81920Mi')", True),
        (f"{MEMORY}.compareTo(quantity('80G')) == 1 && {MEMORY}.isLessThan(quantity('0.1Ti'))", True),
        (f"{MEMORY}.sub(quantity('79Gi')).add(1).asInteger() == 1073741825", True),
        ("sign(quantity('-1m')) == -1 && !quantity('1m').isInteger() && !isQuantity('1 Gi')", True),
        ("quantity('500m').asApproximateFloat() == 0.5", True),
        ("quantity('lots').isInteger()", FAILS),
        (
            f"{OWN}.fw == semver('1.10.0') && {OWN}.fw.isGreaterThan(semver('1.9.0'))",
            True,
        ),
        ("semver('1.0.0-rc.2').isLessThan(semver('1.0.0-rc.10'))", True),
        ("semver('1.0.0-rc.1').isLessThan(semver('1.0.0'))", True),
        ("semver('1.0.0-9').isLessThan(semver('1.0.0-a'))", True),
        (f"{OWN}.fw.major() == 1 && {OWN}.fw.minor() == 10 && {OWN}.fw.patch() == 0", True),
        ("!isSemver('v1.2') && semver('v01.2', true) == semver('1.2.0')", True),
        (f"{OWN}.fw.isGreaterThan(quantity('1'))", FAILS),
        ("[1, 2].sum() == 3 && [1, 2].isSorted() && [2, 1].min() == 1 && sets.contains([1, 2], [2])", True),
        (f"{OWN}.fw == '1.10.0'", FAILS),
        (f"{OWN}.fw != '1.10.0' && '1.10.0' != {OWN}.fw", True),
        ("has(device.attributes.other) && device.capacity[?'other'].hasValue()", True),
        ("device.attributes['other'].size() == 0 && !('other' in device.attributes)", True),
        ("{'a': device.attributes['d']}['other'].size() == 0", FAILS),
        ("dyn(device).attributes['other'].size() == 0", UNKNOWN),
        ("[1].transformMap(i, v, 1u)[0] + 1u == 2u", UNKNOWN),
        ("lists.range(1000).all(a, lists.range(1000).all(b, true))", UNKNOWN),
    ],
)
def test_expressions(expression, expected):
    assert result(Selector(expression).matches("d", device())) == expected


@pytest.mark.parametrize(
    "expression",
    [
        f"{OWN}.uuid == 'a'",
        f"{OWN}['uuid'] == 'a'",
        f"{OWN}['uu' + 'id'] == 'a'",
        f"{OWN} . uuid == 'a'",
        "device.attributes.d.uuid == 'a'",
        f"{OWN}.exists(name, 'a' == {OWN}[name])",
        f"[{OWN}].all(own, own.uuid == 'a')",
    ],
)
def test_a_remembered_result_is_not_given_to_a_device_that_differs(expression):
    selector = Selector(expression)

    assert [selector.matches("d", device(uuid)) for uuid in "aba"] == [True, False, True]


@pytest.mark.parametrize("bad", [{}, {"version": "580.65"}, {"versions": ["1.0.0", "x"]}])
def test_a_malformed_attribute_fails_even_a_selector_that_does_not_read_it(bad):
    selector = Selector("device.driver == 'd'")

    assert selector.matches("d", device()) is True
    assert result(selector.matches("d", convert({"name": "g", "attributes": {"a": bad}}, Device))) == FAILS


def test_threads_may_share_a_selector():
    selector = Selector(f"{OWN}.uuid.endsWith('0') && {MEMORY}.isGreaterThan(quantity('1'))")

    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda number: selector.matches("d", device(str(number))), range(2000)))

    assert results == [number % 10 == 0 for number in range(2000)]


def test_a_predicate_reports_its_errors_as_data():
    assert compile_predicate("pod.size > 1", "pod").evaluate({"size": 2}) is True
    assert "size" in compile_predicate("pod.size > 1", "pod").evaluate({}).message
    assert "Syntax error" in compile_predicate("pod.", "pod").compile_error
    assert "not bool" in compile_predicate("1 + 1", "pod").compile_error


def test_a_predicate_may_mix_types_in_a_list():
    assert (
        compile_predicate("pod.size in [2, 'two', pod.other]", "pod").evaluate({"size": 2, "other": 1})
        is True
    )


def test_the_library_is_not_loaded_until_an_expression_needs_it():
    check = "import sys, taintwise_simulator.scale_up.plan; sys.exit('cel_expr_python' in sys.modules)"

    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
