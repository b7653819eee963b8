"""The soak's stories of bookings. The queue of their namespace has no limit, and `evict: Later`."""

import time

from dibs.model.custom_resource import instant
from tests.builders import booking, pod, task, workload
from tests.fake.budgets import UNREADY, budget_of
from tests.harness.booking_teams import soon
from tests.harness.expect import condition


def _book(team, name, members, start, lead, where=None, **spec):
    schedule = {"startsAt": instant(start), "duration": "600s", "leadTime": f"{lead}s", "atEnd": "Evict"}
    owners = [{"labelSelector": {"matchLabels": {"app": name}}}]
    work = task("work", members, {"cpu": 4}, template=where or team.at_home)
    return team.create(
        booking(name, work, schedule=schedule, owners=owners, allocateOnce=members == 1, **spec)
    )


def _answered(team, name, reason, kind="Confirmed"):
    def said():
        return condition(team.kube.get("Booking", name), kind).get("reason") == reason

    team.wait(said, f"{name} has the answer {reason}")


def _fill_later(team, name):
    """A Deployment that wants all of the home node, and whose pods are bound in a later second than now."""
    later = soon(1)
    team.wait(lambda: time.time() >= later, "a new second has begun")
    filler = pod(name, {"cpu": 2}, labels={"app": name}, terminationGracePeriodSeconds=1, **team.at_home)
    return team.create(workload("Deployment", name, filler, 4))


def _running(team, deployment):
    pods = (fact for fact in team.pods() if fact.name.startswith(f"{deployment}-"))
    return {fact.name for fact in pods if fact.running and not fact.leaving}


def one_after_another(team, name):
    """The first evicts what came later. When it is cut short, the second waits for what was there first."""
    team.vacate()
    start = soon(10)
    _answered(team, _book(team, name, 1, start, lead=3), "Confirmed")
    fillers = _fill_later(team, team.name())
    first = team.arrive(name, 4)
    left = team.wait(lambda: len(pods := _running(team, fillers)) == 2 and pods, f"two of {fillers} run")

    end = max(soon(3), start + 1)
    _answered(team, second := _book(team, team.name(), 2, end, lead=0), "NoRoom")
    team.kube.patch("Booking", name, {"spec": {"schedule": {"duration": f"{end - start}s"}}})
    _answered(team, second, "Tentative")
    team.gone(first)
    assert time.time() >= end, team.report(f"{first} stays until {end}")
    assert left <= _running(team, fillers), team.report(f"{left} were there first, and stay")
    team.delete(fillers, "Deployment")
    _answered(team, second, "Confirmed")
    for _ in range(2):
        team.arrive(second, 4)


def job_started(team, name):
    """A Job starts in its window and no earlier, and stays suspended when its user says so."""
    team.vacate()
    job = workload("Job", name, pod(name, {"cpu": 4}, labels={"app": name}, **team.at_home), 2)
    team.create(job | {"spec": job["spec"] | {"suspend": True}})
    start, named = soon(4), {"apiVersion": "batch/v1", "kind": "Job", "name": name}
    _answered(team, _book(team, name, 2, start, lead=2, workload=named), "Resumed", "Started")
    assert time.time() >= start, team.report(f"{name} waits until {start}")
    team.wait(lambda: len(_running(team, name)) == 2, f"both pods of {name} run")
    team.kube.patch("Job", name, {"spec": {"suspend": True}})
    _answered(team, name, "SuspendedAgain", "Started")
    team.wait(lambda: not _running(team, name), f"the pods of {name} have gone")
    assert team.kube.get("Job", name)["spec"]["suspend"], team.report(f"{name} stays suspended")


def past_a_budget(team, name):
    """A budget spares no pod that came later, until two are unready. Those make way, and the others stay."""
    team.vacate()
    _answered(team, _book(team, name, 1, soon(8), lead=3), "Confirmed")
    team.create(budget_of(team.name(), "default", 4, 0, "AlwaysAllow", app=(fillers := team.name())))
    _fill_later(team, fillers)
    # After an outage the window may have its room before all of them run.
    team.wait(
        lambda: len(_running(team, fillers)) == 4 or any(each.ready for each in team.reservations(name)),
        f"all of {fillers} run",
    )
    running = sorted(team.wait(lambda: _running(team, fillers), f"some of {fillers} run"))
    for unready in running[2:]:
        team.kube.patch("Pod", unready, {"status": UNREADY}, subresource="status")
    team.arrive(name, 4)
    assert {*running[:2]} <= _running(team, fillers), team.report("the ready pods stay")


def _maintain(team, node):
    spec = {"nodeNames": [node], "schedule": {"startsAt": instant(soon(0)), "duration": "2h"}}
    kind = {"apiVersion": "dibs.dev/v1alpha1", "kind": "MaintenanceWindow"}
    return team.create({**kind, "metadata": {"name": team.name()}, "spec": spec})


def moved_about(team, name):
    """A booking for either node makes way for one that needs each, and then for maintenance."""
    team.vacate()
    start = soon(3600)
    _answered(team, _book(team, name, 2, start, lead=0, where=team.at_either), "Confirmed")
    _answered(team, at_spare := _book(team, team.name(), 2, start, lead=0, where=team.at_spare), "Confirmed")
    team.delete(at_spare, "Booking")
    _answered(team, at_home := _book(team, team.name(), 2, start, lead=0), "Confirmed")

    _maintain(team, team.spare)
    _answered(team, at_home, "CapacityLost")
    team.kube.patch("Booking", name, {"spec": {"schedule": {"startsAt": instant(soon(0))}}})
    _answered(team, at_home, "Confirmed")
    for owner in [team.arrive(name, 4) for _ in range(2)]:
        assert team.peek("Pod", owner).node == team.home, team.report(f"{owner} keeps off the maintenance")
