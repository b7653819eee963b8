"""What `dibs calendar` reports and draws."""

import asyncio
import copy
import time

import icalendar
import pytest

from dibs.api import names
from dibs.cli.calendar import agenda, ics, view
from dibs.cli.errors import Failure
from dibs.model.bookings.outlook import Outlook
from dibs.model.custom_resource import instant
from tests.builders import booking, reservation_set, task
from tests.fake.bookings import book, cron, gpus
from tests.fake.cluster import START, FakeCluster, maintenance, merged
from tests.fake.maintenance import Maintained, down

GPU, HOUR, DAY = "nvidia.com/gpu", 3600, 86400
MIDNIGHT = START // DAY * DAY + DAY
FREE = Outlook(
    capacity={GPU: 24_000},
    steps=[(START, (24_000,)), (MIDNIGHT + 6 * HOUR, (8000,)), (MIDNIGHT + 12 * HOUR, (24_000,))],
    until=MIDNIGHT + 18 * HOUR,
)


@pytest.fixture(autouse=True)
def in_utc(monkeypatch):
    with monkeypatch.context() as patched:
        patched.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def answered(name, reason="Confirmed", status=None, **schedule):
    when = schedule if "cron" in schedule else {"startsAt": instant(MIDNIGHT + 6 * HOUR), **schedule}
    made = booking(name, task("t", 2, {GPU: 8}), namespace="ml", schedule={"duration": "6h", **when})
    said = {
        "type": "Confirmed",
        "status": {"NoRoom": "False", "Tentative": "Unknown"}.get(reason, "True"),
        "reason": reason,
    }
    return made | {"status": {"conditions": [said], **(status or {})}}


def report(*manifests, days=1, free=FREE):
    return agenda.report(FakeCluster(*manifests).cache, free, MIDNIGHT, MIDNIGHT + days * DAY)


def drawn(found, days=1, resource=None):
    midnights = [MIDNIGHT + day * DAY for day in range(days + 1)]
    return view.render(found, midnights, view.choose(found, resource), view.ASCII).plain


def test_only_what_is_confirmed_is_drawn_and_what_is_not_known_is_blank():
    shown = drawn(report(answered("yes"), answered("no", "NoRoom")))
    assert shown.splitlines()[:3] == [
        "        Sat 16 Jan",
        "ml      ............777777777777........................",
        "(free)  ############333333333333############",
    ]
    assert "not confirmed: NoRoom" in shown
    assert "8      Sat 2027-01-16 06:00 UTC   Sat 2027-01-16 12:00 UTC" in shown


@pytest.mark.parametrize("days", [1, 2, 7, 30, 90])
def test_the_chart_fits_a_terminal_and_hides_no_short_window(days):
    lines = drawn(report(answered("b", duration="1m"), days=days), days).splitlines()
    assert max(map(len, lines[:3])) < 110 and lines[1].count("7") == 1


def test_a_recurring_booking_has_each_window_until_it_expires():
    made = answered("nightly", cron="0 2 * * *", timeZone="UTC")
    made["spec"]["expires"] = instant(MIDNIGHT + 2 * DAY + 3 * HOUR)
    ends = [each["end"] for each in report(made, days=7)["windows"]]
    assert ends == [instant(MIDNIGHT + hours * HOUR) for hours in (8, 32, 51)]


def test_a_skipped_window_is_not_listed_and_its_event_is_cancelled():
    def events(**more):
        listed = report(answered("nightly", cron="0 2 * * *", timeZone="UTC", **more), days=3)
        parsed = icalendar.Calendar.from_ical(ics.render(listed, START)).walk("VEVENT")
        return len(listed["windows"]), {event["uid"]: event["status"] for event in parsed}

    (_, before), (count, after) = events(), events(skip=[instant(MIDNIGHT + DAY)[:10]])
    assert count == 2 and [after[uid] for uid in before] == ["CONFIRMED", "CANCELLED", "CONFIRMED"]


def test_after_a_refused_edit_it_shows_what_stands():
    window = {"start": instant(MIDNIGHT + HOUR), "end": instant(MIDNIGHT + 2 * HOUR)}
    stands = {"window": window, "booked": {GPU: "8"}}
    (found,) = report(answered("b", "EditRefused", status=stands))["windows"]
    assert found.items() >= {**window, "resources": {GPU: "8"}}.items()


def test_it_does_without_the_free_amount_and_refuses_a_resource_that_nothing_has():
    assert drawn(report(free=None)) == "Nothing is booked in these days."
    assert "all 16 of nvidia.com/gpu" in drawn(report(answered("b"), free=None))
    with pytest.raises(Failure, match=f"only {GPU}"):
        drawn(report(), resource="gpu")


