"""What the commands, the free amount and the metrics show while pods stand in a booking's way."""

import asyncio

import pytest

from dibs.api import names
from dibs.cli.calendar import agenda
from dibs.cli.calendar import view as calendar_view
from dibs.cli.snapshot import Snapshot
from dibs.cli.top import usage
from dibs.cli.top import view as top_view
from dibs.cli.why import bookings, sets_and_queues, view
from dibs.control.bookings import free as publisher
from dibs.control.controllers.reservation_queue import ALL
from dibs.control.metrics import Metrics
from dibs.model.bookings.outlook import Outlook
from dibs.scheduling.calendar import free
from tests.builders import pod
from tests.fake.bookings import GPU, HOUR, Teams, book, cron
from tests.fake.cluster import START, FakeCluster
from tests.fake.maintenance import Maintained, down

TENTATIVE = ("Unknown", "Tentative")


@pytest.fixture
def waiting():
    """The booking x of team a waits for one pod of its own and one of another namespace."""
    teams = Teams(1)
    teams.run("ours", "n1", 1, namespace="a", activeDeadlineSeconds=3 * HOUR)
    teams.run("secret", "n1", 1, activeDeadlineSeconds=2 * HOUR)
    assert teams.ask(book("x", 8, 1, 1)) == TENTATIVE
    return teams


def as_administrator(teams):
    return Snapshot(FakeCluster(*teams.objects.values()).cache, [], [])


def as_team(teams, namespace):
    own = (made for made in teams.objects.values() if made["metadata"].get("namespace") == namespace)
    return Snapshot(FakeCluster(*own).cache, [], [], namespace)


def explained(seen, name="x"):
    return view.of_booking(bookings.of_booking(seen, seen.cache.bookings[name], START)).plain


def test_an_administrator_is_told_all_pods_in_the_way_and_a_team_its_own(waiting):
    whole, own = explained(as_administrator(waiting)), explained(as_team(waiting, "a"))
    assert "ours, batch/secret" in whole and "other namespaces" not in whole
    assert f"batch/secret     n1     {GPU} 1" in whole
    assert "ours, pods of other namespaces" in own and "secret" not in own
    assert "First firm:" in own


def test_an_administrator_is_told_which_overstayers_take_a_limit():
    teams = Teams(2)
    teams.patch("all", spec={"limit": {GPU: 8}})
    teams.ask(book("earlier", 8, 0, 1, team="b", allocateOnce=False))
    teams.join("late", team="b", terminationGracePeriodSeconds=HOUR)
    teams.reach(2)
    teams.ask(book("x", 8, 3, 1))
    assert "pods of other namespaces" in teams.says("x")
    seen = as_administrator(teams)
    assert (
        bookings.of_booking(seen, seen.cache.bookings["x"], teams.now)["confirmed"]["message"].count("b/late")
        == 1
    )


def test_top_and_a_waiting_owner_say_that_the_booking_is_tentative(waiting):
    waiting.add(pod("early", {GPU: 8}, namespace="a", schedulerName="dibs", labels={names.BOOKING: "x"}))
    seen = as_team(waiting, "a")
    row = top_view.render(usage.with_bookings(seen, None, START), START).plain.splitlines()[1]
    assert "Scheduled, Tentative" in row and "starts in 1h0m" in row
    assert ", and it is tentative: " in bookings.of_pod(seen, waiting.objects["early"], START)["message"]


def test_a_notice_is_explained_and_only_an_administrator_learns_the_booking():
    teams = Teams(1, preemption_enabled=True)
    teams.run("stranger", "n1")
    teams.ask(book("x", 8, 1, 1, lead="5m"))
    whole, own = (
        view.of_pod(bookings.of_pod(seen, teams.objects["stranger"], START)).plain
        for seen in (as_administrator(teams), as_team(teams, "batch"))
    )
    assert "Notice:         dibs evicts it at " in own and "booked for a window in the calendar" in own
    assert "booked for booking x of a" in whole


def pods_in_the_way(teams):
    metrics = Metrics(teams.cache, lambda: True)
    asyncio.run(metrics.count())
    (family,) = (family for family in metrics.collect() if family.name == "dibs_pods_in_the_way")
    return {tuple(sample.labels.values()): sample.value for sample in family.samples}


