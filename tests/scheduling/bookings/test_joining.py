"""Which pods join a booking."""

import pytest

from dibs.api import names
from tests.builders import booking, claiming, pod, queue, reservation, task
from tests.fake.bookings import GPU, Teams, book, gpus, window
from tests.fake.cluster import thing
from tests.fake.dra import DraSimulation

WAYS_TO_NAME = {
    "label": lambda name: {"labels": {names.BOOKING: name}},
    "affinity": lambda name: {"annotations": {names.AFFINITY: f'{{"name": "{name}"}}'}},
}


def submit(teams, name, requests, team="a", **fields):
    teams.add(pod(name, requests, namespace=team, schedulerName="dibs", **fields))
    teams.settle()


def joined(teams, name):
    """The name of the booking that the pod is an owner in."""
    member = teams.cache.reservations.get(teams.cache.pods[name].reservation)
    return member and member.booking_name


def told(teams, name):
    return teams.scheduler.result(name).message


@pytest.mark.parametrize("way", WAYS_TO_NAME)
def test_a_pod_waits_for_the_booking_that_it_names_and_joins_no_other(way):
    teams = Teams(nodes=4)
    teams.ask(book("other", 8, 0, 4))
    teams.add(reservation("plain", {GPU: 8}, owners=[{"object": {"namespace": "a"}}]))
    submit(teams, "worker", {GPU: 8}, **WAYS_TO_NAME[way]("tune"))
    assert not teams.cache.pods["worker"].node
    teams.ask(book("tune", 8, 1, 1))
    assert not teams.cache.pods["worker"].node
    teams.reach(1)
    assert joined(teams, "worker") == "tune"
    assert teams.cache.pods["worker"].requires_reservation


@pytest.mark.parametrize("way", WAYS_TO_NAME)
def test_a_name_means_a_booking_of_the_pods_own_namespace(way):
    teams = Teams()
    teams.ask(book("tune", 8, 0, 4, team="b"))
    submit(teams, "worker", {GPU: 8}, **WAYS_TO_NAME[way]("tune"))
    assert not teams.cache.pods["worker"].node


def test_a_labelled_pod_is_told_what_it_waits_for():
    teams = Teams()
    teams.ask(book("sooner", 8, 1, 1))
    submit(teams, "worker", {GPU: 8}, labels={names.BOOKING: "tune"})
    assert told(teams, "worker") == "booking tune does not exist in namespace a"
    teams.ask(book("tune", 8, 3, 1))
    assert told(teams, "worker").startswith("booking tune opens its next window at")
    teams.patch("tune", spec={"owners": [{"labelSelector": {"matchLabels": {"app": "else"}}}]})
    teams.settle()
    assert told(teams, "worker") == "booking tune does not have this pod among its owners"


@pytest.mark.parametrize(("label", "carried"), [("first", False), ("second", True)])
def test_a_labelled_owner_carries_over_only_into_the_booking_that_its_label_names(label, carried):
    teams = Teams(nodes=1)
    teams.ask(book("first", 8, 0, 1, at_end="Evict", allocateOnce=False))
    teams.ask(book("second", 8, 1, 1, allocateOnce=False))
    submit(teams, "worker", {GPU: 8}, labels={names.BOOKING: "first"})
    teams.patch("worker", metadata={"labels": {names.BOOKING: label}})
    teams.reach(1)
    assert teams.leaving() == ([] if carried else ["worker"])
    assert (joined(teams, "worker") == "second") is carried


def with_cpu(name, *more_tasks, **spec):
    """A reusable booking of 8 GPUs and 2 CPUs that is open now."""
    work = task("work", 1, {GPU: 8, "cpu": 2})
    return booking(name, work, *more_tasks, namespace="a", schedule=window(0, 4), allocateOnce=False, **spec)


def test_a_pod_without_devices_joins_a_booking_of_devices_only_if_it_asks_to():
    teams = Teams(nodes=2)
    teams.ask(with_cpu("train"))
    submit(teams, "database", {"cpu": 1})
    submit(teams, "launcher", {"cpu": 1}, labels={names.BOOKING: "train"})
    assert teams.cache.pods["database"].node
    assert (joined(teams, "database"), joined(teams, "launcher")) == (None, "train")


