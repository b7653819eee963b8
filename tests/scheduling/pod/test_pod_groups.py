"""Pods of Kubernetes' groups, from the webhook to their nodes."""

import asyncio
from unittest.mock import AsyncMock, MagicMock

import pytest

from dibs.api import names
from dibs.cli import templates
from dibs.cli.reserve import refusals
from dibs.control.webhook.router import Router
from tests.builders import pod, reservation, workload
from tests.control.test_pod_scheduler import REQUIRES_RESERVATION, hurry, in_a_loop  # noqa: F401
from tests.fake.bookings import GPU, Teams, book
from tests.fake.cluster import START, affinity, merged, node
from tests.fake.pod_groups import grouped, grouped_in_1_35, pod_group, workload_of_1_35
from tests.fake.simulation import SETTINGS, Simulation

BOOKED = {names.BOOKING: "x"}
each_version = pytest.mark.parametrize(
    ("group", "naming"), [(pod_group, grouped), (workload_of_1_35, grouped_in_1_35)], ids=["1.36", "1.35"]
)


class Cluster(Teams):
    """Its kube-scheduler tries no pod of a gang, unless a test says that it has turned them down."""

    def restart(self):
        super().restart()
        self.cache.pod_groups.listed = self.cache.group_workloads.listed = True
        self.warnings = []

    def fits(self, name, pods):
        return not any(each.group and not each.node for each in pods) and super().fits(name, pods)

    def _explain(self, waiting, reason, message):
        if not waiting.group:
            super()._explain(waiting, reason, message)

    def turn_down(self, *pods):
        for name in pods:
            Simulation._explain(self, self.cache.pods[name], "Unschedulable", "pod group is unschedulable")

    def admitted(self, manifest, client=None):
        """As a replica that has seen no earlier pod of the burst admits it."""
        router = Router(client, self.cache, SETTINGS, lambda: "", MagicMock())
        return merged(manifest, asyncio.run(router.admit(manifest, False, self.warnings)))

    def submit(self, *manifests):
        for manifest in manifests:
            self.add(self.admitted(manifest))
        self.settle()

    def placed(self, prefix="w"):
        """By pod: whether it is inside a reservation."""
        mine = (each for each in self.cache.pods.values() if each.name.startswith(prefix) and not each.role)
        return {each.name: bool(each.reservation) for each in mine if each.node}

    def routed(self):
        return sorted(each.name for each in self.cache.pods.values() if names.ROUTED in each.labels)

    def told(self, name):
        return self.scheduler.result(name).message


@pytest.fixture(autouse=True)
def _webhook_time(monkeypatch):
    monkeypatch.setattr("dibs.control.webhook.router.time", MagicMock(time=lambda: START + 60))


def worker(name, naming=grouped, group="g", requests=None, **fields):
    """As the Job controller makes it."""
    owners = [
        {"apiVersion": "batch/v1", "kind": "Job", "name": "job", "uid": "job", "controller": True},
        {"apiVersion": "scheduling.k8s.io/v1beta1", "kind": "PodGroup", "name": group, "uid": group},
    ]
    made = pod(name, requests or {GPU: 8}, namespace="a", **naming(group), **fields)
    return merged(made, {"metadata": {"ownerReferences": owners}})


def workers(count, naming=grouped, **fields):
    return [worker(f"w{number}", naming, **fields) for number in range(count)]


def booked(members, *objects, nodes=None):
    cluster = Cluster(nodes or members)
    cluster.add(*objects)
    cluster.ask(book("x", 8 * members, 0, 2))
    cluster.reach(0.01)
    assert cluster.record("x").ready
    return cluster


@each_version
def test_a_group_that_is_no_gang_joins_pod_by_pod_and_the_rest_stays_in_it(group, naming):
    cluster = booked(1, group("g", None, "a"))
    cluster.submit(worker("w0", naming))
    cluster.submit(worker("w1", naming))
    assert cluster.placed() == {"w0": True} and cluster.cache.pods["w0"].protected
    # kube-scheduler turns a group down if one of its pods has another scheduler or priority.
    assert not cluster.objects["w0"]["spec"].keys() & naming("g").keys()
    assert cluster.objects["w1"]["spec"] == worker("w1", naming)["spec"]


@each_version
@pytest.mark.parametrize("labels", [None, BOOKED])
def test_a_gang_starts_whole_in_its_booking(group, naming, labels):
    cluster = booked(3, group("g", 3, "a"))
    *first, last = workers(3, naming, labels=labels)
    cluster.submit(*first)
    assert cluster.routed() == ["w0", "w1"] and not cluster.placed()
    assert cluster.told("w0") == "its gang needs 3 pods to start together, and only 2 can be scheduled yet"
    cluster.submit(last)
    assert cluster.placed() == {"w0": True, "w1": True, "w2": True}
    assert all(cluster.cache.pods[name].protected for name in cluster.placed())


