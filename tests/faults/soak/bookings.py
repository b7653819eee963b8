"""The soak's story of two bookings for one node. The queue of their namespace has no limit."""

import time

from dibs.model.custom_resource import instant
from tests.builders import booking, task
from tests.faults.soak.lifetimes import fill, survivors
from tests.harness.booking_teams import soon
from tests.harness.expect import condition


def _book(team, name, members, start, lead):
    schedule = {"startsAt": instant(start), "duration": "600s", "leadTime": f"{lead}s", "atEnd": "Evict"}
    owners = [{"labelSelector": {"matchLabels": {"app": name}}}]
    work = task("work", members, {"cpu": 4}, template=team.at_home)
    return team.create(booking(name, work, schedule=schedule, owners=owners, allocateOnce=members == 1))


def _answered(team, name, reason):
    def said():
        return condition(team.kube.get("Booking", name), "Confirmed").get("reason") == reason

    team.wait(said, f"{name} has the answer {reason}")


def one_after_another(team, name):
    """The first evicts what it must. When it is cut short, the second is confirmed and takes over."""
    fillers, start = fill(team), soon(3)
    _answered(team, _book(team, name, 1, start, lead=3), "Confirmed")
    team.summon_stranger()
    first = team.arrive(name, 4)
    assert len(left := survivors(team, fillers)) == 2, team.report(f"two of {fillers} stay, not {left}")

    end = soon(3)
    _answered(team, second := _book(team, team.name(), 2, end, lead=0), "NoRoom")
    team.kube.patch("Booking", name, {"spec": {"schedule": {"duration": f"{end - start}s"}}})
    _answered(team, second, "Confirmed")
    team.gone(first)
    assert time.time() >= end, team.report(f"{first} stays until {end}")
    for _ in range(2):
        team.arrive(second, 4)
