"""Exclusive topology: each Job or group is held in a pool of its own, which its pods can use."""

from collections import defaultdict

import pytest

from dibs.model.bookings import as_set
from tests import builders
from tests.fake.api_server import merged
from tests.kinds import controllers as c
from tests.kinds import workloads as w
from tests.kinds.cluster import running
from tests.weeks.rules import REQUIRED

# The first pool is too small for a group, and no pool's nodes are next to each other.
POOLS = "xabcabc"
BY_POOL = {w.LWS_EXCLUSIVE: "pool"}
CASES = {
    "jobset-exclusive": (w.exclusive_job_set(), c.job_set),
    "small jobs": (w.exclusive_job_set(gpus=5), c.job_set),
    "lws": (w.leader_worker_set(2, 2, annotations=BY_POOL), c.leader_worker_set),
    "lws with a leader": (w.leader_worker_set(2, 2, w.template(7), BY_POOL), c.leader_worker_set),
}


def pools_by_group(cluster):
    found = defaultdict(list)
    for pod in cluster.pods():
        labels = pod["metadata"]["labels"]
        group = labels.get(f"{c.JOB_SET}/job-key") or labels[f"{c.LWS}/group-key"]
        found[group].append((cluster.labels_at(pod) or {}).get("pool", "?"))
    return sorted("".join(pools) for pools in found.values())


@pytest.mark.parametrize("command", ["book", "reserve"])
@pytest.mark.parametrize("case", CASES)
def test_each_group_starts_whole_in_a_pool_of_its_own(case, command):
    manifest, controller = CASES[case]
    with running(POOLS) as cluster:
        getattr(cluster, command)(made := cluster.make(manifest))
        cluster.fill()
        controller(cluster, made)
        assert cluster.misfits() == []
        one, other = pools_by_group(cluster)
        assert one != other and {one, other} < {"aa", "bb", "cc"}


@pytest.mark.parametrize("writes", [2, 5, 9, 14])
@pytest.mark.parametrize("command", ["book", "reserve"])
def test_the_pools_are_whole_after_a_kill_while_they_are_being_held(command, writes):
    with running(POOLS) as cluster:
        cluster.dibs.client.writes_left = writes
        getattr(cluster, command)(made := cluster.make(w.exclusive_job_set()))
        assert cluster.dibs.client.writes_left <= 0
        cluster.restart()
        cluster.fill()
        c.job_set(cluster, made)
        assert cluster.misfits() == []


def test_jobs_that_would_fit_one_pool_together_still_get_one_each():
    with running("aab") as cluster:
        made = cluster.make(w.exclusive_job_set(gpus=1))
        assert cluster.book(made) == "Confirmed"
        cluster.fill()
        c.job_set(cluster, made)
        assert (cluster.misfits(), pools_by_group(cluster)) == ([], ["aa", "bb"])


@pytest.mark.parametrize("pools", ["aaaa", "aabc"])
def test_enough_gpus_in_too_few_whole_pools_are_a_no(pools):
    with running(pools) as cluster:
        assert cluster.book(cluster.make(w.exclusive_job_set())) == "NoRoom"
        assert not cluster.server.all("pods")


@pytest.mark.parametrize(("pools", "answer"), [("aaaa", "NoRoom"), ("aaaabb", "Confirmed")])
def test_two_teams_are_not_promised_one_pool(pools, answer):
    with running(pools) as cluster:
        made = {}
        for cluster.namespace, expected in (("vision", "Confirmed"), ("speech", answer)):
            made[cluster.namespace] = cluster.make(w.exclusive_job_set(jobs=1))
            assert cluster.book(made[cluster.namespace]) == expected
        cluster.fill()
        for cluster.namespace in made if answer == "Confirmed" else ["vision"]:
            c.job_set(cluster, made[cluster.namespace])
            assert cluster.misfits() == []