def test_each_replica_of_a_1_35_group_is_a_gang_of_its_own():
    cluster = booked(3, workload_of_1_35("g", 2, "a"))
    for name, key in (("w0", "one"), ("w1", "two"), ("w2", "two")):
        replica = grouped_in_1_35("g", podGroupReplicaKey=key)
        cluster.submit(merged(worker(name, grouped_in_1_35, labels=BOOKED), {"spec": replica}))
    assert cluster.placed() == {"w1": True, "w2": True}


def test_a_gang_that_is_too_big_is_not_routed_and_is_told_what_keeps_it_out():
    cluster = booked(2, pod_group("g", 3, "a"))
    cluster.submit(*workers(3))
    assert (
        not cluster.routed()
        and "its gang needs 3 pods, and its reservations have room for 2" in cluster.warnings[0]
    )
    cluster.turn_down("w0", "w1", "w2")
    cluster.settle()
    assert not cluster.placed() and "has no room beside 2 of them" in cluster.told("w0")

    cluster.patch("g", spec={"schedulingPolicy": {"gang": {"minCount": 2}}})
    cluster.settle()
    assert list(cluster.placed().values()) == [True, True]


def test_a_gang_that_was_left_to_kube_scheduler_stays_so_and_joins_once_that_turns_it_down():
    cluster = Cluster(2)
    cluster.add(pod_group("g", 2, "a"))
    cluster.submit(worker("w0"))
    cluster.ask(book("x", 16, 0, 2))
    cluster.reach(0.01)
    cluster.submit(worker("w1"))
    assert not cluster.routed() and not cluster.placed()
    cluster.turn_down("w1")
    cluster.settle()
    assert cluster.placed() == {"w0": True, "w1": True}


def test_a_pod_that_missed_the_webhook_starts_with_its_gang():
    cluster = booked(2, pod_group("g", 2, "a"))
    cluster.submit(worker("w0"))
    cluster.add(worker("w1"))
    cluster.settle()
    assert cluster.placed() == {"w0": True, "w1": True}


def test_a_burst_goes_one_way_before_the_watch_brings_any_of_it():
    cluster = booked(3, pod_group("g", 3, "a"))
    router = Router(None, cluster.cache, SETTINGS, lambda: "", MagicMock())
    patches = [asyncio.run(router.admit(each, False, [])) for each in workers(3)]
    assert [patch["spec"]["schedulerName"] for patch in patches] == ["dibs"] * 3
    assert not cluster.cache.assumed.holder_of


def test_a_pod_that_owns_nothing_follows_its_gang():
    wanted = reservation("r", {"cpu": 2}, allocateOnce=False)
    cluster = Cluster(1)
    cluster.add(wanted, pod_group("g", 2, "a"))
    cluster.settle()
    cluster.submit(
        worker("w0", requests={"cpu": 1}, labels={"app": "app"}), worker("w1", requests={"cpu": 1})
    )
    assert cluster.routed() == ["w0", "w1"]


def test_a_gangs_own_anti_affinity_counts():
    cluster = Cluster(1)
    cluster.add(reservation("r", {"cpu": 2}, allocateOnce=False), pod_group("g", 2, "a"))
    cluster.settle()
    apart = {"labels": {"app": "app"}, "affinity": affinity("podAntiAffinity", "app")}
    cluster.submit(*workers(2, requests={"cpu": 1}, annotations=REQUIRES_RESERVATION, **apart))
    assert cluster.routed() == ["w0", "w1"] and not cluster.placed()


def test_a_gang_whose_booking_has_gone_gets_other_room_whole_or_not_at_all():
    cluster = booked(2, pod_group("g", 2, "a"))
    cluster.submit(worker("w0"))
    cluster.delete("x")
    cluster.settle()
    cluster.run("stranger", "n2")
    cluster.submit(worker("w1"))
    assert not cluster.placed() and "the rest of its gang" in cluster.cache.pods["w0"].pending.message
    cluster.delete("stranger")
    cluster.settle()
    assert cluster.placed() == {"w0": False, "w1": False}


