import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dibs.api import durations


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (0, 0),
        ("0", 0),
        ("0s", 0),
        ("+90s", 90),
        ("1h30m", 5400),
        ("30m1h", 5400),
        ("1.5h", 5400),
        (".5s", 0.5),
        ("1m1ms", 60.001),
        ("1us1\u00b5s1\u03bcs", 3e-6),
        ("1.9ns", 1e-9),
        ("30d", 30 * 86400),
        ("2w", 14 * 86400),
        ("1w1.5d12h", 9 * 86400),
        ("2562047h", 2562047 * 3600),
    ],
)
def test_parse(value, seconds):
    assert durations.parse(value) == seconds


@pytest.mark.parametrize(
    "value",
    [
        "7D",
        "1y",
        "d",
        "\u0661h",
        "",
        "h",
        ".s",
        "60",
        60,
        "00",
        "-1h",
        "1h 30m",
        "1h30",
        "1H",
        "1h\n",
        "1e3s",
        False,
    ],
)
def test_a_refusal_says_what_to_write(value):
    with pytest.raises(ValueError, match="30d or 2w") as refusal:
        durations.parse(value)
    assert repr(value) in str(refusal.value)


def test_a_duration_that_overflows_in_go_is_refused():
    with pytest.raises(ValueError, match="at most 2562047h"):
        durations.parse("2562048h")


@settings(derandomize=True, deadline=None)
@given(st.integers(0, 10**9))
def test_parts_add_up(seconds):
    assert durations.parse(f"{seconds // 3600}h{seconds // 60 % 60}m{seconds % 60}s") == seconds
