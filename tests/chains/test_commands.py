"""`why` finds a workload's pods as the operator does, and `book` refuses what the operator cannot follow."""

import asyncio

import pytest

from dibs.cli import chains, snapshot, targets
from dibs.cli.errors import Failure
from dibs.cli.reserve import for_workload
from dibs.cli.why import view, workloads
from dibs.cluster.kinds import Kind
from tests import builders
from tests.chains.lab import TEAM, play
from tests.chains.test_operator import SHARD
from tests.fake.api_server import merged
from tests.fake.chains import CHAINS
from tests.weeks.manifests import GPU

# With these a user gets the view of one namespace.
CLUSTER_WIDE = {"nodes", "reservations"}


async def why(lab, workload, forbidden=CLUSTER_WIDE):
    await lab.dibs.kill()
    lab.server.forbidden = forbidden
    return await workloads.of_workload(lab.user, await snapshot.take_or_own(lab.user), workload)


@pytest.mark.parametrize("chain", CHAINS, ids="-".join)
def test_why_counts_the_pods_of_this_workload_alone(chain):
    async def script(lab):
        await lab.start()
        await lab.book(chain[0])
        await lab.submit(lab.grow(lab.workload(chain[0], "other"), chain[1:]), "other")
        parent = lab.grow(workload := lab.workload(chain[0]), chain[1:])
        for name in "pqr":
            await lab.submit(parent, name)
        await lab.until(lambda: lab.joined("p") and lab.joined("q"))
        for forbidden in (CLUSTER_WIDE, set()):
            report = await why(lab, workload, forbidden)
            assert (report["inside"], report["outside"], report["waiting"]) == (2, 0, 1 + ("Pod" in chain))
            assert report["pods"][0]["bookings"][0]["owner"] and not report["warning"]

    play(script)


@pytest.mark.parametrize(
    ("kind", "hidden", "doubt"),
    [
        ("RayJob", "rayclusters", "you cannot list rayclusters.ray.io, so the RayJob may have more pods"),
        ("Model", "rayclusters", "you cannot list rayclusters.ray.io, so the Model may have more pods"),
        ("TrainJob", "rayclusters", ""),
        ("RayJob", "jobs", ""),
    ],
)
def test_a_user_learns_which_kind_may_hide_pods_from_them(kind, hidden, doubt):
    async def script(lab):
        await lab.start()
        await lab.submit(lab.grow(lab.workload("RayJob", "other"), ["RayCluster"]))
        lab.server.forbidden = {hidden}
        assert await chains.pods_of(lab.user, lab.workload(kind)) == ([], doubt, "")

    play(script)


async def draft(lab, kind, prefix):
    resource = targets.Resource(kind.lower(), Kind(f"/apis/{prefix}", f"{kind.lower()}s"))
    return await for_workload.draft(lab.user, resource, "fit", ttl="1h", replicas=None)


def replicated(lab, kind):
    spec = {"replicas": 1, "template": {"spec": builders.pod("p", {GPU: 4})["spec"]}}
    return lab.server.patch(f"{kind.lower()}s", lab.workload(kind), spec=spec)


def test_a_workload_is_refused_before_it_has_pods_if_dibs_may_not_read_a_kind_between():
    async def script(lab):
        await lab.start(forbidden=["replicasets"])
        replicated(lab, "Rollout")
        with pytest.raises(Failure, match=r"ReplicaSet\.apps, and dibs may not read it.*Book by amount"):
            await draft(lab, "Rollout", "argoproj.io/v1alpha1")
        await lab.start()
        assert (await draft(lab, "Rollout", "argoproj.io/v1alpha1"))["spec"]["owners"]

    play(script)


def test_why_says_what_it_can_of_a_workload_whose_pods_it_cannot_imagine():
    async def script(lab):
        await lab.start()
        shown = view.of_workload(await why(lab, lab.workload("Model"))).plain
        assert "0 waiting" in shown and "The Model has no pod now; dibs does not know the kind Model" in shown

    play(script)


def test_the_commands_name_a_kind_that_only_the_user_can_follow_until_the_chart_has_it():
    async def script(lab):
        await lab.start()
        await lab.submit(lab.grow(model := replicated(lab, "Model"), ["Shard", "StatefulSet"]))
        with pytest.raises(
            Failure, match=r"Shard\.example\.com, and dibs does not follow it.*extraControllers"
        ):
            await draft(lab, "Model", "example.com/v1")
        await lab.until(lambda: lab.server.find("pods", "p", TEAM)["spec"].get("nodeName"))
        shown = view.of_workload(await why(lab, model)).plain
        assert "1 outside" in shown and "does not recognise the pods of a Model" in shown
        await lab.start(extra_controllers=[SHARD])
        assert (await draft(lab, "Model", "example.com/v1"))["spec"]["owners"]

    play(script)


@pytest.mark.parametrize(
    ("labels", "saying"),
    [
        (
            {},
            "Booking b holds room for it now, but does not start it. To do that: kubectl patch job/fit",
        ),
        ({"kueue.x-k8s.io/queue-name": "q"}, "until it is resumed. Kueue does that when it admits it"),
    ],
)
def test_why_says_who_resumes_a_suspended_job_whose_booking_is_open(labels, saying):
    async def script(lab):
        await lab.start()
        await lab.book("Job")
        job = builders.workload("Job", "fit", builders.pod("p", {GPU: 8}, namespace=TEAM))
        job = lab.server.apply(merged(job, {"metadata": {"labels": labels}, "spec": {"suspend": True}}))
        assert saying in (await why(lab, job))["pods"][0]["message"]

    play(script)


def test_why_names_the_booking_that_starts_a_suspended_job():
    async def script(lab):
        await lab.start()
        job = builders.workload("Job", "fit", builders.pod("p", {GPU: 8}, namespace=TEAM))
        job = lab.server.apply(merged(job, {"spec": {"suspend": True}}))
        schedule = {"startsAt": "2027-01-19T09:00:00Z", "duration": "1h"}
        named = {"apiVersion": "batch/v1", "kind": "Job", "name": "fit"}
        lab.server.apply(builders.booking("b", namespace=TEAM, schedule=schedule, workload=named))
        await asyncio.sleep(5)
        said = lab.said("Started")["message"]
        assert (await why(lab, job))["pods"][0]["message"].endswith(f"Booking b names it: {said}")

    play(script)
