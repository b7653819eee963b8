"""A booking that has lost a part of its room keeps the rest, and takes back what returns."""

import pytest

from dibs.api import Role
from tests.builders import pod, reservation
from tests.fake.bookings import GPU, book, gpu_node
from tests.fake.cluster import merged
from tests.fake.failing_nodes import LOST, NO_ROOM, YES, FailingNodes


def booked(nodes=1, count=8, start=0, **spec):
    teams = FailingNodes(nodes, {GPU: count})
    assert teams.ask(book("x", count, start, 9, **{"allocateOnce": False} | spec)) == YES
    return teams


def waiting_stranger(teams):
    teams.add(pod("stranger", {GPU: 1}, namespace="batch"))
    teams.settle()


def later_stranger(teams, name, on):
    """A pod of a ReplicaSet that is bound a second from now."""
    teams.now += 1
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": "its", "controller": True}
    manifest = pod(name, {GPU: 1}, namespace="batch", nodeName=on)
    teams.add(merged(manifest, {"metadata": {"ownerReferences": [owner]}}))


def held(teams):
    """By node, the GPUs that holds keep."""
    holds = (pod for pod in teams.cache.pods.values() if pod.role is Role.HOLD and not pod.finished)
    return {hold.node: hold.requests[GPU] // 1000 for hold in holds}


def test_a_booking_that_is_one_gpu_short_before_its_start_gets_seven_and_then_the_eighth():
    teams = booked(start=1)
    teams.set_healthy_gpus("n1", 7)
    teams.reach(1)
    waiting_stranger(teams)
    assert teams.answer("x") == LOST and held(teams) == {"n1": 7}
    status = teams.record("x").status
    assert (status.available, status.missing) == (0, {GPU: "1"}) and not teams.record("x").ready
    assert teams.join("mine", count=7) == "n1"
    teams.set_healthy_gpus("n1", 8)
    assert teams.answer("x") == YES and teams.record("x").ready
    assert len(teams.own_pods()) == 1 and held(teams) == {"n1": 1} and not teams.cache.pods["stranger"].node


def test_a_booking_gets_its_gpus_back_after_a_reboot_as_they_come_even_while_dibs_is_away():
    teams = booked()
    waiting_stranger(teams)
    (hold,) = (pod for pod in teams.cache.pods.values() if pod.role)
    teams.patch(hold.uid, status={"phase": "Failed"})
    teams.set_healthy_gpus("n1", 0)
    assert teams.answer("x") == LOST and not held(teams)
    for count in (3, 8):
        teams.set_healthy_gpus("n1", count)
        teams.schedule()
        teams.restart()
        teams.settle()
        assert held(teams) == {"n1": count} and not teams.cache.pods["stranger"].node
    assert teams.answer("x") == YES and teams.record("x").ready


def test_the_room_of_an_owner_that_died_with_its_node_is_kept_until_the_node_is_back():
    teams = booked()
    teams.join("mine", count=8)
    waiting_stranger(teams)
    teams.terminate("mine")
    teams.power(False)
    teams.finish_leaving()
    teams.power(True)
    assert teams.answer("x") == YES and held(teams) == {"n1": 8} and not teams.cache.pods["stranger"].node


def test_the_rest_is_kept_from_reservations_and_newer_bookings_before_the_start():
    teams = booked(nodes=3, count=16, start=5)
    assert teams.ask(book("newer", 8, 5, 1, team="b")) == YES
    teams.delete("n1")
    assert (teams.answer("x"), teams.answer("newer")) == (YES, LOST)
    teams.delete("n2")
    teams.add(reservation("plain", {GPU: 8}, ttl="24h"))
    assert (teams.answer("x"), teams.answer("newer")) == (LOST, LOST) and not held(teams)
    teams.reach(5)
    assert teams.join("mine") == "n3"


@pytest.mark.parametrize("spec", [{"minAvailable": 2}, {"allocateOnce": True}])
def test_a_gang_holds_the_rest_but_takes_no_owner(spec):
    teams = booked(nodes=2, count=16, start=1, **spec)
    teams.delete("n1")
    teams.reach(1)
    teams.reach(2)
    assert held(teams) == {"n2": 8} and not teams.join("mine")


def test_a_spare_that_replaces_only_one_of_two_dead_nodes_goes_to_no_newer_booking():
    teams = booked(nodes=2, count=16)
    assert {teams.join("first"), teams.join("second")} == {"n1", "n2"}
    for name in ("n1", "n2"):
        teams.power(False, name)
    teams.add(gpu_node("n3"))
    assert teams.answer("x") == LOST and teams.ask(book("newer", 8, 0, 1, team="b")) == NO_ROOM
    assert teams.join("retry") == "n3"


def test_on_a_shared_node_the_newer_booking_keeps_what_the_older_leaves():
    teams = booked(count=4, each=4, start=1)
    teams.settle(1)
    assert teams.ask(book("newer", 4, 1, 9, team="b", each=4, allocateOnce=False)) == YES
    teams.set_healthy_gpus("n1", 7)
    teams.reach(1)
    assert (teams.answer("x"), teams.answer("newer")) == (YES, LOST)
    assert "delete hold" not in teams.settle(60) + teams.settle(60)
    assert teams.join("theirs", "b", 3) == teams.join("mine", count=4) == "n1"


def test_a_member_with_owners_clears_the_part_that_a_later_stranger_has_taken():
    teams = booked()
    assert teams.join("first", count=4) == teams.join("second", count=4) == "n1"
    teams.delete("second")
    later_stranger(teams, "stranger", "n1")
    teams.settle()
    assert teams.leaving() == ["stranger"]
    teams.add(pod("another", {GPU: 1}, namespace="batch"))
    teams.finish_leaving()
    assert teams.record("x").ready and held(teams) == {"n1": 4}


@pytest.mark.parametrize(("spec", "evicted"), [({}, ["stranger"]), ({"minAvailable": 2}, [])])
def test_the_nodes_that_are_left_are_cleared_only_if_an_owner_can_then_run(spec, evicted):
    teams = booked(nodes=2, count=16, start=1, **spec)
    later_stranger(teams, "stranger", "n1")
    later_stranger(teams, "on-cordoned", "n2")
    teams.set_healthy_gpus("n1", 7)
    teams.cordon(name="n2")
    noticed = [pod.name for pod in teams.cache.pods.values() if pod.leave_by]
    assert teams.answer("x") == LOST and noticed == evicted and not teams.leaving()
    teams.reach(1)
    assert teams.leaving() == evicted
    teams.finish_leaving()
    assert held(teams) == ({"n1": 7} if evicted else {})


def test_an_owner_carries_over_into_a_window_that_has_lost_another_node():
    teams = FailingNodes(2)
    assert teams.ask(book("first", 8, 0, 1, at_end="Evict", allocateOnce=False)) == YES
    assert teams.ask(book("second", 16, 1, 1, allocateOnce=False)) == YES
    assert teams.join("mine", count=1) == "n1"
    teams.delete("n2")
    waiting_stranger(teams)
    teams.reach(1)
    assert teams.answer("second") == LOST and held(teams) == {"n1": 7} and not teams.leaving()
