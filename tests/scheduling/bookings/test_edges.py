"""The lead time and the end of a window."""

import pytest

from dibs.api import names
from dibs.cli.why import sets_and_queues
from dibs.scheduling.calendar import answers
from tests.builders import booking, pod, reservation_set
from tests.fake.bookings import GPU, HOUR, TENTATIVE, Teams, book, gpus, window
from tests.fake.cluster import START, budget, merged, thing


def wait_for_room(teams, count, each=1):
    teams.add(*(pod(f"waits-{n}", {GPU: each}, namespace="batch") for n in range(count)))


def running(teams, prefix):
    return [name for name, each in teams.cache.pods.items() if name.startswith(prefix) and each.node]


def test_in_the_lead_time_pods_finish_and_none_takes_their_place():
    teams = Teams(1)
    for number in range(8):
        teams.run(f"old-{number}", "n1", 1)
    teams.ask(book("x", 8, 2, 1, each=1, lead="1h"))
    wait_for_room(teams, 3)
    teams.reach(1)
    for number in range(8):
        assert teams.record("x").status.available == number and teams.leaving() == []
        teams.delete(f"old-{number}")
        teams.settle(400)
    assert teams.record("x").ready and running(teams, "waits") == []


def test_with_preemption_each_pod_is_evicted_as_late_as_its_grace_period_allows_and_no_more_than_needed():
    teams = Teams(1, preemption_enabled=True)
    teams.run("slow", "n1", 2, terminationGracePeriodSeconds=600)
    teams.run("quick", "n1", 2, terminationGracePeriodSeconds=10)
    teams.run("important", "n1", 4, priority=5)
    teams.ask(book("x", 4, 2, 1, each=1, lead="1h"))
    teams.reach(1)
    for before, leaving in ((603, []), (602, ["slow"]), (13, ["slow"]), (12, ["quick", "slow"])):
        teams.now = START + 2 * HOUR - before
        teams.settle()
        assert teams.leaving() == leaving
    teams.finish_leaving()
    assert teams.record("x").ready and teams.leaving() == []


@pytest.mark.parametrize(
    "fields",
    [
        {"labels": {names.DISABLE_PREEMPTIBLE: "true"}},
        {"labels": {"app": "guarded"}},
        {"priority": 101},
        {"namespace": "a"},
    ],
)
def test_if_one_node_cannot_be_cleared_nobody_is_evicted_and_it_says_so_beforehand(fields):
    teams = Teams(2, preemption_enabled=True)
    teams.patch("a", spec={"maxPriority": 100})
    teams.add(merged(budget("guarded", 0), {"metadata": {"namespace": "batch"}}))
    teams.patch("all", spec={"minNotice": "0s"})
    teams.run("stays", "n1", **fields)
    teams.run("could-go", "n2")
    assert teams.ask(book("x", 16, 2, 1, lead="5m")) == TENTATIVE
    assert teams.says("x", "Blocked").endswith(
        ": stays" if "namespace" in fields else ": pods of other namespaces"
    )
    teams.reach(2)
    assert teams.leaving() == []
    teams.delete("stays")
    teams.settle()
    assert teams.leaving() == ["could-go"]
    teams.finish_leaving()
    assert teams.record("x").ready and teams.says("x", "Blocked") == ""


@pytest.mark.parametrize("shielded_at", [0, 1, 1.5])
def test_it_takes_a_node_that_it_can_clear(shielded_at):
    teams = Teams(2, preemption_enabled=True)
    teams.run("first", "n1")
    teams.run("second", "n2")
    for hours in (0, 1, 1.5):
        teams.now = START + hours * HOUR
        if hours == shielded_at:
            teams.patch("first", metadata={"labels": {names.DISABLE_PREEMPTIBLE: "true"}})
        if not hours:
            teams.add(book("x", 8, 2, 1, lead="1h"))
        teams.reach(hours)
        assert shielded_at or teams.says("x", "Blocked") == ""
    teams.reach(2)
    assert teams.leaving() == ["second"]
    teams.finish_leaving()
    assert teams.record("x").ready and teams.nodes_of("x") == {"n2": 1}