def test_a_new_leader_starts_the_rest_and_a_replacement_joins_by_itself():
    cluster = booked(2, pod_group("g", 2, "a"))
    cluster.patch("x", spec={"allocateOnce": False})
    cluster.settle()
    cluster.add(*map(cluster.admitted, workers(2, labels=BOOKED)))
    while not cluster.placed():
        assert cluster.step()
    cluster.restart()
    cluster.settle()
    assert len(cluster.placed()) == 2
    cluster.delete("w0")
    cluster.submit(worker("w2", labels=BOOKED))
    assert cluster.placed() == {"w1": True, "w2": True}


@pytest.mark.parametrize(
    ("spec", "cause"),
    [
        (None, "its pod group g does not exist"),
        ({"schedulingConstraints": {"topology": [{"key": "rack"}]}}, "g has schedulingConstraints"),
        ({"resourceClaims": [{"name": "imex"}]}, "g has resourceClaims"),
        ({"parentCompositePodGroupName": "all"}, "g has parentCompositePodGroupName"),
    ],
)
def test_a_group_that_dibs_cannot_honour_is_left_alone_and_told(spec, cause):
    cluster = booked(1, *([pod_group("g", None, "a", **spec)] if spec else []))
    cluster.add(
        made := cluster.admitted(worker("w0", labels=BOOKED), AsyncMock(**{"find.return_value": None}))
    )
    cluster.turn_down("w0")
    cluster.settle()
    assert made == worker("w0", labels=BOOKED) and not cluster.placed()
    assert cause in cluster.warnings[0] and cause in cluster.told("w0")


def test_the_webhook_reads_a_group_that_the_watch_has_yet_to_bring():
    cluster = booked(1)
    cluster.cache.pod_groups.prefix = "/apis/scheduling.k8s.io/v1beta1"
    stored = merged(pod_group("g", None, "a"), {"metadata": {"resourceVersion": "9999"}})
    client = AsyncMock(**{"find.return_value": stored})
    assert cluster.admitted(worker("w0"), client)["spec"]["schedulerName"] == "dibs"
    client.find.assert_awaited_once_with("/apis/scheduling.k8s.io/v1beta1/namespaces/a/podgroups/g")


@each_version
def test_a_pod_that_another_webhook_spoils_for_dibs_is_put_back_into_its_group(group, naming):
    cluster = booked(1, group("g", None, "a"))
    spoiled = merged(
        cluster.admitted(worker("w0", naming)), {"metadata": {"annotations": {names.AFFINITY: "?"}}}
    )
    again = cluster.admitted(spoiled)
    assert (naming("g") | {"schedulerName": names.DEFAULT_SCHEDULER}).items() <= again["spec"].items()
    assert names.POD_GROUP not in again["metadata"]["annotations"]


@in_a_loop
async def test_two_gangs_that_come_at_once_do_not_share_the_room(cluster):
    for number in range(3):
        cluster.reserve(f"r{number}", allocateOnce=True)
    mine = {"labels": {"app": "app"}, "annotations": REQUIRES_RESERVATION, "schedulerName": "dibs"}
    cluster.add(*(pod(f"{group}{number}", **mine, **grouped(group)) for number in (1, 2) for group in "ab"))
    await cluster.rest()
    assert not cluster.assumed()
    cluster.add(pod_group("a", 2), pod_group("b", 2))
    await cluster.rest()
    assert sorted(cluster.assumed()) == ["a1", "a2"]
    assert "its gang needs 2 pods" in cluster.told("b1")


def test_a_launcher_leaves_the_large_reservation_to_the_worker():
    large, small = (
        reservation("large", {"cpu": 3}, labels={names.ORDER: "1"}),
        reservation("small", {"cpu": 1}),
    )
    cluster = Simulation(node(), large, small, pod_group("g", 2))
    cluster.settle()
    mine = {
        "labels": {"app": "app"},
        "annotations": REQUIRES_RESERVATION,
        "schedulerName": "dibs",
        **grouped("g"),
    }
    cluster.add(pod("launcher", {"cpu": 1}, **mine), pod("worker", {"cpu": 3}, **mine))
    cluster.settle()
    assert [cluster.cache.pods[name].reservation for name in ("launcher", "worker")] == ["small", "large"]


def test_book_refuses_a_job_whose_group_dibs_cannot_honour():
    job = workload("Job", "train", pod("w", {GPU: 8}), 2)
    job["spec"]["scheduling"] = {"schedulingPolicy": {"gang": {}}}
    refusals.check(job, templates.of(job), None)
    job["spec"]["scheduling"]["schedulingConstraints"] = {"topology": [{"key": "rack"}]}
    with pytest.raises(templates.Unknown, match="its pod group has schedulingConstraints"):
        refusals.check(job, templates.of(job), None)
