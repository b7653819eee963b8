"""With the default values, three teams follow each other on a cluster that a queue of Jobs keeps full."""

import time

from tests.builders import pod, workload
from tests.harness.booking_teams import GPU, soon
from tests.harness.waiting import until

ON_TIME = 5
# By team: the seconds of its lead time, which begins as the window before it ends, and of its window.
SECONDS = {"vision": (5, 8), "speech": (10, 8), "search": (12, 600)}
# From the requests to the first lead time.
TO_FILL = 8
BATCH_PODS = 4


def endless_queue():
    """Two of its pods always wait, and an eviction does not slow it down."""
    template = pod("batch", {GPU: 4}, terminationGracePeriodSeconds=1)
    job = workload("Job", "batch", template, BATCH_PODS + 2)
    ignored = {"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}
    job["spec"] |= {"completions": 10_000, "podFailurePolicy": {"rules": [ignored]}}
    return job


def await_time(moment, what):
    until(lambda: time.time() >= moment, what, 60)


def await_recovery(kube, name):
    """Return the time by which dibs leads, kube-scheduler binds and the nodes run pods again."""
    kube.create(pod(name, {}))
    until(lambda: kube.get("Pod", name)["status"]["phase"] == "Running", "a new pod runs", 90)
    kube.operator.wait_ready()
    until(lambda: kube.operator.metrics()["dibs_leader"], "dibs leads", 60)
    return time.time()


def test_three_teams_start_on_time_though_the_leader_and_the_api_server_fail_at_the_edges(kube, teams):
    teams.set_up(2, *SECONDS)
    starts, ends, edge = {}, {}, soon(TO_FILL)
    for team, (lead, seconds) in SECONDS.items():
        starts[team] = edge + lead
        ends[team] = edge = starts[team] + seconds
        kube.create(teams.manifest(team, "train", 16, starts[team], seconds, lead, at_end="Evict"))
    assert [teams.answer(team, "train")["status"] for team in SECONDS] == ["True"] * 3
    await_time(soon(1), "a pod's bound time, in whole seconds, is after the requests")
    kube.create(endless_queue())
    waits = {"labels": {"dibs.dev/booking": "train"}, "terminationGracePeriodSeconds": 1}
    owners = {f"{team}-{number}": team for team in SECONDS for number in (1, 2)}
    for name, team in owners.items():
        kube.create(pod(name, {GPU: 8}, namespace=team, **waits))

    await_time(ends["vision"] - 0.5, "the first window ends")
    kube.operator.restart()
    recovered = {"speech": await_recovery(kube, "after-the-leader")}
    await_time(ends["speech"] - 1, "the second window ends")
    kube.control_plane.api_server.restart()
    recovered["search"] = await_recovery(kube, "after-the-api-server")
    until(
        lambda: [raw["status"]["phase"] for raw in kube.list("Pod", "search")] == ["Running"] * 2,
        lambda: f"the third team runs: {teams.status('search', 'train')}",
        60,
    )

    running = kube.audit.first_seen(lambda fact: fact.running)
    leaving = kube.audit.first_seen(lambda fact: fact.leaving)
    for name, team in owners.items():
        # Only on an overloaded machine does a restart outlast the lead time.
        assert running[name] < max(starts[team], recovered.get(team, 0) + ON_TIME) + ON_TIME, name
        assert leaving.get(name, ends[team]) >= ends[team], name
    batch = [name for name in kube.audit.bound() if name.startswith("batch")]
    assert len(batch) == BATCH_PODS, "no waiting pod has got in between two windows"
    for name in batch:
        assert leaving[name] >= starts["vision"] - 3  # its grace period, and the margin
        teams.expect.event(name, "LeaveBy")
    assert any(not raw["spec"].get("nodeName") for raw in kube.list("Pod", "default")), "Jobs still wait"
