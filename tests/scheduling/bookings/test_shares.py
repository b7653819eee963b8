"""The CPU and memory that come with a booking of devices alone."""

import orjson
import pytest

from dibs.api import names
from dibs.model import amounts
from tests.builders import booking, claim_template, claiming, device_request, pod, task
from tests.fake import nvidia
from tests.fake.bookings import GPU, Teams, book, window
from tests.fake.cluster import merged, node, thing

YES, NO_ROOM = ("True", "Confirmed"), ("False", "NoRoom")
LABEL = {names.BOOKING: "train"}


def machine(name="n1", cpu=80, devices=None, **fields):
    return node(name, {"cpu": str(cpu), "memory": f"{cpu * 4}Gi", **(devices or {GPU: "8"})}, **fields)


def cluster(*manifests, limit=None):
    teams = Teams(0, limit)
    teams.add(*manifests or [machine()])
    return teams


def share(teams, name="train"):
    return teams.record(name).status.share


def book_cpus(name, count, team="b"):
    return booking(name, task("work", 1, {"cpu": count}), namespace=team, schedule=window(1, 1))


def controlled(kind, manifest):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": "its", "uid": "its", "controller": True}
    return merged(manifest, {"metadata": {"ownerReferences": [owner]}})


def daemon(name, requests):
    return controlled("DaemonSet", pod(name, requests, namespace="batch", nodeName="n1"))


def test_the_share_is_the_devices_part_of_nine_tenths_of_what_daemon_sets_leave():
    teams = cluster(machine(cpu=100), daemon("agent", {"cpu": 20, "memory": "80Gi"}))
    assert teams.ask(book("train", 4, 1, 1, each=4)) == YES
    assert share(teams) == {"cpu": "36", "memory": "144Gi"}
    assert teams.record("train").status.booked == {GPU: "4"}


def test_no_later_booking_and_no_stranger_takes_the_share():
    teams = cluster()
    teams.ask(book("train", 8, 1, 1, allocateOnce=False))
    teams.restart()
    assert (teams.ask(book_cpus("greedy", 9)), teams.ask(book_cpus("modest", 8))) == (NO_ROOM, YES)
    teams.delete("greedy")
    teams.reach(1)
    teams.add(pod("stranger", {"cpu": 1}, namespace="batch"))
    teams.settle()
    teams.add(pod("worker", {GPU: 8, **share(teams)}, namespace="a", labels=LABEL, schedulerName="dibs"))
    teams.settle()
    assert (teams.cache.pods["worker"].node, teams.cache.pods["stranger"].node) == ("n1", "")


def test_devices_are_not_booked_where_an_earlier_booking_has_their_cpus():
    teams = cluster(machine("n1"), machine("n2"))
    teams.ask(book_cpus("cpus", 80))
    assert teams.ask(book("train", 8, 1, 1)) == YES
    assert teams.nodes_of("train") != teams.nodes_of("cpus")
    assert teams.ask(book("more", 8, 1, 1)) == NO_ROOM


def test_bookings_take_all_devices_of_a_node_beside_a_small_pod_that_stays():
    teams = cluster(
        machine(), pod("dns", {"cpu": "100m", "memory": "70Mi"}, namespace="batch", nodeName="n1")
    )
    assert teams.ask(book("three", 3, 1, 1, each=3)) == teams.ask(book("five", 5, 1, 1, "b", each=5)) == YES
    teams.add(daemon("agent", {"cpu": 1}))
    teams.reach(1)
    assert [(teams.answer(name), teams.record(name).ready) for name in ("three", "five")] == [(YES, True)] * 2


def test_mig_profiles_divide_their_node_between_them():
    profiles = {"nvidia.com/mig-1g.10gb": "3", "nvidia.com/mig-4g.40gb": "1"}
    teams = cluster(machine(devices=profiles))
    for name, (profile, count) in zip(("small", "large"), profiles.items(), strict=True):
        work = task("work", 1, {profile: count})
        assert teams.ask(booking(name, work, namespace="a", schedule=window(1, 1))) == YES


def test_the_smallest_suitable_node_sets_the_share_so_that_the_booking_can_move():
    teams = cluster(machine("large", 160, labels={"size": "large"}), machine("small", 40))
    teams.ask(book("train", 8, 1, 1))
    assert teams.ask(book("picky", 8, 1, 1, "b", template={"nodeSelector": {"size": "large"}})) == YES
    assert (share(teams)["cpu"], share(teams, "picky")["cpu"]) == ("36", "144")


def test_the_share_shrinks_only_if_the_booking_would_otherwise_be_lost():
    teams = cluster(machine("large", 160))
    teams.ask(book("train", 8, 1, 1))
    teams.add(machine("small", 40))
    assert (teams.answer("train"), share(teams)["cpu"]) == (YES, "144")
    teams.delete("large")
    assert (teams.answer("train"), share(teams)["cpu"]) == (YES, "36")
    teams.reach(1)
    assert teams.own_pods() == [("hold", f"cpu 36, {GPU} 8, memory 144Gi", "small")]


