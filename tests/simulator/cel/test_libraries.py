"""Selectors have Kubernetes' libraries, and compile exactly when the API server compiles them."""

import pytest

from taintwise_simulator.cel.selector import Selector
from taintwise_simulator.objects.codec import convert
from taintwise_simulator.objects.slices import Device
from tests.support.kube_api import ApiError, path_of
from tests.support.manifests import claim_template

OWN = "device.attributes['d']"
ATTRIBUTES = {
    "model": {"string": "H100-80GB"},
    "address": {"string": "10.2.0.7"},
    "formats": {"strings": ["bf16", "fp8"]},
    "lanes": {"ints": [16, 4]},
    "firmware": {"versions": ["1.0.0", "2.1.0"]},
}
DEVICE = convert({"name": "g", "attributes": ATTRIBUTES, "capacity": {"memory": {"value": "80Gi"}}}, Device)
TEN = str(list(range(10)))

TRUE = [
    f"{OWN}.model.find('[0-9]+') == '100' && {OWN}.model.find('x') == ''",
    f"{OWN}.model.findAll('([0-9])([0-9]+)') == ['100', '80'] && 'a1b2'.findAll('[0-9]', 1) == ['1']",
    "'baab'.findAll('a*') == ['', 'aa', '']",
    "[3, 1, 3].indexOf(3) == 0 && [3, 1, 3].lastIndexOf(3) == 2 && [1].indexOf(2) == -1",
    f"{OWN}.model.indexOf('80') == 5 && 'ab'.indexOf('b', 9) == -1",
    "['b', 'a'].min() == 'a' && [1u, 2u].max() + 1u == 3u && ![2.0, 1.0].isSorted()",
    "[1u, 2u].sum() + 1u == 4u && [duration('1m'), duration('30s')].sum() == duration('90s')",
    "duration('2s').getMilliseconds() == 2000 && int(duration('1s')) == 1000000000 && 1 < 1.5",
    "cel.bind(list, [4, 5], list.indexOf(5) == 1)",
    "sets.equivalent([1, 1, 2], [2, 1]) && !sets.intersects(['a'], ['b'])",
    "[5, 6].all(i, v, v == i + 5) && {'a': 1}.existsOne(k, v, k == 'a' && v == 1)",
    "[5, 6].transformList(i, v, i > 0, v) == [6] && [5, 6].transformMap(i, v, v + 1) == {0: 6, 1: 7}",
    "{'a': 1, 'b': 2}.transformMapEntry(k, v, v > 1, {v: k}) == {2: 'b'}",
    "[optional.of(1), optional.none()].unwrapOpt() == [1] && [1, 2].last().value() == 2",
    "cel.bind(_a, [7], cel.bind(_b, 7, _a.indexOf(_b) == 0 && [8, 7].indexOf(_a[0]) == 1))",
    f"cidr('10.0.0.0/8').containsIP({OWN}.address) && !cidr('::/0').containsIP(ip('10.0.0.1'))",
    "cidr('10.1.2.3/16').masked() == cidr('10.1.0.0/16') && string(cidr('10.1.2.3/16').ip()) == '10.1.2.3'",
    "cidr('10.0.0.0/8').containsCIDR('10.1.0.0/16') && !cidr('10.0.0.0/16').containsCIDR('10.0.0.0/8')",
    "!isIP('010.0.0.1') && !isIP('::ffff:1.2.3.4') && !isIP('fe80::1%eth0') && !isCIDR('10.0.0.0/255.0.0.0')",
    "ip('ff02::1').isLinkLocalMulticast() && ip('192.168.0.1').isGlobalUnicast()",
    "!ip.isCanonical('FE80::1') && ip('::1').isLoopback() && ip('::1').family() == 6",
    "type(ip('::1')) == net.IP && type(quantity('1')) != type(semver('1.0.0'))",
    "cel.bind(u, url('https://me@[::1]:8443/a b'), u.getHost() == '[::1]:8443' && u.getHostname() == '::1')",
    "url('/a b?k=1&k=2#top').getEscapedPath() == '/a%20b'",
    "url('/?k=1&k=2').getQuery() == {'k': ['1', '2']}",
    "!isURL('example.com') && !isURL('http://a b') && !isURL('http://a:port') && isURL('mailto:me')",
    f"format.dns1123Label().validate({OWN}.model).hasValue()",
    "!format.labelValue().validate('A_1').hasValue()",
    "!format.named('date').value().validate('2028-02-29').hasValue() && !format.named('x').hasValue()",
    "!format.dns1035LabelPrefix().validate('gpu-').hasValue() && format.uuid().validate('1').hasValue()",
    "'%s has %d'.format([device.driver, 8]) == 'd has 8'",
]
TRUE_FROM_1_36 = [
    f"{OWN}.model.orValue('') != '' && dyn({OWN}.?absent).orValue(1) == 1 && lists.range(-1) == []",
    f"{OWN}.formats.includes('fp8') && !{OWN}.formats.includes('fp') && {OWN}.model.includes('H100-80GB')",
    f"{OWN}.firmware.includes(semver('2.1.0')) && {OWN}.firmware.exists(v, v.major() == 2)",
    f"{OWN}.lanes.max() == 16 && {OWN}.lanes.sum() == 20 && {OWN}.formats.indexOf('fp8') == 1",
]
FAILING = [
    f"ip({OWN}.model).family() == 4",
    f"'a'.find({OWN}.model + '(') == ''",
    "[1, 2].transformMapEntry(i, v, {0: v}).size() > 0",
    "[1].filter(n, n > 1).min() == 0",
]
INVALID = [
    "",
    "device.driver = 'd'",
    "device.driver == 'd",
    "device.drivr == 'd'",
    "cel.bind(it, device, it.name == 'g')",
    "devices.driver == 'd'",
    "device['driver'] == 'd'",
    "device.driver",
    "device.driver == 1",
    "device.driver.lower() == 'd'",
    "device.driver.reverse() == 'd'",
    "device.driver.all(c, true)",
    "device.driver && true",
    "device.capacity['d'].memory > quantity('1')",
    "device.capacity['d'].memory == '80Gi'",
    "device.capacity['d'].memory.compareTo(semver('1.0.0')) == 0",
    "device.capacity['d'].memory.sign() == 1",
    "device.capacity['d'].memory.value == 1",
    "1 == 1.0",
    "1 in [1, 'a']",
    f"'a' in ['a', {OWN}.model]",
    "device.driver.matches('(')",
    "device.driver.find('(?=a)') == ''",
    "duration('soon') > duration('1s')",
    "'%s-%s'.format([device.driver]) == ''",
    f"device.driver == '{'d' * 10_240}'",
    "math.greatest(1, 2) == 2",
    "".join(f"{TEN}.all({name}, " for name in "abcdefg") + "true" + ")" * 7,
]


