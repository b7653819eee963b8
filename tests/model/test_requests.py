"""What a pod counts for on a node."""

import math
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dibs.model import amounts
from tests.fake.cluster import seeded


def box(cpu=None, name="main", limits=None, **fields):
    resources = {"requests": {} if cpu is None else {"cpu": cpu}, "limits": limits}
    return {"name": name, "resources": resources, **fields}


def sidecar(cpu=None, **fields):
    return box(cpu, restartPolicy="Always", **fields)


@pytest.mark.parametrize(
    ("containers", "rest", "expected"),
    [
        ([{}], {}, ""),
        ([box("0")], {}, ""),
        ([box(0.1), box("0.2")], {}, "cpu 300m"),
        ([box(1)], {"initContainers": [box(3), box(2)]}, "cpu 3"),
        ([box(1)], {"initContainers": [sidecar(2)]}, "cpu 3"),
        ([box(1)], {"initContainers": [sidecar(2), box(3)]}, "cpu 5"),
        ([box(1)], {"initContainers": [box(4), sidecar(2)]}, "cpu 4"),
        ([box(1)], {"overhead": {"cpu": "250m", "memory": "1Mi"}}, "cpu 1250m, memory 1Mi"),
        ([box(1, limits={"cpu": 2, "a.io/gpu": 1})], {}, "a.io/gpu 1, cpu 1"),
        ([box("0", limits={"cpu": 2})], {}, ""),
        ([box(1)], {"resources": {"requests": {"cpu": 4}}, "overhead": {"cpu": 1}}, "cpu 5"),
        ([box(1)], {"resources": {"limits": {"cpu": 4, "memory": "1Gi"}}}, "cpu 1, memory 1Gi"),
        ([box(limits={"memory": "1500m"})], {}, "memory 2"),
        ([box(ports=[{"containerPort": 80}])], {}, ""),
        ([box(ports=[{"containerPort": 80}])], {"hostNetwork": True}, "host port 0.0.0.0:80/TCP"),
        ([box(ports=[{"hostPort": 53, "hostIP": "::1", "protocol": "UDP"}])], {}, "host port ::1:53/UDP"),
        (
            [box()],
            {"initContainers": [box(ports=[{"hostPort": 1}]), sidecar(ports=[{"hostPort": 2}])]},
            "host port 0.0.0.0:2/TCP",
        ),
    ],
)
def test_requests_follow_the_formula_of_kubernetes(containers, rest, expected):
    assert amounts.describe(amounts.requested({"containers": containers, **rest})) == expected


def resize_pending(reason):
    return {"conditions": [{"type": "PodResizePending", "status": "True", "reason": reason}]}


@pytest.mark.parametrize(
    ("wanted", "status", "counted"),
    [
        (1, {}, 2),
        (3, {}, 3),
        (3, resize_pending("Deferred"), 3),
        (900, resize_pending("Infeasible"), 2),
        (900, {"resize": "Infeasible"}, 2),
    ],
)
def test_during_a_resize_the_larger_figure_counts_unless_it_can_never_be_had(wanted, status, counted):
    status = {"containerStatuses": [box(2)], **status}
    assert amounts.requested({"containers": [box(wanted)]}, status) == {"cpu": counted * 1000}


@pytest.mark.parametrize(
    ("wanted", "running", "allocated", "status", "counted"),
    [
        (2, 1, 4, {}, 4),  # resized up and down again, before the first was enacted
        (2, 2, 4, {}, 4),
        (2, 4, 2, {}, 4),
        (2, None, 4, {}, 4),  # while the container restarts
        (900, 2, 4, resize_pending("Infeasible"), 4),
    ],
)
@pytest.mark.parametrize("pod_level", [False, True])
def test_what_the_kubelet_has_allocated_counts_too(wanted, running, allocated, status, counted, pod_level):
    granted = box(running) | {"allocatedResources": {"cpu": allocated}}
    spec = box(wanted) if pod_level else {"containers": [box(wanted)]}
    status = status | (granted if pod_level else {"containerStatuses": [granted]})
    assert amounts.requested(spec, status) == {"cpu": counted * 1000}


def test_the_overhead_in_a_pods_status_counts_once():
    spec, status = box(2) | {"overhead": {"cpu": 1}}, {"allocatedResources": {"cpu": 3}}
    assert amounts.requested(spec, status) == {"cpu": 3000}


@pytest.mark.parametrize(
    ("one", "other", "clash"),
    [
        ("0.0.0.0:80/TCP", "0.0.0.0:80/TCP", True),
        ("0.0.0.0:80/TCP", "::1:80/TCP", True),
        ("127.0.0.1:80/TCP", "127.0.0.2:80/TCP", False),
        ("0.0.0.0:80/TCP", "0.0.0.0:80/UDP", False),
        ("0.0.0.0:80/TCP", "0.0.0.0:8080/TCP", False),
    ],
)
def test_host_ports_clash_by_address_number_and_protocol(one, other, clash):
    one, other = amounts.PORT + one, amounts.PORT + other
    assert (amounts.clashes(one, {other: 1000}), amounts.clashes(other, {one: 1000})) == (clash, clash)


UNITS = {"m": Fraction(1, 1000), "": 1, "k": 1000, "Mi": 2**20, "e3": 1000}
NAMES = ["cpu", "memory"]
SIZES = st.dictionaries(st.sampled_from(NAMES), st.tuples(st.integers(0, 5000), st.sampled_from(list(UNITS))))
SHAPES = st.fixed_dictionaries({"requests": SIZES, "limits": SIZES})


def oracle(name, containers, inits, whole, overhead):
    """Play the pod's start, and take the most that ever runs at once."""

    def size(sizes):
        number, unit = sizes.get(name, (0, ""))
        return Fraction(number) * UNITS[unit]

    def of(shape):
        return size(shape["requests"] if name in shape["requests"] else shape["limits"])

    moments = [[*(s for s, stays in inits[:n] if stays), shape] for n, (shape, _) in enumerate(inits)]
    moments.append([*(shape for shape, stays in inits if stays), *containers])
    most = max(sum(map(of, running)) for running in moments)
    named = any(name in sizes for running in moments for shape in running for sizes in shape.values())
    if whole and (name in whole["requests"] or not named):
        most = of(whole)
    most += size(overhead)
    return most * 1000 if name == "cpu" else math.ceil(most) * 1000


@seeded(200)
@given(
    st.lists(SHAPES, min_size=1, max_size=3),
    st.lists(st.tuples(SHAPES, st.booleans()), max_size=4),
    st.none() | SHAPES,
    SIZES,
)
def test_requests_equal_those_of_an_exact_oracle(containers, inits, whole, overhead):
    def spelled(sizes):
        return {name: f"{number}{unit}" for name, (number, unit) in sizes.items()}

    def stated(shape):
        return {"resources": {part: spelled(sizes) for part, sizes in shape.items()}}

    spec = {
        "containers": [stated(shape) for shape in containers],
        "initContainers": [stated(s) | ({"restartPolicy": "Always"} if stays else {}) for s, stays in inits],
        "overhead": spelled(overhead),
        **stated(whole or {}),
    }
    expected = {name: oracle(name, containers, inits, whole, overhead) for name in NAMES}
    assert amounts.requested(spec) == {name: value for name, value in expected.items() if value}
