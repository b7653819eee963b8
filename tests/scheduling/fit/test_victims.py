"""The choice of victims."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dibs.api.selectors import equal_to
from dibs.model import amounts
from dibs.model.classes import Budget
from dibs.model.pods import Pod
from dibs.scheduling.fit import victims
from tests.fake.cluster import seeded


def resident(name, priority, cpu, gpu=0, group=""):
    requests = {resource: value for resource, value in (("cpu", cpu), ("gpu", gpu)) if value}
    return Pod(name, "default", name, 1, {"group": group}, "n1", priority, requests)


def budget(group, allowed):
    return Budget(1, "default", group, equal_to({"group": group}), allowed)


def within(**room):
    return lambda staying: all(value <= room[name] for name, value in amounts.of(staying).items())


@pytest.mark.parametrize(
    ("pods", "room", "budgets", "expected"),
    [
        pytest.param([("a", 0, 1), ("b", 0, 1)], 2, [], [], id="nobody if it fits"),
        pytest.param([("low", 1, 1), ("high", 2, 1)], 1, [], ["low"], id="the lowest"),
        pytest.param([("a", 0, 1), ("b", 0, 1), ("big", 0, 2)], 2, [], ["big"], id="the fewest"),
        pytest.param([("small", 1, 1), ("big", 2, 3)], 1, [], ["big"], id="none in vain"),
        pytest.param([("low", 0, 1), ("equal", 10, 1)], 0, [], None, id="no way"),
        pytest.param([("low", 1, 1, 0, "g"), ("high", 2, 1)], 1, [("g", 0)], ["high"], id="a budget"),
        pytest.param([("a", 0, 1, 0, "g"), ("b", 0, 1, 0, "g")], 0, [("g", 1)], None, id="half a budget"),
        pytest.param([("a", 0, 1, 0, "g")], 0, [("g", 5), ("g", 5)], None, id="two budgets"),
    ],
)
def test_who_goes_for_priority_10(pods, room, budgets, expected):
    found = victims.choose(
        [resident(*each) for each in pods], 10, within(cpu=room), [budget(*b) for b in budgets]
    )
    assert (found and [pod.name for pod in found]) == expected


SHAPES = st.tuples(st.integers(-2, 3), st.integers(0, 4), st.integers(0, 2), st.sampled_from(["", "a", "b"]))


@seeded(1000)
@given(
    st.lists(SHAPES, max_size=9),
    st.integers(-2, 4),
    st.integers(0, 12),
    st.integers(0, 6),
    st.dictionaries(st.sampled_from("ab"), st.integers(0, 3)),
)
def test_the_victims_suffice_none_could_be_spared_and_all_are_lower(shapes, priority, cpu, gpu, allowed):
    pods = [resident(str(number), *shape) for number, shape in enumerate(shapes)]
    fits = within(cpu=cpu, gpu=gpu)
    found = victims.choose(pods, priority, fits, [budget(*each) for each in allowed.items()])

    if found is None:
        assert not fits([pod for pod in pods if pod.priority >= priority or pod.labels["group"] in allowed])
        return
    staying = [pod for pod in pods if pod not in found]
    assert fits(staying)
    assert not any(fits([*staying, pod]) for pod in found)
    assert all(pod.priority < priority for pod in found)
    assert all(sum(pod.labels["group"] == group for pod in found) <= most for group, most in allowed.items())


@seeded(300)
@given(st.lists(SHAPES, max_size=9), st.integers(0, 12), st.integers(0, 6))
def test_choosing_again_after_the_first_eviction_names_the_rest(shapes, cpu, gpu):
    pods = [resident(str(number), *shape) for number, shape in enumerate(shapes)]
    fits = within(cpu=cpu, gpu=gpu)
    if found := victims.choose(pods, 3, fits):
        again = victims.choose([pod for pod in pods if pod is not found[0]], 3, fits)
        assert {pod.name for pod in again} == {pod.name for pod in found[1:]}
