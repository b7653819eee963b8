"""A booked workload starts in its window, protected, whatever its user and dibs do in between."""

import pytest

from dibs.api import kueue, names, suspension
from dibs.control import uninstall
from tests import builders
from tests.fake.api_server import Refusal, merged, plural_of, stamp
from tests.weeks.conditions import condition, is_confirmed
from tests.weeks.evening import TEAM, booking, job, story
from tests.weeks.kubelet import STOP_SECONDS
from tests.weeks.manifests import GPU, node
from tests.weeks.playing import play, players
from tests.weeks.week import MONDAY
from tests.weeks.windows import HOUR

INSISTING = {"annotations": {names.AFFINITY: "{}"}}


async def booked(evening, manifest=None):
    await evening.apply(job(suspend=True))
    assert "is suspended, and dibs starts it" in await evening.book(manifest)


async def running_beside_a_free_node(evening):
    evening.server.apply(node("n3", "east", "big", 8))
    await evening.apply(job(suspend=True, annotations={STOP_SECONDS: "20"}))
    await evening.book()
    await evening.reach(1)


def custom(group, kind, **spec):
    metadata = {"name": "train", "namespace": TEAM}
    return {"apiVersion": f"{group}/v1", "kind": kind, "metadata": metadata, "spec": spec}


@story
async def test_a_job_starts_with_its_window_and_frees_the_rest_when_it_ends(evening):
    await booked(evening)
    await evening.reach(0.99)
    assert (evening.booking["status"]["available"], evening.started, evening.pods()) == (2, "Scheduled", [])
    await evening.reach(1)
    assert (evening.protected_inside(), evening.started) == (2, "Resumed")
    await evening.finish_job()
    assert (evening.booking["status"]["phase"], evening.started) == ("Expired", "Resumed")
    assert [event["reason"] for event in evening.server.events].count("Resumed") == 1


@story
async def test_pods_that_come_at_once_are_all_protected_though_one_node_has_room_for_both(evening):
    await evening.apply(job(gpus=2, suspend=True))
    await evening.book(merged(booking(), {"spec": {"tasks": [builders.task("pods", 2, {GPU: 2})]}}))
    await evening.reach(1)
    assert evening.protected_inside() == 2


@pytest.mark.parametrize("start", [0, 1], ids=["now", "later"])
@story
async def test_pods_that_wait_already_come_anew_protected(evening, start):
    await evening.apply(job(**INSISTING))
    said = await evening.book(booking(start), at_once=not start)
    assert "is now suspended" in said and "removes its 2 pods" in said
    await evening.reach(start + 0.01)
    assert evening.protected_inside() == 2


@pytest.mark.parametrize("at_once", [False, True])
@story
async def test_a_job_with_a_running_pod_is_left_alone(evening, at_once):
    await evening.fill("n1")
    made, before = await evening.apply(job()), evening.pods()
    said = await evening.book(at_once=at_once)
    assert "has 1 pod running" in said and "1 pod without a node would join unprotected" in said
    assert (evening.get(), evening.pods()) == (made, before)


@story
async def test_a_job_whose_pods_the_user_cannot_see_is_left_alone(evening):
    made = await evening.apply(job())
    evening.user.lacks.add(("list", "pods"))
    assert "could not be suspended" in await evening.book()
    assert evening.get() == made


@pytest.mark.parametrize("at_once", [False, True])
@story
async def test_a_no_leaves_the_job_as_it_was(evening, at_once):
    made = await evening.apply(job(**INSISTING))
    assert await evening.book(booking(members=3), at_once=at_once) is None
    assert evening.get()["spec"] == made["spec"] and len(evening.pods()) == 2
    assert at_once or evening.get() == made


@pytest.mark.parametrize("when", [0.5, 1.2], ids=["before the window", "in it"])
@pytest.mark.parametrize("suspend", [False, True])
@story
async def test_a_job_that_is_deleted_and_applied_again_keeps_its_booking(evening, when, suspend):
    await booked(evening)
    await evening.reach(when)
    await evening.delete(evening.get())
    await evening.wait(120)
    assert is_confirmed(evening.booking)
    await evening.apply(job(suspend=suspend))
    assert bool(evening.pods()) == (when > 1)
    await evening.reach(1.3)
    assert evening.protected_inside() == 2


@story
async def test_a_job_that_is_applied_again_while_the_old_pods_stop_gets_their_room_protected(evening):
    await running_beside_a_free_node(evening)
    await evening.delete(evening.get())
    await evening.apply(job())
    await evening.wait(30)
    assert evening.protected_inside() == 2


@story
async def test_the_successor_of_a_pod_that_is_stopping_gets_its_room_protected(evening):
    await running_beside_a_free_node(evening)
    await evening.delete(evening.pods()[0])
    await evening.wait(30)
    assert evening.protected_inside() == 2


@story
async def test_a_pod_that_the_booking_has_no_room_for_runs_elsewhere(evening):
    await running_beside_a_free_node(evening)
    evening.server.delete("pods", evening.pods()[0])
    await evening.edit(evening.get(), spec={"parallelism": 3})
    await evening.wait(30)
    assert evening.protected_inside() == 2 and all(pod["spec"].get("nodeName") for pod in evening.pods())


