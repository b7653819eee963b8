"""A set's schedule, under a clock that the test moves."""

import pytest

from dibs.api import names
from dibs.model import schedules
from dibs.model.custom_resource import instant
from dibs.model.pods import timestamp
from dibs.scheduling.plans import set_plan
from dibs.scheduling.plans.set_plan import CreateMembers, DeleteAll, UpdateMembers, UpdateSetStatus
from dibs.scheduling.sets import member_summary
from tests.builders import reservation_set, task
from tests.fake.cluster import FakeCluster, node

BERLIN = "Europe/Berlin"  # Its clocks go forward on 28 March 2027, and back on 31 October.


@pytest.mark.parametrize(
    ("cron", "zone", "after", "starts"),
    [
        ("0 2 * * *", "UTC", "03-01T02:00", ["03-02T02:00", "03-03T02:00"]),
        ("0 9 * * *", BERLIN, "03-27T00:00", ["03-27T08:00", "03-28T07:00"]),
        ("30 2 * * *", BERLIN, "03-27T00:00", ["03-27T01:30", "03-28T01:00", "03-29T00:30"]),
        ("30 2 * * *", BERLIN, "10-30T00:00", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]),
        ("30 2 * * *", BERLIN, "10-31T01:10", ["11-01T01:30"]),
        ("*/30 2 * * *", BERLIN, "03-27T01:15", ["03-27T01:30", "03-28T01:00", "03-29T00:00"]),
        ("*/30 2 * * *", BERLIN, "10-30T12:00", ["10-31T00:00", "10-31T00:30", "11-01T01:00"]),
        ("0 */2 * * *", BERLIN, "10-30T23:00", ["10-31T00:00", "10-31T03:00"]),
        ("30 23 * * *", "America/Nuuk", "03-27T12:00", ["03-28T01:00", "03-29T00:30"]),
        ("15 2 * * *", "Australia/Lord_Howe", "10-02T00:00", ["10-02T15:30", "10-03T15:15"]),
        ("@hourly", BERLIN, "10-30T23:30", ["10-31T00:00", "10-31T01:00", "10-31T02:00"]),
        (" 0  0 * * MON-fri ", "Asia/Kolkata", "03-05T00:00", ["03-07T18:30", "03-08T18:30"]),
    ],
)
def test_each_start_comes_once(cron, zone, after, starts):
    schedule = schedules.parse({"cron": cron, "timeZone": zone, "duration": "10m"})
    moment = timestamp(f"2027-{after}:00Z")
    for start in starts:
        moment, end = schedule.starting_after(moment)
        assert (instant(moment), end - moment) == (f"2027-{start}:00Z", 600)


@pytest.mark.parametrize(
    ("fields", "days"),
    [  # 1 March 2027 is a Monday.
        ("*/2 * mon", [1, 3, 5, 7, 8, 9]),
        ("2 * */3", [2, 3, 6, 7, 10]),
        ("2 * fri", [2, 5, 12]),
        *((f"{every} * fri", [5, 12]) for every in ("*", "?", "*/1", "3,*")),
        ("1-31 * fri", [1, 2, 3]),
        ("9,20 ? ?", [9, 20]),
        ("* * 1/2", [1, 3, 5, 8]),
        ("* * 6-7", [6, 7, 13]),
        ("10/10 FEB-mar *", [10, 20, 30]),
    ],
)
def test_days_are_those_of_a_cronjob(fields, days):
    schedule = schedules.parse({"cron": f"0 12 {fields}", "timeZone": "UTC", "duration": "1h"})
    moment = timestamp("2027-03-01T00:00:00Z")
    for day in days:
        moment, _ = schedule.starting_after(moment)
        assert instant(moment) == f"2027-03-{day:02}T12:00:00Z"


@pytest.mark.parametrize(
    ("cron", "start"),
    [("@midnight", "2096-03-02"), ("@annually", "2097-01-01"), ("0 0 29 2 *", "2104-02-29")],
)
def test_the_next_start_is_found_however_far_off(cron, start):
    schedule = schedules.parse({"cron": cron, "timeZone": "UTC", "duration": "1h"})
    assert instant(schedule.starting_after(timestamp("2096-03-01T00:00:00Z")).start) == f"{start}T00:00:00Z"


