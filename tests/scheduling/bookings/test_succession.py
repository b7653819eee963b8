"""One window hands over to the next, while pods wait for every GPU."""

import pytest

from tests.builders import pod, reservation
from tests.fake.bookings import GPU, HOUR, Teams, book, gpus, window
from tests.fake.cluster import START, merged

EDGE = START + HOUR


class Edge(Teams):
    """Team a has n1 for the first hour and team b for the second, within one limit."""

    def __init__(self, count=8, **first):
        super().__init__(1)
        self.has_scheduler = True
        self.patch("all", spec={"limit": {GPU: 8}})
        self.add(
            book("first", count, 0, 1, each=count, at_end="Evict", **first), book("second", 8, 1, 1, "b")
        )
        self.settle()

    def schedule(self):
        if self.has_scheduler:
            super().schedule()

    def _plans(self):
        """The second window's workers come last, which is the worst for it."""
        second = self.cache.sets.of_booking.get("second")
        its = {second.uid, *self.cache.reservations.members[second.uid]} if second else ()
        return sorted(super()._plans(), key=lambda plan: plan[0] in its)

    def crowd(self):
        self.add(pod("waits", {GPU: 1}, namespace="batch"))
        self.settle()

    def is_handed_over(self):
        self.finish_leaving()
        self.settle(3)
        return self.record("second").ready and not self.cache.pods["waits"].node


def test_after_an_outage_nothing_changes_hands_until_kube_scheduler_follows_the_pods_again():
    teams = Edge()
    teams.join("owner")
    teams.crowd()
    for _ in range(2):
        teams.cache.pods.keep_only(set(teams.cache.pods), teams.version)
    teams.has_scheduler = False
    teams.reach(1)
    teams.settle(60)
    assert not teams.leaving()
    teams.has_scheduler = True
    teams.settle()
    assert teams.is_handed_over() and not teams.cache.pods.relisted_at


@pytest.mark.parametrize(("once", "used"), [(True, 8), (False, 4), (False, 0)])
def test_nobody_gets_in_between_however_late_dibs_comes_to_the_edge(once, used):
    teams = Edge(allocateOnce=once)
    assert not used or teams.join("owner", count=used)
    teams.crowd()
    teams.now = EDGE + 60
    while teams.step():
        teams.now += 10  # Each write takes long, and an evicted owner is gone at once.
        if teams.leaving():
            teams.delete("owner")
    assert teams.is_handed_over()


def test_the_next_window_starts_while_kube_scheduler_is_away():
    teams = Edge(allocateOnce=False)
    teams.join("owner", count=4)
    teams.crowd()
    teams.has_scheduler = False
    teams.reach(1)
    assert teams.leaving() == ["owner"] and teams.is_handed_over()


def test_a_window_that_waits_for_its_successor_has_ended_and_takes_no_owner():
    teams = Edge(count=4, allocateOnce=False)
    teams.join("owner", count=2)
    teams.has_scheduler = False  # One of the next members finds room, and waits for kube-scheduler's answer.
    teams.patch("second", spec={"tasks": [gpus(8, 4)]})
    teams.reach(1)
    teams.reach(1.2)
    assert teams.record("first").phase == "Expired"
    assert ("hold", f"cpu 1800m, {GPU} 2", "n1") in teams.own_pods()
    assert not teams.join("late", count=2) and teams.leaving() == []
    teams.has_scheduler = True
    teams.settle()
    assert teams.leaving() == ["owner"]


@pytest.mark.parametrize("once", [True, False])
@pytest.mark.parametrize("after", [-5, 0, 60])
def test_an_owner_that_finishes_by_itself_at_the_edge_leaves_its_room_to_the_next_window(once, after):
    teams = Edge(allocateOnce=once)
    teams.join("owner")
    teams.crowd()
    teams.now = EDGE - 10
    teams.settle()
    teams.now = EDGE + after
    teams.patch("owner", status={"phase": "Succeeded"})
    teams.settle()
    teams.reach(1.1)
    assert teams.is_handed_over() and teams.own_pods() == [("hold", f"cpu 3600m, {GPU} 8", "n1")]


def test_without_a_successor_no_room_is_covered():
    teams = Edge()
    teams.join("owner")
    teams.delete("second")
    teams.now = EDGE - 10
    teams.settle()
    assert teams.own_pods() == []


@pytest.mark.parametrize("ttl", ["1h", "0s"])
def test_a_reservation_that_expires_or_gives_way_keeps_its_hold_until_the_window_has_closed_the_node(ttl):
    teams = Edge()
    teams.delete("first")
    teams.patch("all", spec={"limit": None})
    teams.add(reservation("r", {GPU: 8}, ttl=ttl))
    teams.settle()
    teams.crowd()
    teams.now = EDGE + 60
    teams.settle()
    assert teams.is_handed_over()


@pytest.mark.parametrize("obstacle", ["ask", "bridge", "cordon"])
def test_a_successor_that_cannot_close_the_node_keeps_nobody_waiting(obstacle):
    teams = Edge(allocateOnce=False)
    teams.join("owner", count=4)
    teams.client.refused_roles = {obstacle}
    teams.patch("n1", spec={"unschedulable": obstacle == "cordon"})
    teams.reach(1)
    assert teams.leaving() == ["owner"] and "hold" not in [role for role, _, _ in teams.own_pods()]


def test_the_replacement_of_an_evicted_owner_gives_the_room_back_after_a_gap():
    teams = Edge()
    teams.patch("second", spec={"schedule": window(2, 1, "5m")})
    teams.join("owner")
    teams.reach(1)
    teams.finish_leaving()
    made_by = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "r", "uid": "r", "controller": True}
    teams.add(merged(pod("again", {GPU: 8}, namespace="a"), {"metadata": {"ownerReferences": [made_by]}}))
    teams.settle()
    assert teams.cache.pods["again"].node and teams.answer("second")[0] == "True"
    teams.crowd()
    teams.reach(1.95)
    teams.reach(2 - 30 / HOUR)
    assert teams.leaving() == ["again"] and teams.is_handed_over()
