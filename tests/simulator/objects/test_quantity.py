from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taintwise_simulator.objects.codec import convert
from taintwise_simulator.objects.quantity import Quantity, parse_quantity
from tests.simulator.objects.strategies import quantity_texts, seeded
from tests.support.kube_api import ApiError, path_of
from tests.support.manifests import resource_slice

ODD = [
    *(
        "0",
        "-0",
        "+1",
        "007",
        "1.",
        ".5",
        "1.G",
        "0.1m",
        "1.5Gi",
        "0.3Ki",
        "-1.5Ki",
        "1e3",
        "1E3",
        "1e+3",
        "1E-3",
    ),
    *(
        "1E",
        "1Ei",
        "8Ei",
        "-9Ei",
        "1e30",
        "1e100",
        "1e-100",
        "1e003",
        "0.0000000001",
        "-0.0000000001",
        "1.0000000001",
    ),
    *(
        "9223372036854775808",
        "12345678901234567890123",
        " 1",
        "1 ",
        "1 Gi",
        "1K",
        "1ki",
        "1gi",
        "1GB",
        "1mi",
        "1i",
    ),
    *("1e201", "1e309", "1e5000", "-1e400", "1e99999", "1e-201", "1e-99999", "0e999999", "1e0000000005"),
    *("1e4294967297", "1e9223372036854775808", "9" * 60, "0" * 60 + "1", "9" * 60 + "Ei", f"0.{'0' * 60}1"),
    pytest.param("9" * 5000, id="5000 digits"),
    pytest.param("1." + "1" * 5000, id="5000 decimals"),
    *("1e", "1e1.5", "1e3k", "1Ki3", "1,5", "1_000", "0x10", "1.2.3", "--1", "", "NaN", "inf", "\uff11"),
]


def as_the_api_server_reads(api, text):
    """A device's capacity may be any quantity, and comes back in its canonical spelling."""
    written = resource_slice("n", [{"name": "d", "capacity": {"c": {"value": text}}}])
    try:
        stored = api.request("POST", f"{path_of('ResourceSlice')}?dryRun=All", written)
    except ApiError as error:
        assert error.status == 400, error
        return None
    return stored["spec"]["devices"][0]["capacity"]["c"]["value"]


def value_or_none(text):
    try:
        return convert(text, Quantity).value
    except ValueError as error:
        assert "not a quantity" in str(error)
        return None


@pytest.mark.parametrize("text", ODD)
def test_odd_quantities_read_as_the_api_server_reads_them(control_plane, text):
    canonical = as_the_api_server_reads(control_plane.api, text)

    assert value_or_none(text) == (None if canonical is None else parse_quantity(canonical).value)


@seeded(100)
@given(text=quantity_texts)
def test_generated_quantities_read_as_the_api_server_reads_them(control_plane, text):
    assert parse_quantity(text) == parse_quantity(as_the_api_server_reads(control_plane.api, text))


@pytest.mark.parametrize(
    ("text", "value", "milli"),
    [("1.5Gi", 3 * 2**29, 3000 * 2**29), ("2k", 2000, 2_000_000), ("100u", Fraction(1, 10_000), 1)],
)
def test_values_are_exact_and_thousandths_round_up(text, value, milli):
    assert (parse_quantity(text).value, parse_quantity(text).milli) == (value, milli)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e201", 10**201),
        ("1e2000000000", 10**280),
        ("-1e400", -(10**280)),
        ("1e-2000000000", Fraction(1, 10**9)),
        ("1" + "0" * 285 + "n", 10**276),
        ("1." + "0" * 500 + "1", 1 + Fraction(1, 10**9)),
    ],
    ids=lambda value: str(value)[:14],
)
def test_extreme_values_are_exact_up_to_a_cap_and_keep_their_text(text, value):
    quantity = parse_quantity(text)

    assert (quantity.value, str(quantity)) == (value, text)
    assert len(str(Quantity(value))) < 15


@pytest.mark.parametrize("text", ["Gi", ".", "+", "e3"])
def test_a_quantity_with_no_digits_is_refused_though_kubernetes_reads_it_as_zero(text):
    assert value_or_none(text) is None


@seeded(200)
@given(quantity_texts)
def test_our_spelling_of_a_value_reads_back(text):
    quantity = parse_quantity(text)

    assert parse_quantity(str(Quantity(quantity.value))) == quantity


@seeded(500)
@given(st.text("0123456789.+-eEiKkMmGn ", max_size=8) | st.text())
def test_any_text_is_a_whole_number_of_billionths_or_is_refused(text):
    value = value_or_none(text)

    assert value is None or (value * 10**9).denominator == 1
