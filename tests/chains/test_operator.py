"""A pod joins its workload's room through any chain of controllers, whenever the watches bring those."""

import asyncio

import pytest

from dibs.model.chains import links
from tests import builders
from tests.chains.lab import TEAM, play
from tests.fake import chains
from tests.weeks import manifests
from tests.weeks.conditions import condition
from tests.weeks.manifests import GPU
from tests.weeks.playing import play as play_week
from tests.weeks.playing import players

SHARD = {"apiVersion": "example.com/v1", "kind": "Shard", "resource": "shards"}


@pytest.mark.parametrize("chain", chains.CHAINS, ids="-".join)
def test_a_pod_that_comes_before_any_watch_has_its_controllers_is_routed_and_joins(chain):
    async def script(lab):
        await lab.start(lag=0.5)
        await lab.book(chain[0])
        other = await lab.submit(lab.grow(lab.workload(chain[0], "other"), chain[1:]), "other")
        own = await lab.submit(lab.grow(lab.workload(chain[0]), chain[1:]))
        assert [pod["spec"]["schedulerName"] for pod in (other, own)] == ["default-scheduler", "dibs"]
        await lab.until(lab.joined)
        assert not lab.joined("other")

    play(script)


@pytest.mark.parametrize("chain", [chains.CHAINS[0], max(chains.CHAINS, key=len), chains.CHAINS[-1]])
def test_a_pod_that_came_while_dibs_was_down_joins_after_the_restart(chain):
    async def script(lab):
        await lab.start()
        await lab.book(chain[0])
        await lab.dibs.kill()
        parent = lab.grow(lab.workload(chain[0]), chain[1:])
        lab.server.apply(chains.below(parent, builders.pod("p", {GPU: 4}, namespace=TEAM)))
        await lab.start()
        await lab.until(lab.joined)

    play(script)


def test_a_routed_pod_waits_for_a_late_watch_rather_than_run_outside():
    async def script(lab):
        lab.server.apply(manifests.node("n2", "east", "big", 8))
        await lab.start()
        await lab.book("RayJob")
        watchers, lab.server.watchers = lab.server.watchers, []
        cluster = lab.grow(lab.workload("RayJob"), ["RayCluster"])
        lab.server.watchers = watchers
        await lab.submit(cluster)
        await asyncio.sleep(2)
        lab.server.patch("rayclusters", cluster, status={"state": "ready"})
        await lab.until(lab.joined)

    play(script)


def test_the_pods_of_a_replica_set_that_a_rollout_adopts_become_owners():
    async def script(lab):
        await lab.start()
        await lab.book("Rollout")
        await lab.submit(orphan := lab.workload("ReplicaSet"))
        await asyncio.sleep(10)
        assert not lab.joined()
        lab.server.patch("replicasets", orphan, **chains.below(lab.workload("Rollout"), orphan))
        await lab.until(lab.joined)

    play(script)


@pytest.mark.parametrize("between", [["RayCluster"], ["Pod"], ["Job"]])
@pytest.mark.parametrize("namesake", [False, True])
def test_a_reference_to_another_namespaces_controller_gains_nothing(between, namesake):
    async def script(lab):
        await lab.start()
        job = lab.workload("RayJob")
        owners = [{"controller": {"uid": job["metadata"]["uid"]}}]
        lab.server.apply(builders.reservation("r", {GPU: 8}, owners=owners, allocateOnce=False))
        parent = lab.grow(job, between)
        if namesake:
            lab.workload(parent["kind"], parent["metadata"]["name"], "speech")
        await asyncio.sleep(1)
        forged = await lab.submit(parent, "forged", "speech")
        await lab.submit(parent, "forged-too", "speech", schedulerName="dibs")
        await asyncio.sleep(10)
        await lab.submit(parent)
        await lab.until(lab.joined)
        assert forged["spec"]["schedulerName"] == "default-scheduler"
        assert not (lab.joined("forged", "speech") or lab.joined("forged-too", "speech"))

    play(script)


