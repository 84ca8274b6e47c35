from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from taintwise_simulator.objects.duration import Duration, parse_duration
from tests.simulator.objects.strategies import seeded

UNITS = {"h": "hours", "m": "minutes", "s": "seconds", "ms": "milliseconds", "us": "microseconds"}


@pytest.mark.parametrize(
    ("text", "seconds"),
    [
        ("0", 0),
        ("+5s", 5),
        ("-1.5h", -5400),
        (".5m", 30),
        ("1.s", 1),
        ("1m1m", 120),
        ("2000ns", 2e-6),
        ("1µs", 1e-6),
    ],
)
def test_go_durations(text, seconds):
    assert parse_duration(text) == timedelta(seconds=seconds)


@pytest.mark.parametrize(
    "text", ["", "10", "s", ".s", "1d", "1H", "1h 30m", "1h-5m", "1e3s", "1s\n", "2562048h"]
)
def test_what_go_refuses(text):
    with pytest.raises(ValueError, match="duration"):
        parse_duration(text)


def test_a_setting_is_not_negative_and_compares_by_value():
    assert Duration("90m") == Duration("1h30m")
    with pytest.raises(ValueError, match="negative"):
        Duration("-1s")


@seeded(200)
@given(st.lists(st.tuples(st.integers(0, 10**5), st.sampled_from(list(UNITS))), min_size=1, max_size=5))
def test_terms_add_up(terms):
    text = "".join(f"{count}{unit}" for count, unit in terms)
    total = sum((timedelta(**{UNITS[unit]: count}) for count, unit in terms), timedelta())

    assert (parse_duration(text), parse_duration(f"-{text}")) == (total, -total)


@seeded(500)
@given(st.text("0123456789.+-hmsun", max_size=12) | st.text())
def test_any_text_is_a_duration_that_go_can_hold_or_is_refused(text):
    try:
        span = parse_duration(text)
    except ValueError as error:
        assert "duration" in str(error)
    else:
        assert abs(span) <= timedelta(microseconds=2**63 // 1000 + 1)