def test_a_calendar_program_gets_an_event_for_each_window():
    found = report(answered("no", "NoRoom"), answered("daily", cron="0 2 * * *", timeZone="UTC"), days=2)
    events = icalendar.Calendar.from_ical(ics.render(found, START)).walk("VEVENT")
    assert [(e["summary"], e["status"], e["dtstart"].dt.timestamp() - MIDNIGHT) for e in events] == [
        (f"ml/daily: {GPU} 16", "CONFIRMED", 2 * HOUR),
        (f"ml/no: {GPU} 16", "TENTATIVE", 6 * HOUR),
        (f"ml/daily: {GPU} 16", "CONFIRMED", 26 * HOUR),
    ]
    assert len({each["uid"] for each in events}) == 3


def exported(listed, now=START, previous=None):
    events = icalendar.Calendar.from_ical(ics.render(listed, now, previous)).walk("VEVENT")
    return {event["summary"].partition(":")[0]: event for event in events}


@pytest.mark.parametrize(
    "change", [{"startsAt": instant(MIDNIGHT + HOUR)}, {"reason": "Tentative"}], ids=["moved", "status only"]
)
def test_a_later_export_supersedes_an_earlier_one(change):
    first = answered("b")
    second = answered("b", **change) | {"metadata": first["metadata"]}
    before, after = exported(report(first))["ml/b"], exported(report(second), START + 1)["ml/b"]
    assert before["uid"] == after["uid"] and 0 <= before["sequence"] < after["sequence"] < 2**31


def test_a_file_without_events_is_still_a_calendar():
    (zone,) = icalendar.Calendar.from_ical(ics.render(report(), START)).subcomponents
    assert (zone.name, zone["tzid"]) == ("VTIMEZONE", "UTC")
    assert set(zone.walk("STANDARD")[0]) == {"DTSTART", "TZOFFSETFROM", "TZOFFSETTO"}


@pytest.mark.parametrize("schedule", [{}, {"cron": "0 2 * * *", "timeZone": "UTC"}])
@pytest.mark.parametrize(
    "end",
    [
        {"status": {"phase": "Expired"}},
        {"status": {"phase": "Failed"}},
        {"metadata": {"deletionTimestamp": instant(START)}},
    ],
)
def test_a_booking_that_ends_early_is_cancelled(schedule, end):
    made = answered("b", **schedule)
    before, listed = exported(report(made))["ml/b"], report(merged(made, end))
    after = exported(listed)["ml/b"]
    assert (after["uid"], after["status"], listed["windows"]) == (before["uid"], "CANCELLED", [])


def saved(path, listed, previous=None):
    path.write_bytes(ics.render(listed, START, previous))
    return ics.read(path)


def test_an_earlier_export_tells_what_was_deleted(tmp_path):
    kept, later = answered("kept"), answered("later", startsAt=instant(MIDNIGHT + DAY))
    whole = report(kept, answered("deleted"), later, days=2)
    previous = saved(tmp_path / "dibs.ics", whole)
    for _ in range(2):  # It stays cancelled, for a reader who has missed one export.
        events = exported(report(kept), previous=previous)
        assert {name: event["status"] for name, event in events.items()} == {
            "ml/kept": "CONFIRMED",
            "ml/deleted": "CANCELLED",
        }
        assert events["ml/deleted"]["uid"] == exported(whole)["ml/deleted"]["uid"]
        previous = saved(tmp_path / "dibs.ics", report(kept), previous)


def test_what_one_namespace_cannot_see_is_not_cancelled(tmp_path):
    of_all, of_one = report(answered("b")), report() | {"onlyNamespace": "speech"}
    with pytest.raises(Failure, match="not of namespace speech alone"):
        ics.render(of_one, START, saved(tmp_path / "dibs.ics", of_all))
    assert exported(of_one, previous=saved(tmp_path / "dibs.ics", of_one)) == {}


@pytest.mark.parametrize(
    "content", [b"", b"\xff\x00", b"BEGIN:VCALENDAR\r\nPRODID:other\r\nEND:VCALENDAR\r\n"]
)
def test_another_file_is_no_earlier_export(content, tmp_path):
    with pytest.raises(Failure, match="cannot read"):
        ics.read(tmp_path / "file")
    (tmp_path / "file").write_bytes(content)
    with pytest.raises(Failure, match="is not a file that"):
        ics.read(tmp_path / "file")


def test_names_stay_text():
    odd = "a/[red];,\x1b[2J\r\nEND:VEVENT"
    found = report(answered("b"))
    found["windows"][0]["resources"] = {odd: "16"}
    assert r"a/[red];,\x1b[2J\r END:VEVENT 16" in drawn(found, resource=odd)
    (event,) = icalendar.Calendar.from_ical(ics.render(found, START)).walk("VEVENT")
    assert event["summary"] == r"ml/b: a/[red];,\x1b[2J\r END:VEVENT 16"


DOWN = FREE.model_copy(
    update={
        "down": Outlook(
            capacity=FREE.capacity,
            steps=[(START, (0,)), (MIDNIGHT + 6 * HOUR, (16_000,)), (MIDNIGHT + 12 * HOUR, (0,))],
        )
    }
)


