"""A member whose node dies or is cordoned while it has owners."""

import pytest

from dibs.api import names
from dibs.scheduling.accounting import shares
from tests.fake.bookings import GPU, book, gpu_node
from tests.fake.failing_nodes import LOST, NO_ROOM, YES, FailingNodes


def running(nodes=2, count=8, booked=8):
    """Team a has booked its whole limit, and its pod `first` runs on n1."""
    teams = FailingNodes(nodes, {GPU: booked})
    assert teams.ask(book("x", booked, 0, 9, allocateOnce=False)) == YES
    assert join(teams, "first", count) == "n1"
    return teams


def join(teams, name, count=8):
    return teams.join(name, count=count, priorityClassName=names.OWNER_CLASS)


def member(teams):
    (only,) = teams.cache.reservations.values()
    return only


def protected(teams):
    return sorted(
        pod.name for pod in teams.cache.pods.values() if pod.protected and pod.node and not pod.role
    )


@pytest.mark.parametrize("is_terminating", [False, True])
def test_a_retry_runs_on_the_spare_within_a_limit_that_is_just_the_booking(is_terminating):
    teams = running()
    if is_terminating:
        teams.terminate("first")
    teams.power(False)
    assert teams.answer("x") == YES and teams.nodes_of("x") == {"n2": 1}
    assert teams.ask(book("newer", 8, 0, 2, team="b")) == NO_ROOM
    assert join(teams, "retry") == "n2"
    assert protected(teams) == ["first", "retry"]
    assert teams.cache.admissions.admitted["a"][GPU] == 8000
    assert [owner.name for owner in member(teams).status.current_owners] == ["retry", "first"]


def test_owners_on_a_cordoned_node_count_against_the_member_until_they_stop():
    teams = running(count=1)
    teams.cordon()
    assert teams.answer("x") == YES and teams.own_pods() == [("hold", f"cpu 3600m, {GPU} 8", "n2")]
    assert "left 1 of its owners on n1, with 1 counting" in member(teams).message
    assert shares.of(teams.cache, member(teams).uid, None).used[GPU] == 1000
    assert join(teams, "seven", 7) == "n2"
    assert not join(teams, "ninth", 1)
    assert protected(teams) == ["first", "seven"] and not teams.leaving()
    teams.terminate("first")
    teams.settle()
    assert teams.cache.pods["ninth"].node == "n2"


def test_an_owner_with_a_long_grace_period_counts_until_it_is_gone():
    teams = running(count=1)
    teams.patch("first", spec={"terminationGracePeriodSeconds": 86400})
    teams.terminate("first")
    teams.settle()
    teams.cordon()
    assert teams.own_pods() == [("hold", f"cpu 3600m, {GPU} 8", "n2")]
    assert not join(teams, "retry")
    teams.finish_leaving()
    assert teams.cache.pods["retry"].node == "n2"


def test_an_owner_that_comes_back_to_life_counts_again_and_keeps_its_protection_and_its_node():
    teams = running()
    teams.power(False)
    assert join(teams, "retry") == "n2"
    teams.power(True)
    assert protected(teams) == ["first"] and teams.cache.admissions.admitted["a"][GPU] == 16000
    assert teams.ask(book("newer", 8, 1, 2, team="b")) == NO_ROOM


@pytest.mark.parametrize("count", [1, 8])
def test_an_idle_member_goes_back_to_its_owners_and_frees_the_spare(count):
    teams = running(count=count)
    teams.cordon()
    assert member(teams).node == "n2"
    teams.cordon(on=False)
    assert member(teams).ready and teams.nodes_of("x") == {"n1": 1}
    assert teams.own_pods() == [("hold", "cpu 3600m" + f", {GPU} 7" * (count == 1), "n1")]
    assert teams.ask(book("newer", 8, 0, 2, team="b")) == YES


def test_a_member_stays_on_the_spare_while_the_rest_of_its_old_room_is_taken():
    teams = running(count=1)
    teams.cordon()
    teams.run("stranger", "n1", 1)
    teams.cordon(on=False)
    assert join(teams, "second", 7) == "n2"
    teams.delete("second")
    teams.settle()
    assert member(teams).ready and member(teams).node == "n2"


def test_a_member_with_no_spare_stays_and_takes_the_first_node_that_comes():
    teams = running(nodes=1)
    teams.power(False)
    assert teams.answer("x") == LOST and member(teams).node == "n1"
    teams.add(gpu_node("n2"))
    assert teams.answer("x") == YES and join(teams, "retry") == "n2"


def test_of_two_members_on_a_node_that_has_shrunk_only_one_leaves():
    teams = FailingNodes(2)
    assert teams.ask(book("x", 8, 0, 9, each=4, allocateOnce=False)) == YES
    assert [join(teams, name, 3) for name in ("first", "second")] == ["n1", "n1"]
    teams.set_healthy_gpus("n1", 7)
    assert teams.answer("x") == YES
    assert sorted(member.node for member in teams.cache.reservations.values() if member.ready) == ["n1", "n2"]


def test_a_move_is_finished_after_a_restart_halfway():
    for steps in range(4, 10, 2):
        teams = running(count=1)
        teams.patch("n1", spec={"unschedulable": True})
        for _ in range(steps):
            teams.step()
        teams.restart()
        assert join(teams, "second", 7) == "n2" and teams.own_pods() == [
            ("hold", f"cpu 3600m, {GPU} 1", "n2")
        ]
