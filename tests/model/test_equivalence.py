"""Deciding once for reservations that are alike gives what deciding for each would."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from dibs.api import names
from dibs.scheduling.pod import eligibility, schedule
from tests.builders import owner, pod, reservation
from tests.fake.cluster import START, ZONE, FakeCluster, affinity, node, seeded

REQUIRES_RESERVATION = {names.AFFINITY: "{}"}
NODES = [node(f"n{i}", {"cpu": "12"}, labels={ZONE: "ab"[i % 2]}) for i in range(4)]

reserving = st.tuples(
    st.sampled_from([None, "n0", "n1", "n2", "n3"]),
    st.sampled_from([1, 2]),
    st.sampled_from([{}, {"allocatePolicy": "Restricted"}, {"allocateOnce": True}, {"unschedulable": True}]),
    st.booleans(),
)
arriving = st.tuples(st.sampled_from([1, 2, 3, 11]), st.sampled_from([{}, {ZONE: "a"}, {ZONE: "c"}]))


@seeded(150)
@given(st.lists(reserving, max_size=6), st.lists(arriving, min_size=1, max_size=6))
def test_classes_give_the_verdict_that_single_reservations_give(reservations, pods):
    cluster = FakeCluster(*NODES)
    for number, (on, cpus, fields, used) in enumerate(reservations):
        if on is None:
            cluster.add(reservation(f"r{number}", {"cpu": cpus}, **fields))
        else:
            in_use = {"cpu": 1} if used and "allocateOnce" not in fields else None
            cluster.reserve(f"r{number}", {"cpu": cpus}, on=on, used=in_use, **fields)
    cache = cluster.cache
    for number, (cpus, selector) in enumerate(pods):
        cluster.add(
            owner(f"p{number}", {"cpu": cpus}, annotations=REQUIRES_RESERVATION, nodeSelector=selector)
        )
        waiting = cache.pods[f"p{number}"]
        verdict = schedule.decide(cache, waiting, START, {}, True)
        assert verdict == schedule.decide(cache, waiting, START, {}, True, among=list(cache.reservations))
        if verdict.info:
            cache.assumed.assume(waiting, verdict.info.reservation.uid, verdict.info.node.name)


@pytest.fixture
def looks(monkeypatch):
    """The reservations that a pod was held against."""
    seen, real = [], eligibility.unfit_reason
    monkeypatch.setattr(eligibility, "unfit_reason", lambda *args: seen.append(args[1]) or real(*args))
    return seen


def test_a_pod_is_held_against_one_of_many_pending_reservations_and_told_of_all(looks):
    cluster = FakeCluster(
        node(), *(reservation(f"r{i}", template_metadata={"labels": {"i": f"{i}"}}) for i in range(60))
    )
    assert cluster.decide(owner("a", annotations=REQUIRES_RESERVATION)) == (
        "WAIT",
        "0/60 reservations fit: 60 being placed",
    )
    assert len(looks) == 1


def test_each_pod_of_a_gang_looks_at_one_reservation_and_takes_the_oldest_that_is_left(looks):
    cluster = FakeCluster(node("n1", {"cpu": "64"}))
    for i in range(40):
        cluster.reserve(f"r{i:02}", allocateOnce=True)
    for i in range(40):
        assert cluster.decide(owner(f"p{i}")) == ("JOIN", f"r{i:02}")
        cluster.cache.assumed.assume(cluster.cache.pods[f"p{i}"], f"r{i:02}", "n1")
    assert len(looks) == 40


def replica(index, **fields):
    token = {"name": f"kube-api-access-{index}", "projected": {}}
    return owner(
        f"web-{index}", labels={"index": f"{index}"}, hostname=f"web-{index}", volumes=[token], **fields
    )


def alike(*manifests):
    cache = FakeCluster(node(), *manifests).cache
    return cache.signature(cache.pods["web-0"]) == cache.signature(cache.pods["web-1"])


def test_a_workloads_replicas_have_one_signature():
    assert alike(replica(0), replica(1))


@pytest.mark.parametrize(
    "fields",
    [
        {"requests": {"cpu": 2}},
        {"priority": 5},
        {"nodeSelector": {ZONE: "a"}},
        {"annotations": REQUIRES_RESERVATION},
        {"namespace": "other"},
        {"schedulerName": "default-scheduler"},
        {"tolerations": [{"operator": "Exists"}]},
    ],
)
def test_what_a_decision_reads_is_in_the_signature(fields):
    assert not alike(replica(0), replica(1, **fields))


def test_a_replicas_own_label_counts_once_a_term_selects_by_it():
    by_index = affinity("podAntiAffinity", "app", labelSelector={"matchLabels": {"index": "0"}})
    assert not alike(replica(0), replica(1), pod("picky", nodeName="n1", affinity=by_index))
    keyed = affinity("podAffinity", "app", matchLabelKeys=["index"])
    assert not alike(replica(0, affinity=keyed), replica(1, affinity=keyed))