@pytest.mark.parametrize("exclusive", [False, True])
@pytest.mark.parametrize("first", ["speech", "vision"])
def test_a_small_job_that_has_a_zone_keeps_out_only_later_exclusive_bookings(first, exclusive):
    by_zone = {"metadata": {"annotations": {w.JOB_SET_EXCLUSIVE: "topology.kubernetes.io/zone"}}}
    plain = w.job_set(w.replicated_job("s", 2, w.template(8), 1))
    wanted = {
        "speech": merged(w.exclusive_job_set(jobs=1, pods=1, gpus=1), by_zone),
        "vision": w.exclusive_job_set(jobs=1) if exclusive else plain,
    }
    with running("aabb") as cluster:
        made, answers = {}, []
        for cluster.namespace in sorted(wanted, key=lambda team: team != first):
            made[cluster.namespace] = cluster.make(wanted[cluster.namespace])
            answers.append(cluster.book(made[cluster.namespace]))
        assert answers == ["Confirmed", "NoRoom" if exclusive else "Confirmed"]
        cluster.namespace = first
        c.job_set(cluster, made[first])
        assert cluster.misfits() == []


def stranger(cluster, **job):
    """Whether another team's JobSet, with no booking, gets a node."""
    cluster.namespace = "speech"
    c.job_set(cluster, cluster.make(w.exclusive_job_set(jobs=1, pods=1, **job)))
    [pod], cluster.namespace = cluster.pods(), "vision"
    return bool(cluster.labels_at(pod))


def test_a_protected_job_keeps_an_unprotected_one_out_of_its_pool():
    with running("aaa") as cluster:
        cluster.book(made := cluster.make(w.exclusive_job_set(jobs=1)))
        c.job_set(cluster, made)
        assert [pod["spec"]["priorityClassName"] for pod in cluster.pods()] == ["dibs-owner"] * 2
        assert not stranger(cluster)


def test_an_unprotected_job_that_came_first_does_not_keep_a_booked_one_out():
    with running("aaa") as cluster:
        cluster.book(made := cluster.make(w.exclusive_job_set(jobs=1)))
        assert stranger(cluster)
        c.job_set(cluster, made)
        assert cluster.misfits() == []


@pytest.mark.parametrize(
    ("team", "case"), [("speech", "small jobs"), ("vision", "small jobs"), ("vision", "lws")]
)
def test_the_pools_are_cleared_of_groups_that_came_after_the_booking(team, case):
    manifest, controller = CASES[case]
    with running("abab") as cluster:
        made = cluster.make(manifest)
        assert cluster.book(made, start=1800) == "Confirmed"
        cluster.namespace = team
        controller(cluster, cluster.make(merged(manifest, {"metadata": {"name": "later"}})))
        assert pools_by_group(cluster) == ["aa", "bb"]
        cluster.namespace = "vision"
        cluster.let_pass(1800)
        controller(cluster, made)
        assert (cluster.misfits(), pools_by_group(cluster)) == ([], ["aa", "bb"])


def test_a_job_whose_pool_loses_a_node_before_its_window_moves_whole():
    with running("aabbcc") as cluster:
        cluster.book(made := cluster.make(w.exclusive_job_set()), start=1800)
        cluster.delete_node("n0")
        cluster.let_pass(1800)
        cluster.fill()
        c.job_set(cluster, made)
        assert (cluster.misfits(), pools_by_group(cluster)) == ([], ["bb", "cc"])


def test_a_set_keeps_out_of_a_pool_that_another_teams_job_has():
    with running("aaabbb") as cluster:
        assert stranger(cluster)
        cluster.reserve(made := cluster.make(w.exclusive_job_set(jobs=1)))
        c.job_set(cluster, made)
        assert cluster.misfits() == []


@pytest.mark.parametrize(
    ("kind", "label"), [("podAntiAffinity", "app"), ("podAffinity", "dibs.dev/exclusive")]
)
def test_no_other_rule_of_a_booking_reaches_other_namespaces(kind, label):
    selector = {"matchExpressions": [{"key": label, "operator": "Exists"}]}
    term = {"topologyKey": "pool", "labelSelector": selector, "namespaceSelector": {}}
    booking = builders.booking("b", builders.task(template={"affinity": {kind: {REQUIRED: [term]}}}))
    with pytest.raises(ValueError, match="confined to its own"):
        as_set.manifest(merged(booking, {"metadata": {"uid": "u"}}), 0)
