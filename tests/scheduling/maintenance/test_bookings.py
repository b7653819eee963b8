"""Bookings beside maintenance: who gets the room, what the status lists, and what teams see."""

import asyncio

from dibs.control.bookings import free as publisher
from dibs.model.bookings.outlook import Outlook
from dibs.scheduling.calendar import free
from tests.builders import reservation
from tests.fake.bookings import GPU, HOUR, at, book, cron
from tests.fake.cluster import START, maintenance
from tests.fake.maintenance import Maintained, down


def test_a_booking_gets_the_free_node_before_a_reservation_does():
    cluster = Maintained(3)
    cluster.ask(book("b", 8, 9, 2))
    cluster.apply(reservation("r", {GPU: 8}))
    cluster.add(down("m", *cluster.nodes_of("b"), cluster.phase()[2]))
    assert cluster.next_action().recheck
    cluster.settle()
    assert (cluster.answer("b"), cluster.state()[2]) == (("True", "Confirmed"), {"r": "NoRoom"})


def test_a_booking_that_is_held_but_idle_moves_without_losing_its_confirmation():
    cluster = Maintained(2)
    cluster.ask(book("b", 8, 1, 20))
    cluster.reach(1)
    cluster.add(down("m", "n1"))
    while cluster.step():
        assert cluster.cache.sets.of_booking["b"].confirmed
    cluster.settle()
    assert (cluster.own_pods(), cluster.state()[1]) == ([("hold", f"cpu 3600m, {GPU} 8", "n2")], "Clear")


def test_a_member_waits_for_its_own_node_rather_than_take_one_that_is_due():
    cluster = Maintained(2)
    cluster.apply(down("m", "n1"))
    cluster.ask(book("b", 8, 1, 20))
    cluster.run("stranger", "n2")
    cluster.reach(1)
    assert "n1" not in {node for _, _, node in cluster.own_pods()}


def test_a_booking_whose_pods_run_is_listed_and_the_status_then_rests():
    cluster = Maintained(2)
    cluster.ask(book("b", 8, 1, 20))
    cluster.reach(1)
    assert cluster.join("train") == "n1"
    cluster.apply(down("m", "n1"))
    cluster.reach(11)
    stored = cluster.objects["m"]
    row = {"kind": "Booking", "namespace": "a", "name": "b", "reason": "InUse", "at": at(10)}
    assert (stored["status"]["displaced"], cluster.leaving()) == ([row], [])
    cluster.settle(5)
    assert cluster.objects["m"] == stored


def test_a_recurring_booking_is_listed_with_the_window_that_it_loses():
    cluster = Maintained(1)
    cluster.ask(cron("nightly", "0 18 * * *", "1h"))
    cluster.apply(down("m", "n1", start=10 + 72))
    assert [(row["name"], row["at"]) for row in cluster.objects["m"]["status"]["displaced"]] == [
        ("nightly", at(82))
    ]


def test_the_status_says_moving_until_the_calendar_has_been_through_all_that_a_move_concerns():
    cluster = Maintained(2)
    for name in ("old", "new"):
        cluster.ask(book(name, 8, 9, 2))
        cluster.now += 1
    cluster.add(down("m", *cluster.nodes_of("old")))
    cluster.patch("m", spec={})
    reasons = []
    while True:
        cluster.now += 1
        asyncio.run(cluster.maintenance.reconcile("m"))
        reasons.append(cluster.state()[1])
        if not asyncio.run(cluster.bookings.calendar.step()):
            break
    assert list(dict.fromkeys(reasons)) == ["Moving", "Displacing"]


def test_teams_see_what_is_down_with_no_names_and_it_is_not_free():
    cluster = Maintained(3)

    def add_up(now=START):
        return asyncio.run(publisher.add_up(cluster.cache, now))

    def gpus(outlook):
        steps = outlook.between(START, START + 20 * HOUR)
        return [((time - START) / HOUR, outlook.named(amounts)[GPU] // 1000) for time, amounts in steps]

    cluster.add(down("secret", "n1", "n2"), down("also-secret", "n2", start=11))
    cluster.add(maintenance("weekly", "n3", cron="0 6 * * wed", timeZone="UTC"))
    text = free.to_publish(None, add_up()).model_dump_json(exclude_none=True)
    published = Outlook.model_validate_json(text)
    assert gpus(published) == [(0, 24), (10, 8), (12, 16), (13, 24)]
    assert gpus(published.down) == [(0, 0), (10, 16), (12, 8), (13, 0)]
    assert "secret" not in text and "n1" not in text
    assert free.to_publish(published, add_up(START + 11 * HOUR)) is None