def test_a_pod_without_devices_does_not_carry_over_into_a_booking_of_devices():
    teams = Teams(nodes=1)
    teams.ask(
        booking("cpus", task("work", 1, {"cpu": 1}), namespace="a", schedule=window(0, 1), allocateOnce=False)
    )
    work = task("work", 1, {GPU: 8, "cpu": 2})
    teams.ask(booking("train", work, namespace="a", schedule=window(1, 1), allocateOnce=False))
    submit(teams, "database", {"cpu": 1})
    assert joined(teams, "database") == "cpus"
    teams.reach(1)
    assert joined(teams, "database") != "train"


@pytest.mark.parametrize(
    ("owners", "labels", "expected"),
    [(None, {}, None), (None, {names.BOOKING: "train"}, "train"), ("mpi", {"app": "mpi"}, "train")],
)
def test_a_task_without_devices_takes_only_the_pods_that_are_meant_for_it(owners, labels, expected):
    teams = Teams(nodes=2)
    teams.ask(with_cpu("train", task("launch", 1, {"cpu": 1}, app=owners)))
    submit(teams, "launcher", {"cpu": 1}, labels=labels)
    assert joined(teams, "launcher") == expected


def test_a_worker_does_not_take_the_member_of_a_task_without_devices():
    teams = Teams(nodes=1)
    tasks = gpus(4, each=4), task("launch", 1, {"cpu": 1})
    teams.ask(booking("train", *tasks, namespace="a", schedule=window(0, 4)))
    submit(teams, "worker", {GPU: 1, "cpu": 1}, labels={names.BOOKING: "train"})
    assert teams.cache.reservations[teams.cache.pods["worker"].reservation].slot.task == "work"


@pytest.mark.parametrize("workers_first", [False, True])
def test_a_launcher_runs_beside_a_booking_whose_members_are_used_up_once_that_is_open(workers_first):
    teams, labels = Teams(nodes=2), {names.BOOKING: "train"}
    teams.ask(book("train", 8, 1, 1))
    submit(teams, *(("worker", {GPU: 8}) if workers_first else ("launcher", {"cpu": 1})), labels=labels)
    assert not any(user.node for user in teams.cache.pods.values())
    teams.reach(1)
    submit(teams, *(("launcher", {"cpu": 1}) if workers_first else ("worker", {GPU: 8})), labels=labels)
    assert teams.cache.pods["launcher"].node
    assert (joined(teams, "launcher"), joined(teams, "worker")) == (None, "train")


@pytest.mark.parametrize(("requests", "phase"), [({"cpu": 1}, "Expired"), ({GPU: 1}, "Available")])
def test_only_an_owner_with_devices_keeps_a_booking_of_devices_from_being_idle(requests, phase):
    teams = Teams(nodes=1)
    teams.ask(with_cpu("train", idleTimeout="10m"))
    submit(teams, "owner", requests, labels={names.BOOKING: "train"})
    assert joined(teams, "owner") == "train"
    teams.reach(1)
    assert teams.record("train").phase == phase


@pytest.mark.parametrize(("has_worker", "phase"), [(False, "Expired"), (True, "Available")])
def test_the_devices_of_claims_decide_who_joins_and_whether_a_booking_is_idle(has_worker, phase):
    lab, work = DraSimulation(4), task("work", 1, {}, template=claiming("all"))
    lab.add(queue("lab", namespaces=["default"]), thing("Namespace", "default"))
    lab.add(booking("train", work, schedule=window(0, 4), allocateOnce=False, idleTimeout="10m"))
    lab.settle()
    submit(lab, "database", {"cpu": "100m"}, "default")
    submit(lab, "launcher", {"cpu": 1}, "default", labels={names.BOOKING: "train"})
    if has_worker:
        lab.add_with_gpu(pod("worker", {"cpu": 2}, schedulerName="dibs"))
        lab.settle()
        assert joined(lab, "worker") == "train"
    assert (joined(lab, "database"), joined(lab, "launcher")) == (None, "train")
    lab.settle(700)
    assert lab.cache.bookings["train"].phase == phase
