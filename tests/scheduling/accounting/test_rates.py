"""What counts as reserved and used, after each of the controllers' writes."""

import pytest

from dibs.api import Role, names
from dibs.model.custom_resource import instant
from dibs.scheduling.accounting.rates import Rates
from tests.builders import owner, queue, reservation, reservation_set, task
from tests.fake.cluster import START, node, with_port
from tests.fake.simulation import Simulation


class Watched(Simulation):
    """`seen` has each change of the rates, as the (reserved, used) of each key."""

    def __init__(self, *manifests, **options):
        self.seen = [{}]
        super().__init__(node("n1", {"cpu": "8", "memory": "8Gi"}), *manifests, **options)

    def restart(self):
        super().restart()
        self.rates = Rates(self.cache)
        self._look(*self.cache.pods.of_holder)
        self.cache.pods.listeners.append(lambda old, new: self._look((new or old).holder))
        self.cache.reservations.listeners.append(lambda old, new: self._look((new or old).uid))

    def _look(self, *holders):
        for uid in filter(None, holders):
            self.rates.update(uid)
        now = {key[:3]: self.rates.of(key)[:2] for key in self.rates.keys()}  # noqa: SIM118
        if now != self.seen[-1]:
            self.seen.append(now)

    def history(self, key=("", "default", "cpu")):
        assert {each for rates in self.seen for each in rates} == {key}
        return [rates.get(key) for rates in self.seen[1:]]


@pytest.mark.parametrize("linger", [0, 1])
def test_an_owner_comes_and_goes_with_no_dip_and_no_double_count(linger):
    cluster = Watched(with_port(reservation("r", {"cpu": 4}, allocateOnce=False)), linger=linger)
    cluster.settle()
    cluster.settle(2)
    cluster.add(owner("o", {"cpu": 3, "memory": "1Gi"}))
    cluster.settle()
    cluster.settle(2)
    cluster.terminate("o")
    cluster.settle()
    cluster.delete("o")
    cluster.settle()
    cluster.delete("r")
    cluster.settle(2)
    assert cluster.history() == [(4, 0), (4, 3), (4, 0), None]


def test_a_reservation_that_waits_for_room_counts_for_nothing():
    cluster = Watched(reservation("r", {"cpu": 9}), reservation("gathers", {"cpu": 9}, preAllocation=True))
    cluster.settle()
    assert cluster.seen == [{}]


def test_a_lost_hold_is_not_reserved_even_while_an_owner_leaves_under_a_bridge():
    cluster = Watched(reservation("r", {"cpu": 4}, allocateOnce=False), owner("o", {"cpu": 1}))
    cluster.settle()
    cluster.delete(cluster.the(Role.HOLD).uid)
    cluster.terminate("o")
    cluster.run_until("low bridge cpu 1")
    assert cluster.history()[-1] == (1, 1)


def test_an_owner_counts_up_to_the_amount_and_until_a_plain_reservation_ends():
    where = {"labels": {names.QUEUE: "q"}, "template_metadata": {"namespace": "team"}}
    cluster = Watched(queue("q"), reservation("r", {"cpu": 2}, **where))
    cluster.settle()
    cluster.add(owner("o", {"cpu": 3}))
    cluster.settle()
    assert cluster.history(("q", "team", "cpu")) == [(2, 0), (2, 2), None]


def scheduled(**spec):
    labels = {names.BOOKING_NAMESPACE: "team"}
    schedule = {"startsAt": instant(START), "duration": "1h", "leadTime": "0s"}
    made = reservation_set("s", task("work", 2, {"cpu": 2}), labels=labels, schedule=schedule, **spec)
    cluster = Watched(made)
    cluster.settle()
    cluster.add(owner("o", {"cpu": 2, "memory": "1Gi"}, namespace="team"))
    cluster.settle()
    return cluster


@pytest.mark.parametrize("once", [True, False])
def test_an_owner_of_a_scheduled_set_counts_for_as_long_as_it_runs(once):
    cluster = scheduled(allocateOnce=once)
    cluster.settle(3600)
    for uid in list(cluster.cache.reservations):
        cluster.delete(uid)
    cluster.restart()
    cluster.delete("s")
    cluster.patch("o", metadata={"labels": {"changed": "yes"}})
    cluster.patch("o", status={"phase": "Succeeded"})
    assert cluster.history(("", "team", "cpu")) == [(2, 0), (4, 0), (4, 2), (2, 2), None]


def test_a_new_leader_counts_the_requests_of_an_owner_whose_set_is_gone():
    cluster = scheduled()
    for uid in ["s", *cluster.cache.reservations]:
        cluster.delete(uid)
    cluster.settle()
    cluster.restart()
    assert cluster.seen[-1] == {("", "team", "cpu"): (2, 2), ("", "team", "memory"): (2**30, 2**30)}
