"""No expression costs more than the limit, and the limit is no tighter than the API server's."""

import subprocess
import sys

import pytest

from taintwise_simulator.cel.budget import CostBudget
from taintwise_simulator.cel.predicate import compile_predicate
from taintwise_simulator.cel.selector import Selector
from taintwise_simulator.objects.slices import Device
from tests.server.api.test_expander import Caller, offering
from tests.simulator.cel.test_selectors import OWN, device
from tests.simulator.scale_up.plans import bought, gpu_pods, offer, planned
from tests.simulator.scheduling.cases import claim, pod_claiming, request
from tests.support.kube_api import ApiError, path_of
from tests.support.manifests import DRIVER, claim_template, gpus, node, resource_slice, rule

TEN = str(list(range(10)))
SETS_IN_LOOPS = (
    f"cel.bind(l, lists.range(2000), {TEN}.all(a, {TEN}.all(b, {TEN}.all(c, sets.contains(l, l)))))"
)
GROWN = "'aaaaaaaaaa'" + ".replace('a', 'aaaaaaaaaa')" * 8


def repeated(times, first, step, last):
    """Binds `first`, then `step` again and again. `$` stands for the latest value."""
    expression = last.replace("$", f"v{times}")
    for index in range(times, 0, -1):
        expression = f"cel.bind(v{index}, {step.replace('$', f'v{index - 1}')}, {expression})"
    return f"cel.bind(v0, {first}, {expression})"


def costly(number, driver="d"):
    """Within the limit, and evaluated anew for each device."""
    return f"lists.range({900_000 + number}).size() > 0 && device.attributes['{driver}'].uuid != ''"


TOO_COSTLY = {
    "sets in loops": SETS_IN_LOOPS,
    "replace": f"{GROWN}.size() > 0",
    "replace of nothing": repeated(4, "'aaaaaaaaaa'", "$.replace('', $)", "$ == ''"),
    "concatenation": repeated(12, "'aaaaaaaa'", "$ + $ + $ + $", "$ == ''"),
    "list concatenation": repeated(12, "[1]", "$ + $ + $ + $ + $", "$ == []"),
    "join": repeated(4, "'aaaaaaaaaa'", "$.split('').join($)", "$ == ''"),
    "format": repeated(12, "'aaaaaaaa'", "'%s%s%s%s'.format([$, $, $, $])", "$ == ''"),
    "a function without a rule": repeated(22, "'\"'", "strings.quote($)", "$ == ''"),
    "equality of shared lists": repeated(12, "[1]", "[$, $, $, $, $, $]", "$ == $"),
    "through optionals": repeated(12, "[1]", "optional.of([$, $, $, $, $, $])", "$ == $"),
    "through maps": repeated(12, "[1]", "{1: $, 2: $, 3: $, 4: $, 5: $, 6: $}", "$ == $"),
    "flatten": repeated(12, "[1]", "[$, $, $, $, $, $]", "$.flatten(20) == []"),
    "ranges in a loop": "lists.range(1000).all(i, lists.range(i * 1000).size() >= 0)",
    "a range from text": "lists.range(100).all(i, lists.range(int('999999')).size() >= 0)",
    "a leading dot": ".lists.range(100).all(i, .lists.range(999999).size() >= 0)",
    "the copies of map": "lists.range(9999).map(x, x).size() > 0",
    "distinct": "lists.range(100000).distinct().size() > 0",
    "membership": "cel.bind(l, lists.range(900000), lists.range(9000).all(i, !(-1 in l)))",
    "patterns": r"lists.range(100).all(i, !'a'.matches('\\pL{100}'))",
    "computed patterns": r"lists.range(100).all(i, !'a'.matches('\\pL{' + string(i) + '}'))",
    "types that double": "[1]" + ".map(x, {x: x})" * 24 + ".size() > 0",
    "iterations": "lists.range(200).all(a, lists.range(200).all(b, true))",
    "searches for a pattern": repeated(2, "'aaaaaaaaaa'", "$.replace('', $)", "$.findAll('a*b|a') == []"),
    "positions in a list": "lists.range(9000).lastIndexOf(1) == 1",
    "maps built in a loop": "lists.range(900).transformMap(i, v, lists.range(90000)).size() > 0",
    "escaped paths": repeated(20, "'/ '", "url($ + $).getEscapedPath()", "$ == ''"),
    "queries": "lists.range(9000).all(i, url('/?' + lists.range(99).map(n, 'a').join('&')).getQuery() != {})",
    "an error that is absorbed": f"{GROWN} == '' || true",
}