@story
async def test_a_trial_run_keeps_the_booking_for_the_real_one(evening):
    await evening.apply(job())
    assert "has 2 pods running" in await evening.book()
    await evening.finish_job()
    await evening.reach(1.1)
    assert is_confirmed(evening.booking) and evening.started == "FinishedBefore"
    await evening.delete(evening.get())
    assert evening.started == "NoWorkload"
    await evening.apply(job())
    assert (evening.protected_inside(), evening.started) == (2, "NotSuspended")


@story
async def test_without_the_right_to_patch_the_job_stays_as_it_is_and_may_go_until_the_window(evening):
    made = await evening.apply(job(suspend=True))
    evening.user.lacks.add(("patch", "jobs"))
    assert "as you may not patch jobs. It is suspended" in await evening.book()
    await evening.delete(made)
    await evening.reach(1)
    assert is_confirmed(evening.booking) and not evening.started
    await evening.wait(30)
    assert condition(evening.booking, "Ready")["reason"] == "JobEnded"


@story
async def test_a_job_that_its_user_suspends_stays_so_until_the_next_window(evening):
    await booked(
        evening, merged(booking(cron="0 1,3 * * *", timeZone="UTC"), {"metadata": {"annotations": None}})
    )
    await evening.reach(1)
    await evening.edit(evening.get(), spec={"suspend": True})
    await evening.restart()
    assert (evening.pods(), evening.started) == ([], "SuspendedAgain")
    await evening.reach(2.5)
    assert evening.started == "Scheduled"
    await evening.reach(3)
    assert evening.protected_inside() == 2


@story
async def test_two_bookings_for_one_job_do_not_take_turns_at_it(evening):
    await booked(evening, booking(members=1))
    await evening.book(booking(1.1, members=1, name="second"))
    await evening.reach(1.2)
    await evening.edit(evening.get(), spec={"suspend": True})
    assert evening.get()["spec"]["suspend"]


@story
async def test_a_moved_booking_starts_its_job_at_the_new_time(evening):
    await booked(evening)
    await evening.edit(evening.booking, spec={"schedule": {"startsAt": stamp(MONDAY + 2 * HOUR)}})
    await evening.reach(1.9)
    assert not evening.pods() and "T02:00:00Z" in condition(evening.booking, "Started")["message"]
    await evening.reach(2)
    assert evening.protected_inside() == 2


@pytest.mark.parametrize("members", [2, 3], ids=["confirmed", "refused"])
@story
async def test_a_job_that_an_edit_names_starts_only_if_that_edit_is_confirmed(evening, members):
    await booked(evening)
    await evening.apply(merged(job(members, suspend=True), {"metadata": {"name": "next"}}))
    owners = [{"controller": {"kind": "Job", "name": "next"}}]
    tasks = booking(members=members)["spec"]["tasks"]
    await evening.edit(evening.booking, spec={"workload": {"name": "next"}, "owners": owners, "tasks": tasks})
    await evening.reach(1)
    expected = (False, "Resumed") if members == 2 else (True, "WaitingForRoom")
    assert (evening.get(name="next")["spec"]["suspend"], evening.started) == expected


@story
async def test_a_workload_that_is_named_later_starts_too(evening):
    await evening.apply(job(suspend=True))
    evening.server.apply(booking())
    await evening.reach(1.1)
    named = {"apiVersion": "batch/v1", "kind": "Job", "name": "train"}
    await evening.edit(evening.booking, spec={"workload": named})
    assert evening.protected_inside() == 2


@story
async def test_a_tentative_booking_starts_its_job_only_once_it_has_all_its_room(evening):
    (in_the_way,) = await evening.fill("n1")
    await booked(evening)
    await evening.reach(1.1)
    assert (evening.pods(), evening.started) == ([], "WaitingForRoom")
    await evening.delete(in_the_way)
    await evening.wait(20)
    assert evening.protected_inside() == 2


@story
async def test_a_booking_that_lost_its_nodes_says_that_it_never_started_the_job(evening):
    await booked(evening)
    for each in evening.server.all("nodes"):
        await evening.delete(each)
    await evening.reach(2)
    assert (evening.get()["spec"]["suspend"], evening.started) == (True, "NeverStarted")
    assert ("Warning", "NeverStarted") in [(e["type"], e["reason"]) for e in evening.server.events]


@story
async def test_a_kill_right_after_the_start_is_reported_as_a_start(evening):
    def kill(plural, old, new):
        if plural == "jobs" and not new["spec"]["suspend"]:
            evening.replica.client.writes_left = 0

    await booked(evening)
    evening.server.watchers.append(kill)
    await evening.reach(2)
    evening.server.watchers.remove(kill)
    assert evening.started != "Resumed"
    await evening.restart()
    assert (evening.booking["status"]["phase"], evening.started) == ("Expired", "Resumed")