@pytest.mark.parametrize(
    ("cron", "spec_error"),
    [("0 0 30 feb *", "month feb has no day 30"), ("0 0 * * fri-sun", "fri-sun runs backwards")],
)
def test_a_schedule_that_never_starts_is_a_spec_error(cron, spec_error):
    schedule = {"cron": cron, "timeZone": "UTC", "duration": "1h"}
    assert spec_error in FakeCluster(reservation_set("s", schedule=schedule)).cache.sets["s"].spec_error


class Night(FakeCluster):
    """Two members from 23:00 to 01:00 UTC, with ten minutes' lead."""

    def __init__(self):
        super().__init__(node())
        self.warnings = []
        schedule = {"cron": "0 23 * * *", "timeZone": "UTC", "duration": "2h", "leadTime": "10m"}
        self.add(reservation_set("s", task("work", 2), schedule=schedule, assemblyTimeout="0"))

    def at(self, time):
        """Take the set's steps at this time in March, and return the time at which it wants its next turn."""
        self.now = timestamp(f"2027-03-{time}:00Z")
        self.restart()
        for _ in range(10):
            match step := set_plan.next_action(self.cache, "s", self.context("s")):
                case CreateMembers(manifests):
                    self.add(*manifests)
                case DeleteAll(doomed):
                    for each in doomed:
                        self.delete(each.uid)
                case UpdateMembers(members, of, round):
                    for each in members:
                        self.patch(
                            each.uid,
                            metadata={
                                "annotations": member_summary.slot_annotations(of, each.slot.index, round)
                            },
                        )
                case UpdateSetStatus(group, status):
                    self.warnings += filter(None, [set_plan.late(group.status, status)])
                    self.report("s", status)
                case _:
                    return instant(step.until)[8:16]
        raise AssertionError(f"no rest after {step}")

    @property
    def live(self):
        return sorted(name for name, member in self.cache.reservations.items() if member.live)

    @property
    def status(self):
        return self.objects["s"]["status"]


def test_a_window_across_midnight():
    night = Night()
    assert (night.at("01T12:00"), night.live) == ("01T22:50", [])
    assert night.status["nextWindow"] == {"start": "2027-03-01T23:00:00Z", "end": "2027-03-02T01:00:00Z"}
    night.at("01T22:50")
    first = night.live
    assert (len(first), night.warnings) == (2, [])
    for time in ("01T23:00", "02T00:00", "02T00:59"):
        night.at(time)
        assert (night.live, len(night.warnings)) == (first, 1)
    assert night.status["nextWindow"]["start"] == "2027-03-02T23:00:00Z"
    assert (night.at("02T01:00"), night.live, night.status["phase"]) == ("02T22:50", [], "Pending")


def test_an_operator_that_was_down_joins_the_open_window_and_skips_those_it_missed():
    night = Night()
    night.at("01T22:55")
    first = night.live
    night.at("05T00:30")
    assert len(night.live) == 2 and night.live == first
    assert night.warnings == ["Only 0 of 2 members are held, and its window started at 2027-03-04T23:00:00Z"]
    night.at("06T02:00")
    assert night.live == []


def test_a_used_member_comes_again_only_with_the_next_window():
    night = Night()
    night.at("01T23:00")
    used, idle = night.live
    night.report(used, {"phase": "Succeeded"})
    night.at("01T23:05")
    night.delete(used)
    night.at("01T23:10")
    assert (night.live, night.status["used"]) == ([idle], 1)
    night.at("02T22:50")
    assert (len(night.live), night.status["used"]) == (2, 0)


def test_a_member_with_the_revision_of_another_version_of_dibs_is_amended_and_not_replaced():
    night = Night()
    night.at("01T23:00")
    night.patch(night.live[0], metadata={"annotations": {names.REVISION: "other"}})
    step = set_plan.next_action(night.cache, "s", night.context("s"))
    assert isinstance(step, UpdateMembers) and [each.name for each in step.members] == night.live[:1]