@pytest.mark.parametrize("name", TOO_COSTLY)
def test_a_costly_selector_is_unknown_and_names_the_limit(name):
    failure = Selector(TOO_COSTLY[name]).matches("d", device())

    assert ("cost limit" in failure.message, failure.certain) == (True, False)


def test_none_of_them_takes_much_memory():
    check = """
import sys
from taintwise_simulator.cel.selector import Selector
from taintwise_simulator.objects.slices import Device
for line in sys.stdin:
    Selector(line).matches("d", Device(name="g"))
print(next(line.split()[1] for line in open("/proc/self/status") if line.startswith("VmHWM")))
"""
    lines = "\n".join([*TOO_COSTLY.values(), "lists.range(3000).map(x, x).size() > 0"])

    peak = subprocess.run([sys.executable, "-c", check], input=lines, text=True, capture_output=True).stdout

    assert int(peak) < 300 * 1024


def admitted(api, expression):
    template = claim_template(selectors=[{"cel": {"expression": expression}}])
    try:
        api.request("POST", f"{path_of('ResourceClaimTemplate')}?dryRun=All", template)
    except ApiError as error:
        assert "too complex" in str(error)
        return False
    return True


@pytest.mark.parametrize(
    "form",
    [
        "sets.contains(l, l)",
        "sets.equivalent(l, l)",
        f"{TEN}.all(a, {TEN}.all(b, sets.contains(l, l)))",
        "l.all(i, i in l)",
        "l.all(i, l.sum() > 0)",
        "l.map(i, i + 1).filter(i, i > 0).all(i, i + 1 in l || true)",
        f"l.all(i, '{'a' * 900}'.replace('a', 'bbbb').contains('b'))",
        f"l.all(i, '{'a' * 900}'.matches('^([a-z]+[0-9]*)*(-[a-z0-9]+)?$'))",
        "l.all(i, device.attributes.all(d, device.attributes[d].all(k, k.matches('^[a-z]+$'))))",
        "l.all(i, device.capacity.all(d, device.capacity[d].all(k,"
        " device.capacity[d][k].isGreaterThan(quantity('1Gi')))))",
    ],
    ids=lambda form: form.replace("a" * 900, "a"),
)
def test_the_costliest_selector_that_the_api_server_admits_is_evaluated(control_plane, form):
    def on_list_of(length):
        return f"cel.bind(l, [{'1,' * length}], {form})"

    low, high = 1, 4096
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if admitted(control_plane.api, on_list_of(middle)) else (low, middle)

    assert 1 < low < 4095
    assert Selector(on_list_of(low)).matches("d", device()) is True


@pytest.mark.parametrize(
    "expression",
    [
        f"{OWN}.uuid.replace('', {OWN}.uuid) != ''",
        "cel.bind(device, 1, .device.attributes['d'].uuid.replace('', .device.attributes['d'].uuid)) != ''",
    ],
)
def test_the_cost_follows_the_device(expression):
    selector = Selector(expression)

    assert "cost limit" in selector.matches("d", device("a" * 50_000)).message
    assert selector.matches("d", device("a" * 64)) is True


def test_a_predicate_costs_what_it_reads():
    pod = {"labels": {f"k{i}": "v" for i in range(50)}, "annotations": {"a": "x" * 250_000}}

    assert (
        compile_predicate("pod.labels.all(k, pod.labels[k].matches('^[a-z]{1,63}$'))", "pod").evaluate(pod)
        is True
    )
    costly_one = compile_predicate("pod.annotations.a.replace('x', pod.annotations.a) == ''", "pod")
    assert "cost limit" in costly_one.evaluate(pod).message


