"""`dibs why` passes on what dibs has told Kueue of a Job."""

from dibs.api import kueue
from dibs.cli import snapshot
from dibs.cli.connection import Connection
from dibs.cli.why import view, workloads
from tests import builders
from tests.fake.api_server import merged
from tests.fake.kueue import GPU, pod_set
from tests.harness.kueue import status
from tests.weeks.evening import User


def why(world, name="train", lacks=()):
    async def ask():
        cluster = Connection(User(world.server), "a")
        cluster.client.lacks.update(lacks)
        return await workloads.of_workload(cluster, await snapshot.take_or_own(cluster), job)

    job = builders.workload("Job", name, builders.pod(name, {GPU: 8}, namespace="a"), 2)
    job = merged(job, {"metadata": {"uid": name, "labels": {kueue.QUEUE: "main"}}, "spec": {"suspend": True}})
    return view.of_workload(world.run(ask())).plain


def test_why_has_the_answer_of_the_check_and_then_the_reason_for_its_retry(world):
    world.apply(builders.pod("other", {GPU: 8}, namespace="batch", nodeName="n1"))
    world.submit("train", pod_set(2))
    world.wait(2)
    assert f"The check dibs says Pending: {world.why('train').rstrip('.')}" in why(world)
    world.wait(10)
    shown = why(world)
    assert "It was last sent back: It has no room: 1 of 2 members are held" in shown
    assert "kube-scheduler" not in shown and "no room" not in why(world, "another")


def test_why_says_that_quota_is_lacking_or_that_the_user_may_not_look(world):
    world.quota = 0
    world.submit("train")
    with world.editing("train") as workload:
        status.say(workload, "QuotaReserved", False, "Pending", "insufficient quota")
    assert "It has no quota: insufficient quota" in why(world)
    assert "Its Workload says why it waits, but cannot be read" in why(world, lacks={("list", "workloads")})