def test_the_share_counts_against_no_limit_or_quota():
    quota = thing("ResourceQuota", "quota", {"namespace": "a"}, spec={"hard": {"requests.cpu": "10"}})
    teams = cluster(machine(), quota, limit={"cpu": "10"})
    assert teams.ask(book("train", 8, 1, 1)) == teams.ask(book_cpus("cpus", 8, "a")) == YES
    teams.reach(1)
    assert teams.record("train").ready


@pytest.mark.parametrize("policy", ["Aligned", "Restricted"])
def test_an_owner_may_need_more_than_the_share_and_stays_protected(policy):
    teams = cluster()
    teams.ask(book("train", 4, 0, 1, each=4, allocateOnce=False, allocatePolicy=policy))
    fields = {"schedulerName": "dibs", "priorityClassName": names.OWNER_CLASS}
    teams.add(pod("worker", {GPU: 4, "cpu": 60}, namespace="a", labels=LABEL, **fields))
    teams.settle()
    assert teams.cache.pods["worker"].reservation
    assert teams.cache.pods["worker"].protected


def test_a_resource_that_the_booking_names_has_no_share():
    teams = cluster()
    tasks = task("work", 1, {GPU: 4}), task("lead", 1, {GPU: 4, "cpu": 20})
    assert teams.ask(booking("train", *tasks, namespace="a", schedule=window(1, 1))) == YES
    assert share(teams) == {"memory": "288Gi"}


@pytest.mark.parametrize(("launcher", "left"), [(20, {"cpu": "52"}), (75, {})])
def test_what_a_task_without_devices_needs_comes_off_the_share(launcher, left):
    teams = cluster()
    tasks = task("work", 2, {GPU: 4}), task("launch", 1, {"cpu": launcher})
    assert teams.ask(booking("train", *tasks, namespace="a", schedule=window(1, 1))) == YES
    assert share(teams) == {"memory": "288Gi", **left}


@pytest.mark.parametrize(
    ("cpu", "policy", "held"), [("2", None, "72"), ("75", None, "75"), ("2", "Always", "2")]
)
def test_an_init_container_is_a_part_of_the_share_and_a_sidecar_replaces_it(cpu, policy, held):
    teams = cluster()
    first = {"resources": {"requests": {"cpu": cpu}}, **({"restartPolicy": policy} if policy else {})}
    assert teams.ask(book("train", 8, 1, 1, template={"initContainers": [first]})) == YES
    teams.reach(1)
    assert teams.own_pods() == [("hold", f"cpu {held}, {GPU} 8, memory 288Gi", "n1")]


def test_devices_of_a_claim_have_a_share():
    teams = cluster(node("n1", {"cpu": "80"}), *nvidia.classes(), *nvidia.slices("n1"))
    for store in teams.cache.devices.stores:
        store.listed = True
    teams.add(claim_template("two", device_request(2, device_class=nvidia.GPU), namespace="a"))
    work = task("work", 1, {}, template=claiming("two"))
    assert teams.ask(booking("train", work, namespace="a", schedule=window(1, 1))) == YES
    assert share(teams) == {"cpu": "18"}


def test_a_confirmation_without_a_share_stands_and_can_be_extended():
    teams = cluster()
    teams.ask(book("train", 8, 1, 1))
    rsvset = teams.cache.sets.of_booking["train"]
    stored = rsvset.confirmation.model_copy(
        update={"shares": None, "shapes": {"work": {GPU: 8 * amounts.ONE, "pods": amounts.ONE}}}
    )
    teams.patch(
        rsvset.uid, metadata={"annotations": {names.CONFIRMATION: orjson.dumps(stored.as_json()).decode()}}
    )
    assert teams.ask(book_cpus("cpus", 80)) == YES
    teams.restart()
    teams.patch("train", spec={"schedule": {"duration": "2h"}})
    assert (teams.answer("train"), teams.answer("cpus"), share(teams)) == (YES, YES, None)
    teams.reach(1)
    assert teams.record("train").ready


@pytest.mark.parametrize("namespace", ["batch", "a"])
def test_a_later_pod_without_devices_is_evicted_from_the_share_even_in_the_teams_own_namespace(namespace):
    teams = cluster()
    teams.ask(book("train", 8, 1, 1, lead="5m"))
    teams.now += 1
    teams.add(controlled("ReplicaSet", pod("database", {"cpu": 40}, namespace=namespace, nodeName="n1")))
    assert teams.answer("train") == YES and teams.cache.pods["database"].leave_by
    teams.reach(0.95)
    teams.reach(0.999)
    assert teams.leaving() == ["database"]
    teams.finish_leaving()
    teams.reach(1)
    assert teams.record("train").ready