def summaries(agenda):
    return [
        event["summary"] for event in icalendar.Calendar.from_ical(ics.render(agenda, START)).walk("VEVENT")
    ]


def test_an_administrator_sees_maintenance_by_name():
    firmware = maintenance("firmware", selector={}, start=MIDNIGHT + 6 * HOUR, duration="6h")
    firmware["status"] = {"nodeCount": 5, "nodes": list("abcde")}
    week = report(firmware, maintenance("over", "a", start=START), free=DOWN)
    assert "(down)  ............777777777777........................" in drawn(week)
    assert "firmware      Sat 2027-01-16 06:00 UTC   Sat 2027-01-16 12:00 UTC   a, b, c and 2 more" in drawn(
        week
    )
    assert summaries(week) == ["Maintenance firmware: a, b, c and 2 more"]


def test_a_team_sees_how_much_is_down():
    week = report(free=DOWN)
    assert "(down)  ............777777777777........................" in drawn(week)
    assert "DOWN   FROM                       TO\n16     Sat 2027-01-16 06:00 UTC" in drawn(week)
    assert summaries(week) == [f"Maintenance: {GPU} 16"]


def seen(cluster, whole):
    """The report on four days, of an administrator or else of team a."""
    stored = copy.deepcopy(list(cluster.objects.values()))
    own = [made for made in stored if made["kind"] == "Booking" and made["metadata"]["namespace"] == "a"]
    return agenda.report(FakeCluster(*(stored if whole else own)).cache, None, START, START + 4 * DAY)


def answers(listed):
    return [(row["confirmed"], row["reason"]) for row in listed["windows"] if row["name"] == "nightly"]


def nightly(kind):
    made = cron("nightly", "0 18 * * *", "1h")
    as_set = reservation_set("nightly", gpus(8), labels={names.QUEUE: "a"}, schedule=made["spec"]["schedule"])
    return made if kind == "Booking" else as_set


VIEWERS = [("Booking", False), ("Booking", True), ("ReservationSet", True)]


@pytest.mark.parametrize("edit", [{"skip": []}, {"timeZone": "Nowhere"}])
@pytest.mark.parametrize(("kind", "whole"), VIEWERS)
def test_a_refused_edit_hides_no_window_that_stands(kind, whole, edit):
    cluster, made = Maintained(1), nightly(kind)
    made["spec"]["schedule"]["skip"] = [instant(MIDNIGHT)[:10]]
    cluster.ask(made)
    cluster.ask(book("other", 8, 34, 1, team="b"))
    cluster.patch("nightly", spec={"schedule": edit})
    assert cluster.answer("nightly") == ("True", "EditRefused")
    asyncio.run(cluster.bookings.places.reconcile("nightly"))
    listed = seen(cluster, whole)
    assert answers(listed) == [(True, "EditRefused")] * 3
    assert [row["start"] for row in listed["skipped"]] == [instant(MIDNIGHT + 18 * HOUR)]


@pytest.mark.parametrize(("kind", "whole"), VIEWERS)
def test_no_window_after_the_last_confirmed_one_is_called_confirmed(kind, whole):
    cluster = Maintained(1)
    cluster.ask(nightly(kind))
    cluster.apply(down("m", "n1", start=10 + 48))
    assert cluster.answer("nightly") == ("True", "WindowLost")
    assert answers(seen(cluster, whole)) == [
        (True, "Confirmed"),
        (True, "Confirmed"),
        (False, "WindowLost"),
        (False, "NotYet"),
    ]


def test_it_says_why_the_free_amount_ends():
    assert "published only until Sat 2027-01-16 18:00 UTC" in drawn(report())
    assert "published" not in drawn(report(free=FREE.model_copy(update={"until": MIDNIGHT + DAY})))


def test_a_tentative_window_is_neither_firm_nor_refused():
    listed = report(answered("maybe", "Tentative"), answered("yes"))
    assert [(row["confirmed"], row["tentative"]) for row in listed["windows"]] == [
        (False, True),
        (True, False),
    ]
    shown = drawn(listed)
    assert "ml (tentative)  ............777777777777...." in shown and "16   Tentative" in shown
    events = icalendar.Calendar.from_ical(ics.render(listed, START)).walk("VEVENT")
    assert [(event["summary"], event["status"]) for event in events] == [
        (f"ml/maybe: {GPU} 16 (tentative)", "TENTATIVE"),
        (f"ml/yes: {GPU} 16", "CONFIRMED"),
    ]


def test_a_team_is_not_told_that_nothing_is_booked():
    shown = drawn(agenda.report(FakeCluster().cache, FREE, MIDNIGHT, MIDNIGHT + DAY, "ml"))
    assert "Namespace ml has no booking in these days. Other teams' are not listed" in shown
    assert "Nothing is booked" not in shown
