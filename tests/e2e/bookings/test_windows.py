"""Real windows: their hours, their extension, and the pods in their way."""

import json
import time

import pytest

from tests.builders import pod
from tests.harness.accounting import await_rates
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import S
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

SECONDS = 20


def gpu_seconds(kube, team):
    """Reserved and used. A member is reserved from its first hold until its owner has gone."""
    events = kube.audit.pod_events()
    reserved = used = 0
    for name in (f"{team}-1", f"{team}-2"):
        own = [(at, fact, gone) for at, fact, gone in events if fact.name == name]
        held = next(at for at, fact, _ in events if fact.role == "hold" and fact.holder == own[0][1].holder)
        left = next(at for at, fact, gone in own if gone or fact.over)
        reserved, used = reserved + 8 * (left - held), used + 8 * (left - own[0][0])
    return reserved, used


def test_owners_are_warned_of_the_end_and_the_report_has_their_hours(kube, expect, teams, terminal):
    """No other test has a queue of this name, as the accounts outlast a test."""
    teams.set_up(2, "counted")
    teams.book("counted", "train", 16, start := soon(4), SECONDS, lead=2, at_end="Evict", allocateOnce=False)
    for number in (1, 2):
        teams.submit("counted", f"counted-{number}", terminationGracePeriodSeconds=1)
    until(lambda: time.time() > start and not kube.list("Pod", "counted"), "the team has left", 50)
    for number in (1, 2):
        expect.event(f"counted-{number}", "WindowEnding")

    await_rates(kube, "counted")
    totals = json.loads(terminal.out("kubectl dibs report --queue counted -o json"))["totals"]
    (total,) = (row for row in totals if row["resource"] == GPU)
    reported = total["reservedHours"] * 3600, total["usedHours"] * 3600
    assert reported == pytest.approx(gpu_seconds(kube, "counted"), rel=0.01)


def test_an_extension_is_recorded_on_the_owners(kube, teams):
    def end():
        notes = kube.get("Pod", "train", "vision")["metadata"]["annotations"]
        return json.loads(notes.get(f"{S}reservation-allocated", "{}")).get("end")

    teams.set_up(1, "vision")
    teams.book("vision", "train", 8, start := soon(0), 600)
    teams.submit("vision", "train")
    until(lambda: end() == start + 600, "it has joined")
    kube.patch("Booking", "train", {"spec": {"schedule": {"duration": "900s"}}}, "vision")
    until(lambda: end() == start + 900, "it has the later end")


def test_without_preemption_pods_finish_and_a_blocked_booking_says_so(kube, expect, teams):
    teams.set_up(1, "vision")
    expect.start(pod("ours", {GPU: 2}, namespace="vision"))
    expect.start(pod("secret", {GPU: 6}))
    expect.stranger("waiting", {GPU: 1})
    teams.book("vision", "train", 8, soon(3), 600, lead=600, each=1, idleTimeout="2s")
    blocked = teams.answer("vision", "train", "PodsInTheWay", "Blocked")["message"]
    assert blocked.endswith("ours, pods of other namespaces")
    until(lambda: len(expect.own_pods("bridge")) == 8, "each member has closed the node")
    expect.finish("secret")
    until(lambda: teams.status("vision", "train")["available"] == 6, "what came free is held")
    expect.event("train", "NotWhole")
    expect.finish("ours", "vision")
    teams.answer("vision", "train", "Idle", "Ready")
    expect.runs("waiting")
    assert kube.audit.evicted() == {}
    assert "secret" not in teams.run("vision", "get", "bookings,events", "-o", "json").stdout