def test_it_is_not_called_blocked_while_another_node_has_room_for_it():
    teams = Teams(2)
    teams.ask(book("x", 8, 2, 1))
    teams.run("ours", "n1", 1, "a")
    assert teams.answer("x")[0] == "True" and teams.says("x", "Blocked") == ""
    assert teams.ask(book("y", 8, 2, 1, "b")) == TENTATIVE and teams.says("x", "Blocked") == ""
    teams.delete("y")
    teams.reach(2)
    assert teams.record("x").ready and teams.nodes_of("x") == {"n2": 1}


@pytest.mark.parametrize("end", ["idle", "used"])
def test_once_it_has_ended_early_it_says_that_nothing_is_booked(end):
    teams = Teams(2)
    teams.add(book("x", 8, 0, 9, idleTimeout="1h"), reservation_set("set", gpus(8), schedule=window(0, 1)))
    teams.settle()
    if end == "used":
        teams.join("owner")
        assert teams.says("x") == "Room is booked for its window"
        teams.delete("owner")
    teams.reach(1.1)
    assert teams.says("x") == teams.says("set") == answers.OVER


def test_it_names_only_its_own_teams_pods():
    teams = Teams(1)
    teams.run("ours", "n1", 4, "a")
    teams.run("secret", "n1", 4)
    teams.add(pod("harmless", {"cpu": "100m"}, namespace="a", nodeName="n1"))
    teams.ask(book("x", 8, 2, 1))
    assert teams.says("x", "Blocked").endswith(": ours, pods of other namespaces")


@pytest.mark.parametrize("kind", ["Booking", "ReservationSet"])
@pytest.mark.parametrize(
    ("template", "priority", "evicted"),
    [
        ({}, 100, ["batch"]),
        ({}, 101, []),
        ({"preemptionPolicy": "Never"}, 0, []),
        ({"priorityClassName": "polite"}, 0, []),
    ],
)
def test_a_booking_and_a_scheduled_set_evict_by_the_same_rule(kind, template, priority, evicted):
    teams = Teams(1, preemption_enabled=True)
    teams.patch("a", spec={"maxPriority": 100})
    teams.add(thing("PriorityClass", "polite", value=50, preemptionPolicy="Never"))
    teams.run("batch", "n1", priority=priority)
    work, schedule = gpus(8, template=template), window(2, 1, "1h")
    if kind == "Booking":
        manifest = booking("x", work, namespace="a", schedule=schedule)
    else:
        manifest = reservation_set("x", work, labels={names.QUEUE: "a"}, schedule=schedule)
    assert teams.ask(manifest) == (("True", "Confirmed") if evicted else TENTATIVE)
    teams.reach(1)
    assert teams.leaving() == []
    teams.reach(2)
    assert teams.leaving() == evicted


@pytest.mark.parametrize("team", ["a", "b"])
@pytest.mark.parametrize(("once", "used"), [(True, True), (False, True), (False, False)])
def test_back_to_back_no_waiting_pod_gets_in_between(once, used, team):
    teams = Teams(2, limit={GPU: 16})
    second = book("second", 16, 1, 1, team, owners=[{"labelSelector": {"matchLabels": {"job": "next"}}}])
    teams.add(book("first", 16, 0, 1, at_end="Evict", allocateOnce=once), second)
    teams.settle()
    owners = [name for name in ("one", "two") if used and teams.join(name)]
    wait_for_room(teams, 4, each=4)
    done = teams.reach(1)
    closed = [place for place, each in enumerate(done) if each == f"bridge cpu 3600m, {GPU} 8"][1]
    assert not {"DeleteAll", "EvictOwners"} & set(done[:closed]) and teams.leaving() == owners
    teams.finish_leaving()
    assert teams.record("second").ready and running(teams, "waits") == []


def test_owners_are_warned_and_an_extension_moves_their_end_even_after_all_members_were_used():
    teams = Teams(1)
    teams.ask(book("x", 8, 0, 1, at_end="Evict"))
    teams.join("owner")
    assert teams.record("x").phase == "Succeeded" and teams.ask(book("y", 8, 0, 1))[1] == "NoRoom"
    assert "WarnOwners" not in teams.reach(0.5) and "WarnOwners" in teams.reach(0.9)
    teams.patch("x", spec={"schedule": {"duration": "5h"}})
    teams.reach(4)
    teams.restart()
    assert "WarnOwners" in teams.reach(4.9) and teams.leaving() == []
    teams.reach(5)
    assert teams.leaving() == ["owner"]