@story
async def test_a_refused_start_is_told_and_tried_again(evening):
    def refuse(raw):
        if raw["kind"] == "Job":
            raise Refusal(403, "Forbidden", "jobs are frozen")

    await booked(evening)
    evening.server.policies.append(refuse)
    await evening.reach(1)
    assert condition(evening.booking, "Started")["message"] == "dibs cannot start Job train: jobs are frozen"
    evening.server.policies.remove(refuse)
    await evening.wait(15)
    assert evening.protected_inside() == 2


@story
async def test_an_uninstall_names_the_workloads_that_it_leaves_suspended(evening):
    said = []
    await booked(evening)
    uninstall.list_unstarted(evening.replica.cache, said.append)
    await evening.reach(1)
    uninstall.list_unstarted(evening.replica.cache, said.append)
    assert [line.partition(":")[0] for line in said] == [f"Booking {TEAM}/tue will not start Job train"]


@story
async def test_kueue_keeps_its_jobs(evening):
    managed = merged(job(suspend=True), {"metadata": {"labels": {kueue.QUEUE: "q"}}})
    await booked(evening)
    await evening.delete(evening.get())
    made = await evening.apply(managed)
    assert (await evening.book(booking(3, name="later"))).startswith("Kueue starts Job train")
    await evening.reach(1)
    assert (evening.get(), evening.started) == (made, "NotStartable")


@pytest.mark.parametrize(
    ("group", "kind", "spec", "suspended"),
    [
        ("jobset.x-k8s.io", "JobSet", {"replicatedJobs": []}, {"suspend": True}),
        ("ray.io", "RayJob", {"shutdownAfterJobFinishes": True}, {"suspend": True}),
        ("kubeflow.org", "PyTorchJob", {"nprocPerNode": "8"}, {"runPolicy": {"suspend": True}}),
        ("kubeflow.org", "MPIJob", {"runPolicy": {"backoffLimit": 1}}, {"runPolicy": {"suspend": True}}),
    ],
)
@story
async def test_other_kinds_are_suspended_and_started_by_their_own_field(
    evening, group, kind, spec, suspended
):
    plural, manifest = plural_of(kind), custom(group, kind, **spec)
    await evening.apply(manifest)
    await evening.book(booking(kind=kind), plural)
    assert evening.get(plural)["spec"] == merged(spec, suspended)
    await evening.delete(evening.get(plural))
    assert (await evening.apply(manifest))["spec"] == merged(spec, suspended)
    await evening.reach(1)
    assert not suspension.is_suspended(evening.get(plural))
    await evening.delete(evening.get(plural))
    await evening.apply(merged(manifest, {"spec": suspended}))
    await evening.wait(10)
    assert not suspension.is_suspended(evening.get(plural))


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (custom("ray.io", "RayJob"), "shutdownAfterJobFinishes: true"),
        (custom("ray.io", "RayJob", shutdownAfterJobFinishes=True, clusterSelector={"a": "b"}), "Selector"),
        (custom("batch.volcano.sh", "Job"), "its kind cannot be suspended"),
        (custom("batch", "CronJob"), "its kind cannot be suspended"),
        (
            merged(
                job(),
                {"metadata": {"ownerReferences": [{"kind": "JobSet", "name": "a", "controller": True}]}},
            ),
            "JobSet a controls it",
        ),
    ],
)
def test_what_a_suspension_would_harm_is_left_alone(manifest, cause):
    assert cause in suspension.obstacle(manifest)


@story
async def test_of_a_kind_with_no_suspend_only_pods_that_will_wait_for_the_booking_come_anew(evening):
    await evening.fill("n1")
    like = builders.pod("train", namespace=TEAM, labels={"app": "train"})
    made = evening.server.apply(builders.workload("StatefulSet", "train", like))
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "train", "controller": True}
    for name, fields in {"runs": {"nodeName": "n2", **INSISTING}, "insists": INSISTING, "waits": {}}.items():
        pod = builders.pod(name, {GPU: 8}, namespace=TEAM, **fields)
        pod["metadata"]["ownerReferences"] = [owner | {"uid": made["metadata"]["uid"]}]
        evening.server.apply(await evening.replica.admit(pod))
    said = await evening.book(booking(kind="StatefulSet"), "statefulsets")
    assert "1 pod without a node will come anew" in said and f"the label {names.BOOKING}=tue" in said
    assert [name for name in ("runs", "insists", "waits") if evening.get("pods", name)] == ["runs", "waits"]


@pytest.fixture(scope="module")
def pool():
    with players(1) as processes:
        yield processes


@pytest.mark.parametrize(
    ("plant", "seed", "words"),
    [
        ("started-without-room", 4, "without room"),
        ("started-again-and-again", 19, "twice"),
        ("new-jobs-run-at-once", 6, "does not wait"),
    ],
)
def test_a_random_hour_of_jobs_finds_a_planted_fault_and_none_without_it(pool, plant, seed, words):
    with_fault, without_fault = (
        pool.submit(play, seed, (), name, None, "jobs").result() for name in (plant, None)
    )
    assert words in with_fault.faults[0].message
    assert not without_fault.faults