def test_odd_references_cost_the_webhook_few_requests_and_none_to_another_path():
    async def script(lab):
        await lab.start(lag=0.5)
        await lab.book("RayJob")
        await asyncio.sleep(2)
        first = lab.workload("RayCluster")
        last = lab.grow(first, ["RayCluster"] * 2 * links.LONGEST)
        lab.server.patch("rayclusters", first, **chains.below(last, first))
        lab.server.gets.clear()
        await lab.submit(last, "in-a-circle")
        await lab.submit(first | {"metadata": {"name": "../../speech/pods/p", "uid": "u"}}, "astray")
        await lab.submit(
            first | {"metadata": {"name": "s", "uid": "u"}, "apiVersion": "v1", "kind": "Secret"}
        )
        asked = [path for path in lab.server.gets if "configmaps" not in path]
        assert len(asked) == links.LONGEST and all(f"/{TEAM}/rayclusters/fit" in path for path in asked)

    play(script)


def test_the_webhook_asks_for_nothing_where_no_rule_names_a_custom_workload():
    async def script(lab):
        await lab.start(lag=5)
        await lab.book("RayJob")
        parent = lab.grow(lab.workload("RayJob", namespace="speech"), ["RayCluster"])
        lab.server.gets.clear()
        await lab.submit(parent, namespace="speech")
        assert not lab.server.gets

    play(script)


def test_a_pod_whose_controller_cannot_be_fetched_is_still_routed_by_its_labels():
    async def script(lab):
        await lab.start(lag=0.5)
        await lab.book("RayJob")
        lab.server.apply(manifests.node("n2", "east", "big", 8))
        lab.server.apply(builders.reservation("r", {GPU: 8}))
        await asyncio.sleep(10)
        lab.server.forbidden.add("rayclusters")
        pod = await lab.submit(lab.workload("RayCluster"), labels={"app": "app"})
        assert pod["spec"]["schedulerName"] == "dibs"

    play(script)


@pytest.mark.parametrize("kind", ["Job", "StatefulSet"])
def test_a_workload_of_kubernetes_does_not_own_the_pods_of_its_pods(kind):
    async def script(lab):
        await lab.start()
        await lab.book(kind)
        await lab.submit(lab.grow(lab.workload(kind), ["Pod"]))
        await asyncio.sleep(10)
        assert not lab.joined()

    play(script)


def test_a_booking_and_a_reservation_say_which_kind_dibs_may_not_read_until_it_may():
    async def script(lab):
        await lab.start(forbidden=["rayclusters"])
        await lab.book("RayJob")
        lab.server.apply(builders.reservation("r", owners=[{"controller": {"kind": "RayService"}}]))
        said = await lab.until(lambda: condition(lab.server.find("reservations", "r"), "Warning"))
        assert said["reason"] == lab.said("Warning")["reason"] == "ControllerNotFollowed"
        assert lab.said("Warning")["message"] == (
            "dibs does not recognise the pods of a RayJob: they belong to it through the kind "
            "RayCluster.ray.io, and dibs may not read it. "
            "An administrator must let dibs get, list and watch rayclusters"
        )
        await lab.start()
        await lab.until(lambda: not lab.said("Warning"))

    play(script)


def test_a_booking_names_the_kind_that_hides_an_unknown_workload_and_the_chart_value_mends_that():
    async def script(lab):
        await lab.start()
        await lab.book("Model")
        await lab.submit(lab.workload("Secretive", namespace="speech"), namespace="speech")
        await asyncio.sleep(1)
        assert not lab.said("Warning")
        await lab.submit(lab.grow(lab.workload("Model"), ["Shard", "StatefulSet"]))
        message = (await lab.until(lambda: lab.said("Warning")))["message"]
        assert "what controls Shard.example.com, so" in message and "extraControllers" in message
        await lab.start(extra_controllers=[SHARD])
        await lab.until(lambda: lab.joined() and not lab.said("Warning"))

    play(script)


def test_nothing_is_kept_of_pods_that_have_gone():
    async def script(lab):
        await lab.start()
        for chain in chains.CHAINS[-3:]:
            name = chain[0].lower() + str(len(chain))
            await lab.submit(lab.grow(lab.workload(chain[0], name), chain[1:]), name)
        known = lab.dibs._router._cache.chains
        await lab.until(lambda: known.ends)
        for pod in lab.server.all("pods"):
            lab.server.delete("pods", pod, 0)
        await lab.until(lambda: not (known.ends or known._end_of or list(known._below)))

    play(script)


def test_an_hour_with_such_workloads_finds_a_chain_that_is_cut_short():
    with players(1) as pool:
        cut, whole = (
            pool.submit(play_week, 7, (), plant, "Later", True).result()
            for plant in ("chains-cut-short", None)
        )
    assert "does not have this pod among its owners" in cut.faults[0].message
    assert whole.counts["windows on time, with pods"] and not whole.faults