@pytest.mark.parametrize("expression", [*TRUE, *TRUE_FROM_1_36])
def test_a_library_gives_kubernetes_result(expression):
    assert Selector(expression).matches("d", DEVICE) is True


@pytest.mark.parametrize("expression", [*FAILING, "lists.range(49).includes(48)"])
def test_an_error_while_it_runs_is_certain(expression):
    selector = Selector(expression)

    assert (selector.is_invalid, selector.matches("d", DEVICE).certain) == (False, True)


@pytest.mark.parametrize("expression", INVALID, ids=lambda expression: expression[:70])
def test_what_kubernetes_cannot_compile_is_invalid(expression):
    assert Selector(expression).is_invalid


@pytest.mark.parametrize(
    "expression", ["google.protobuf.BoolValue{value: true}", "(" * 60 + "true" + ")" * 60]
)
def test_what_only_we_cannot_compile_is_not(expression):
    selector = Selector(expression)

    assert (bool(selector.compile_error), selector.is_invalid) == (True, False)


def test_the_api_server_refuses_the_same_selectors(control_plane):
    def is_refused(expression):
        template = claim_template(selectors=[{"cel": {"expression": expression}}])
        try:
            control_plane.api.request("POST", f"{path_of('ResourceClaimTemplate')}?dryRun=All", template)
        except ApiError as error:
            # Its estimate of the cost is unbounded for some sound expressions, which ours is not.
            return "too complex" not in str(error) or expression.startswith(TEN)
        return False

    assert list(filter(is_refused, [*TRUE, *FAILING, *INVALID])) == INVALID