@pytest.mark.parametrize(
    "items",
    [
        "[optional.none()]",
        "[[optional.of(1)]]",
        "[optional.of(optional.of(1)).value()]",
        "[optional.of({'a': 1}).a]",
        "[1].map(x, [x][?0])",
        "[dyn([1].first())]",
    ],
)
def test_optionals_in_a_list_never_reach_a_function_of_ours(items):
    """The library would crash the process."""
    failure = Selector(f"dyn({items}).sum() == 1").matches("d", device())

    assert ("optional values" in failure.message, failure.certain) == (True, False)


def test_an_unwrapped_optional_does():
    assert Selector(f"[{OWN}.?n.orValue(1)].sum() == 0").matches("d", device()) is True


def test_one_costly_selector_gets_further_with_each_budget_and_leaves_room_for_another():
    selector, devices, budget = Selector(costly(0)), [device(str(i)) for i in range(15)], CostBudget()

    first = [selector.matches("d", each, budget) for each in devices]

    assert first[0] is True
    assert "cost limit" in first[-1].message
    assert Selector(costly(1)).matches("d", device(), budget) is True
    budget = CostBudget()
    assert [selector.matches("d", each, budget) for each in devices] == [True] * 15


def test_many_costly_selectors_share_a_budget_that_ordinary_ones_do_not_need():
    budget, uuids = CostBudget(), [f"GPU-{i:032}" for i in range(200)]

    results = [Selector(costly(number)).matches("d", device(), budget) for number in range(200)]

    assert 10 < results.count(True) < 30
    for ordinary in (f"{OWN}.uuid in {uuids}", f"{uuids}.exists(u, u == {OWN}.uuid.trim())"):
        assert Selector(ordinary).matches("d", device(uuids[-1]), budget) is True


def test_a_message_does_not_quote_a_huge_value_in_full():
    failure = Selector(f"{{'a': true}}['{'b' * 100}'.replace('b', '{'b' * 100}')]").matches(
        "d", Device(name="g")
    )

    assert len(failure.message) <= 500


def asking(name, expression):
    return claim(name, request("gpu", expression)), pod_claiming(name, name)


def test_a_plan_names_the_limit_for_that_pod_and_serves_the_others():
    result = planned(*asking("a-costly", SETS_IN_LOOPS), *gpu_pods(1), groups=[offer()])

    assert [each.verdict for each in result.pods] == ["UNKNOWN", "NEEDS_NODES"]
    assert "cost limit" in result.pods[0].reasons[0].message
    assert bought(result) == {"gpu": 1}


def test_a_plan_ends_though_many_selectors_are_costly_on_many_devices():
    nodes = [
        each
        for i in range(100)
        for each in (node(f"n{i}"), resource_slice(f"n{i}", gpus(8, uuid_prefix=i + 1)))
    ]
    pods = [each for i in range(30) for each in asking(f"c{i:02}", f"!({costly(i, DRIVER)})")]

    result = planned(*nodes, *pods, *gpu_pods(1))

    assert [each.verdict for each in result.pods] == ["UNKNOWN"] * 30 + ["FITS_NOW"]


def test_a_costly_rule_leaves_its_devices_undecided():
    costly_rule = rule("costly", selectors=[{"cel": {"expression": SETS_IN_LOOPS}}])

    [result] = planned(node("n"), resource_slice("n", gpus(1)), costly_rule, *gpu_pods(1)).pods

    assert (result.verdict, result.reasons[0].code) == ("UNKNOWN", "RULE_UNSUPPORTED")


async def test_the_expander_keeps_the_costly_pods_option_and_still_vetoes_another():
    costly_claim, costly_pod = asking("costly", SETS_IN_LOOPS)
    caller = Caller(costly_claim, groups=[offer(devices=2)])

    assert await caller.best(offering([costly_pod], "gpu")) == ["gpu"]
    assert await caller.best(offering(gpu_pods(1, claim="8-gpus"), "gpu")) == []
