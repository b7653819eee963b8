"""An owner of many reservations gets the answers that an owner of few does, for about as much work."""

import asyncio
import itertools
import sys
from types import SimpleNamespace
from unittest.mock import MagicMock

import pytest

from dibs.api import names
from dibs.control.webhook import router
from dibs.scheduling.pod import routing, schedule
from tests.builders import owner, pod
from tests.fake.cluster import START, FakeCluster, merged, node
from tests.fake.simulation import SETTINGS

MANY = 10 * routing.BATCH
NODES = 10


@pytest.fixture(autouse=True)
def repeatable(monkeypatch):
    numbers = itertools.count()
    monkeypatch.setattr(router, "time", SimpleNamespace(time=lambda: START, perf_counter=lambda: 0))
    monkeypatch.setattr(
        router, "uuid", SimpleNamespace(uuid4=lambda: SimpleNamespace(hex=f"{next(numbers)}"))
    )


def cpu(millicores):
    return {"cpu": f"{millicores}m"}


class Reserved(FakeCluster):
    """A reservation for one pod of each of these sizes, on the nodes in turn."""

    def __init__(self, sizes, fields=None, **config):
        super().__init__(*(node(f"n{number}", {"cpu": "64"}) for number in range(NODES)), **config)
        for number, size in enumerate(sizes):
            own = {"allocateOnce": True} | (fields or {})
            self.reserve(f"r{number:03}", cpu(size), on=f"n{number % NODES}", **own)
        self.router = router.Router(None, self.cache, SETTINGS, lambda: "", MagicMock())
        self.cache.equivalent.of(self.cache.matcher.rules)
        self._names = (f"p{number}" for number in itertools.count())

    def admit(self, sizes, **fields):
        """The specs of these new pods, as the webhook leaves them."""

        async def run():
            pods = (pod(next(self._names), cpu(size), labels={"app": "app"}, **fields) for size in sizes)
            return [merged(each, await self.router.admit(each, False, []))["spec"] for each in pods]

        return asyncio.run(run())

    def routed(self, sizes, **fields):
        return [spec.get("schedulerName") == "dibs" for spec in self.admit(sizes, **fields)]

    def protected(self, sizes, **fields):
        return [spec.get("priorityClassName") == "dibs-owner" for spec in self.admit(sizes, **fields)]

    def seat(self, count, size=100):
        """Assume so many new pods as the scheduler does, and return their reservations."""
        for name in itertools.islice(self._names, count):
            self.add(owner(name, cpu(size)))
            info = schedule.decide(self.cache, self.cache.pods[name], START, {}, False).info
            self.cache.assumed.assume(self.cache.pods[name], info.reservation.uid, info.node.name)
        return list(self.cache.assumed.holder_of.values())


def calls(work):
    """How many of dibs's functions it calls."""
    counted = []
    sys.setprofile(lambda frame, event, _: event == "call" and counted.append(frame.f_globals["__name__"]))
    try:
        work()
    finally:
        sys.setprofile(None)
    return sum(name.startswith("dibs.") for name in counted)


def distinct(count):
    return range(100, 100 + count)


@pytest.mark.parametrize("sizes", [distinct(MANY), [100] * MANY], ids=["distinct", "alike"])
def test_routing_a_pod_of_a_burst_is_about_as_much_work_as_with_one_reservation(sizes):
    one, many, burst = Reserved([100]), Reserved(sizes), sizes[: MANY // 2]
    assert calls(lambda: many.admit(burst)) / len(burst) < 1.5 * calls(lambda: one.admit([100]))


def test_routing_a_pod_that_fills_none_exactly_is_no_more_work_among_more_or_late_in_a_burst():
    few, many = Reserved(distinct(routing.BATCH)), Reserved(distinct(MANY))
    assert all(many.routed([50] * (MANY // 4)))
    assert calls(lambda: many.admit([50] * 10)) / 10 < 1.5 * calls(lambda: few.admit([50]))


def test_reservations_that_have_their_pods_are_passed_over_all_at_once():
    def work(count):
        cluster = Reserved([100] * count)
        cluster.seat(count)
        cluster.cache.equivalent.of(cluster.cache.matcher.rules)
        assert cluster.routed([100]) == [False]
        return calls(lambda: cluster.admit([100]))

    assert work(50) == work(2)


@pytest.mark.parametrize("size", [50, 100])
@pytest.mark.parametrize("sizes", [distinct(50), [100] * 50], ids=["distinct", "alike"])
def test_as_many_are_routed_as_there_are_reservations_without_a_pod_on_its_way(sizes, size):
    cluster = Reserved(sizes)
    cluster.seat(5)
    assert cluster.routed([size] * 47) == [True] * 45 + [False] * 2


def test_the_few_that_are_large_enough_are_found():
    cluster = Reserved([*distinct(50), 900, 901, 902], {"allocatePolicy": "Restricted"})
    assert cluster.routed([800] * 4) == [True, True, True, False]


def test_each_pod_of_a_burst_is_protected_by_the_reservation_of_its_size():
    cluster = Reserved(distinct(60), protect_owners=True)
    assert all(cluster.protected(distinct(60)))


def test_the_reservation_with_an_order_decides_on_protection():
    cluster = Reserved(distinct(60), protect_owners=True)
    unprotecting = {"labels": {names.ORDER: "1"}, "annotations": {names.PROTECT_OWNERS: "false"}}
    cluster.reserve("first", cpu(5000), **unprotecting)
    assert not any(cluster.protected(distinct(10)))


def test_a_pod_that_names_dibs_gets_no_protection_from_a_reservation_that_gives_none():
    cluster = Reserved(distinct(30), protect_owners=True)
    cluster.reserve("large", cpu(5000), allocateOnce=True, annotations={names.PROTECT_OWNERS: "false"})
    assert cluster.protected([5000, 100], schedulerName="dibs") == [False, True]


def test_choosing_among_equals_is_no_more_work_among_more_or_late_in_a_burst():
    few, many = Reserved([100] * 20), Reserved([100] * MANY)
    few.seat(5)
    many.seat(MANY - 15)
    assert calls(lambda: many.seat(10)) < 1.1 * calls(lambda: few.seat(10))


def test_a_burst_takes_the_oldest_first_and_equals_by_name():
    cluster = Reserved([100] * 3 * NODES)
    cluster.now -= 1
    cluster.reserve("older", cpu(100), on="n9", allocateOnce=True)
    assert cluster.seat(5) == ["older", "r000", "r001", "r002", "r003"]


def test_equal_reservations_are_tried_until_one_is_on_a_node_that_the_pod_allows():
    cluster = Reserved([100] * 3 * NODES)
    assert cluster.routed([100] * 4, nodeSelector={names.HOSTNAME: "n3"}) == [True, True, True, False]
