import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes.utils import parse_quantity

from dibs.api import quantities

LARGEST = (2**63 - 1) * 1000
RESOURCES = st.sampled_from(["cpu", "memory", "hugepages-2Mi", "example.com/widget"])


@pytest.mark.parametrize(
    ("value", "thousandths"),
    [
        (0, 0),
        (2, 2000),
        (0.5, 500),
        (0.1, 100),
        (1.1, 1100),
        (1e-7, 1),
        ("500m", 500),
        ("+.5", 500),
        ("5.", 5000),
        ("1e3", 10**6),
        ("1E3", 10**6),
        ("1E", 10**21),
        ("12e-1", 1200),
        ("1k", 10**6),
        ("1.5Gi", 1536 * 2**20 * 1000),
        ("9007199254740993", 9007199254740993000),
        ("1n", 1),
        ("1001u", 2),
        ("-1001u", -2),
        ("16Ei", LARGEST),
        ("1e999999999", LARGEST),
        ("1e-999999999", 1),
        ("0e999999999", 0),
    ],
)
def test_parse(value, thousandths):
    assert quantities.parse(value) == thousandths


@pytest.mark.parametrize(
    "value",
    [
        "",
        "Gi",
        "1K",
        "1GB",
        "1gi",
        "1 Gi",
        "1\n",
        "1_000",
        "1e",
        "1e1.5",
        "1/2",
        "NaN",
        "\u0661",
        None,
        1e999,
    ],
)
def test_a_refusal_names_the_value(value):
    with pytest.raises(ValueError, match="is not a quantity") as refusal:
        quantities.parse(value)
    assert repr(value) in str(refusal.value)


def test_the_cache_does_not_take_true_for_one():
    assert quantities.parse(1) == quantities.parse(1.0) == 1000
    with pytest.raises(ValueError, match="True"):
        quantities.parse(True)


@pytest.mark.parametrize(
    ("resource", "written", "shown"),
    [
        ("cpu", "0m", "0"),
        ("cpu", "2000m", "2"),
        ("cpu", "2.1", "2100m"),
        ("cpu", "-0.5", "-500m"),
        ("cpu", "1Ki", "1024"),
        ("example.com/widget", "2000", "2k"),
        ("memory", "1.5Gi", "1536Mi"),
        ("memory", "8192Mi", "8Gi"),
        ("memory", "1000Mi", "1000Mi"),
        ("memory", "1e9", "1G"),
        ("memory", "1025", "1025"),
        ("ephemeral-storage", "1024Gi", "1Ti"),
        ("hugepages-2Mi", "4096Ki", "4Mi"),
    ],
)
def test_show(resource, written, shown):
    assert quantities.show(resource, quantities.parse(written)) == shown


@settings(derandomize=True, deadline=None)
@given(RESOURCES, st.integers(-(10**6), 10**6), st.sampled_from([1, 1000, 10**9, 1000 * 2**10, 1000 * 2**40]))
def test_what_is_shown_parses_back(resource, count, unit):
    assert quantities.parse(quantities.show(resource, count * unit)) == count * unit


@settings(derandomize=True, deadline=None)
@given(
    st.decimals(0, 10**5, places=5), st.sampled_from(["n", "u", "m", "", "k", "G", "Ki", "Gi", "e2", "e-4"])
)
def test_parse_rounds_up_what_the_kubernetes_client_reads(number, suffix):
    text = f"{number:f}{suffix}"
    assert 0 <= quantities.parse(text) - parse_quantity(text) * 1000 < 1