def test_the_metric_of_the_alert_counts_the_pods_until_they_have_gone(waiting):
    assert pods_in_the_way(waiting) == {("a", "a", "Booking", "x"): 2}
    waiting.delete("ours")
    waiting.delete("secret")
    assert (waiting.answer("x"), pods_in_the_way(waiting)) == (("True", "Confirmed"), {})


def test_a_queue_that_never_evicts_raises_no_alert_by_itself():
    teams = Teams(1)
    teams.patch("all", spec={"evict": "Never"})
    assert (teams.ask(book("x", 8, 1, 1)), pods_in_the_way(teams)) == (TENTATIVE, {})


@pytest.mark.parametrize(
    ("spec", "mode", "saying"),
    [
        ({}, "Later", "(the default): a window evicts only pods that came after its request"),
        (
            {"evict": "Any", "minNotice": "1h"},
            "Any",
            "(a rule of queue all): a window may also evict pods that were there first, after a notice of 1h",
        ),
    ],
)
def test_a_queue_shows_the_rule_on_evictions_that_applies_to_it(spec, mode, saying):
    teams = Teams(1)
    teams.patch("all", spec=spec)
    asyncio.run(teams.queues.reconcile(ALL))
    shown = view.of_queue(sets_and_queues.of_queue(teams.cache, teams.cache.queues["a"], START)).plain
    assert teams.objects["a"]["status"]["evict"] == mode and f"{mode} {saying}" in shown


def published(teams, stored=None):
    outlook = free.to_publish(stored, asyncio.run(publisher.add_up(teams.cache, teams.now)))
    return outlook and Outlook.model_validate_json(outlook.model_dump_json(exclude_none=True))


def free_gpus(teams):
    """The firm and the tentative amounts of the next day, in order."""
    steps = agenda.report(teams.cache, published(teams), START, START + 24 * HOUR)["free"]
    return [(step["firm"][GPU], step["tentative"][GPU]) for step in steps]


def test_unbooked_room_with_pods_on_it_is_not_called_free():
    teams = Teams(2)
    teams.run("endless", "n1", 2)
    teams.run("ending", "n2", 4, activeDeadlineSeconds=HOUR)
    assert free_gpus(teams) == [("10", "6"), ("14", "2")]
    report = agenda.report(teams.cache, published(teams), START, START + 24 * HOUR)
    shown = calendar_view.render(report, [START, START + 24 * HOUR], GPU, calendar_view.ASCII).plain
    assert "\n(in use)  444111" in shown and "\nFREE   IN USE   FROM" in shown and "\n10     6   " in shown


@pytest.mark.parametrize(("evicting", "amounts"), [("a", ("2", "6")), ("all", ("8", "0"))])
def test_room_is_firm_only_if_every_team_could_evict_the_pods_on_it(evicting, amounts):
    teams = Teams(1)
    teams.patch(evicting, spec={"evict": "Any"})
    teams.run("stranger", "n1", 6)
    assert free_gpus(teams) == [amounts]


def test_the_free_amount_is_written_again_for_a_pod_but_not_for_time_alone():
    teams = Teams(1)
    empty = published(teams)
    teams.run("stranger", "n1", 6, activeDeadlineSeconds=5 * HOUR)
    in_use = published(teams, empty)
    teams.now += HOUR
    assert in_use.firm and published(teams, in_use) is None
    teams.delete("stranger")
    assert published(teams, in_use).firm is None


def test_a_tentative_schedule_does_not_hide_its_lost_window():
    teams = Maintained(1)
    teams.run("stranger", "n1")
    teams.ask(cron("nightly", "0 18 * * *", "1h"))
    teams.apply(down("m", "n1", start=10 + 24))
    seen = as_team(teams, "a")
    assert "Tentative, WindowLost" in top_view.render(usage.with_bookings(seen, None, START), START).plain
    windows = agenda.report(seen.cache, None, START, START + 72 * HOUR)["windows"]
    assert [(window["tentative"], window["reason"]) for window in windows] == [
        (True, "Tentative"),
        (False, "WindowLost"),
        (False, "NotYet"),
    ]