@pytest.mark.parametrize("edit", [{"duration": "5h"}, {"atEnd": "Keep"}, None])
def test_a_warning_that_no_longer_holds_is_withdrawn(edit):
    teams = Teams(1)
    teams.ask(book("x", 8, 0, 1, at_end="Evict"))
    teams.join("owner")
    assert "WarnOwners" in teams.reach(0.9)
    teams.patch("x", spec={"schedule": edit}) if edit else teams.delete("x")
    assert teams.settle().count("WithdrawWarnings") == 1
    teams.reach(1.1)
    assert teams.leaving() == []


@pytest.mark.parametrize("escape", ["delete", "move"])
def test_a_queues_evict_holds_whatever_is_done_to_the_booking(escape):
    teams = Teams(1)
    teams.patch("all", spec={"atEnd": "Evict"})
    teams.ask(book("x", 8, 0, 1))
    teams.join("owner")
    teams.delete("x") if escape == "delete" else teams.patch("x", spec={"schedule": window(100, 1)})
    teams.reach(0.9)
    assert teams.leaving() == []
    teams.reach(1)
    assert teams.leaving() == ["owner"]


def test_owners_that_overstay_count_against_their_queue_and_the_next_team_is_told():
    teams = Teams(3, limit={GPU: 8})
    teams.add(book("x", 8, 0, 1), book("own", 8, 2, 1), book("next", 8, 1, 1, "b"))
    teams.settle()
    assert teams.record("next").condition("Blocked").reason == "MayOverstay"
    teams.join("owner")
    teams.reach(1)
    assert teams.leaving() == [] and teams.admit().admitted["a"][GPU] == 8000
    assert teams.ask(book("more", 8, 50, 1)) == ("False", "OverLimit") and teams.says("more").endswith(
        "left: owner"
    )
    assert teams.says("own", "Blocked").endswith("count in queue a: owner")
    (listed,) = sets_and_queues.of_queue(teams.cache, teams.cache.queues["a"], teams.now)["admitted"]
    assert listed["name"].startswith("owners that overstay reservationset/a-x-")
    teams.reach(2)
    assert teams.record("own").reason == "OverLimit" and teams.record("own").status.missing[GPU] == "8"
    teams.join("waits")
    assert teams.scheduler.result("waits").message == "booking own is not assembled (OverLimit)"
    teams.delete("waits")
    teams.delete("owner")
    assert teams.answer("more")[0] == "True" and teams.record("own").ready


def test_with_preemption_the_next_window_evicts_an_owner_that_overstays():
    teams = Teams(1, preemption_enabled=True)
    teams.add(book("x", 8, 0, 1), book("next", 8, 2, 1, "b", lead="30m"))
    teams.settle()
    teams.join("owner")
    teams.reach(1.5)
    assert teams.leaving() == []
    teams.reach(2)
    assert teams.leaving() == ["owner"]


def test_idle_time_counts_from_the_start_or_the_last_owner_and_frees_the_calendar():
    teams = Teams(1)
    teams.add(book("x", 8, 2, 20, lead="2h", idleTimeout="1h", allocateOnce=False), book("y", 8, 10, 1, "b"))
    for hours in (0, 2, 2.9):
        teams.reach(hours)
    assert teams.join("owner") == "n1"
    teams.reach(5)
    teams.delete("owner")
    teams.settle()
    teams.restart()
    teams.reach(5.9)
    assert teams.record("x").ready and teams.answer("y")[0] == "False"
    teams.reach(6.1)
    assert (teams.record("x").phase, teams.record("x").reason) == ("Expired", "Idle")
    assert teams.own_pods() == [] and teams.answer("y")[0] == "True"


def test_a_recurring_booking_gives_up_only_the_idle_window():
    teams = Teams(1)
    schedule = {"cron": "0 9 * * *", "timeZone": "UTC", "duration": "8h", "leadTime": "0s"}
    teams.add(booking("x", gpus(8), namespace="a", schedule=schedule, idleTimeout="1h"))
    teams.add(book("today", 8, 5, 1, "b"), book("tomorrow", 8, 29, 1, "b"))
    teams.reach(1)
    teams.reach(2.1)
    assert teams.record("x").reason == "Idle" and teams.own_pods() == []
    assert (teams.answer("today")[0], teams.answer("tomorrow")[0]) == ("True", "False")
    teams.reach(25)
    assert teams.record("x").ready
