"""The edges of real windows, while an endless queue of batch pods waits for every GPU."""

import json
import time

import pytest

from tests.builders import pod, workload
from tests.harness.accounting import await_rates
from tests.harness.booking_teams import GPU, soon
from tests.harness.expect import S
from tests.harness.waiting import until

pytestmark = pytest.mark.slow

SECONDS = 20


def first_seen(kube, test):
    """By pod: when the auditor first saw it in this state."""
    found = {}
    for at, fact, gone in kube.audit.pod_events():
        if test(fact, gone):
            found.setdefault(fact.name, at)
    return found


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


@pytest.mark.values("preemption.enabled=true")
def test_two_teams_back_to_back_on_all_gpus(kube, expect, teams, terminal):
    teams.set_up(2, "early", "late", limit=16)
    batch = pod("batch", {GPU: 2}, labels={"app": "batch"}, terminationGracePeriodSeconds=1)
    kube.create(workload("Deployment", "batch", batch, 12))
    until(lambda: len(first_seen(kube, lambda fact, _: fact.running)) == 8, "batch pods have every GPU")

    start = soon(8)
    starts = {"early": start, "late": start + SECONDS}
    for (team, at), lead in zip(starts.items(), (6, 0), strict=True):
        said = teams.book(
            team, "train", 16, at, SECONDS, lead=lead, at_end="Evict", allocateOnce=team == "late"
        )
        assert said["status"] == "True"
        for number in (1, 2):
            teams.submit(team, f"{team}-{number}", terminationGracePeriodSeconds=1)
    until(lambda: time.time() > start and not kube.list("Pod", "late"), "the second team has left", 70)
    until(lambda: len(kube.list("Pod", "default", {"app": "batch"})) == 12, "the batch pods are back")

    running = first_seen(kube, lambda fact, _: fact.running and not fact.role)
    leaving = first_seen(kube, lambda fact, _: fact.leaving and not fact.role)
    for team, at in starts.items():
        for name in (f"{team}-1", f"{team}-2"):
            assert running[name] < at + 5 and at + SECONDS <= leaving[name]
            expect.event(name, "WindowEnding")
    batches = {name: at for name, at in leaving.items() if name.startswith("batch")}
    assert len(batches) == 8 and min(batches.values()) >= start - 3  # its grace period, and the margin
    assert not [
        name for name, at in running.items() if name.startswith("batch") and 0 < at - start < 2 * SECONDS
    ]

    for team in starts:
        await_rates(kube, team)
        (total,) = json.loads(terminal.out(f"kubectl dibs report --queue {team} -o json"))["totals"]
        reported = total["reservedHours"] * 3600, total["usedHours"] * 3600
        assert reported == pytest.approx(gpu_seconds(kube, team), rel=0.01)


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
