"""A look at every node is made once, in batches, and then only where something has changed."""

import pytest

from dibs.api import names
from dibs.model.cache import Cache
from dibs.model.config import Config
from dibs.model.node_scans import IDLE_SWEEPS, ScanUnfinished
from dibs.scheduling.actions import Create, RequeueAt
from dibs.scheduling.drain import eviction
from dibs.scheduling.fit import resources, spread
from dibs.scheduling.plans import set_plan
from tests.builders import pod, reservation, reservation_set, task
from tests.fake.cluster import HOLDS, ZONE, FakeCluster, node
from tests.fake.simulation import Simulation

NODES = 30


def full(priority=0):
    """Nodes, each with a pod that fills it."""
    for i in range(NODES):
        yield node(f"n{i:02}", labels={ZONE: "abc"[i % 3]})
        yield pod(f"filler-{i}", {"cpu": 4}, nodeName=f"n{i:02}", priority=priority)


def counted(monkeypatch, owner, name):
    calls, real = [], getattr(owner, name)
    monkeypatch.setattr(owner, name, lambda *args: calls.append(args) or real(*args))
    return calls


def test_a_survey_follows_pods_and_nodes_and_asks_only_where_they_changed():
    cluster, asked = FakeCluster(*full()), []

    def free():
        def ask(each):
            asked.append(each.name)
            return resources.free(each, resources.occupants(cluster.cache, each)).get("cpu")

        asked.clear()
        return dict(cluster.cache.scans.of("free", ask))

    assert (free(), len(asked)) == ({}, NODES)
    assert (free(), asked) == ({}, [])
    cluster.delete("filler-1")
    cluster.add(node("new"))
    assert (free(), sorted(asked)) == ({"n01": 4000, "new": 4000}, ["n01", "new"])
    cluster.add(pod("late", nodeName="n01"))
    cluster.delete("new")
    assert (free(), asked) == ({"n01": 3000}, ["n01"])
    for _ in range(IDLE_SWEEPS + 1):
        cluster.cache.scans.sweep()
    assert (free(), len(asked)) == ({"n01": 3000}, NODES)


def test_a_survey_gives_no_answer_before_its_last_batch():
    cluster = FakeCluster()
    cluster.cache = Cache(Config(HOLDS, ["dibs"]), scan_batch=NODES // 3)
    cluster.add(*full())
    for _ in range(2):
        with pytest.raises(ScanUnfinished):
            cluster.cache.scans.of("names", lambda each: each.name)
    assert len(cluster.cache.scans.of("names", lambda each: each.name)) == NODES


def test_reservations_that_cannot_preempt_share_one_survey_and_one_recheck_and_set_no_alarm(monkeypatch):
    cluster = Simulation(*full(priority=1000), preemption_enabled=True)
    looks = counted(monkeypatch, eviction.Rule, "divide")
    for i in range(5):
        own = {"labels": {"name": f"r{i}"}}
        cluster.add(reservation(f"r{i}", ttl="0s", template={"priority": 100}, template_metadata=own))
    cluster.settle()
    cluster.settle(5)
    (rest,) = {cluster.next_action(f"r{i}") for i in range(5)}
    assert rest == RequeueAt(recheck=rest.recheck) and rest.recheck
    assert len(looks) == NODES
    cluster.patch("filler-7", spec={"priority": 0})
    step = cluster.next_action("r0")
    assert isinstance(step, Create) and step.preempts == ("n07",)


def test_a_gatherer_counts_the_pods_of_its_spread_rule_once_for_all_nodes(monkeypatch):
    rule = {
        "maxSkew": 1,
        "topologyKey": ZONE,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "app"}},
    }
    cluster = Simulation(*full())
    for i in (0, 1):
        cluster.patch(f"filler-{i}", metadata={"labels": {"app": "app"}})
    tallies = counted(monkeypatch, spread, "Tally")
    fields = {
        "template": {"topologySpreadConstraints": [rule]},
        "template_metadata": {"labels": {"app": "app"}},
    }
    cluster.add(reservation("r", {"cpu": 4}, preAllocation=True, **fields))
    cluster.run_until("bridge cpu 4")
    assert (cluster.the("bridge").node, len(tallies)) == ("n02", 1)


def test_a_set_is_looked_at_again_after_each_batch_of_members():
    cluster = FakeCluster(reservation_set("big", task(replicas=1000)))

    def make():
        while isinstance(
            step := set_plan.next_action(cluster.cache, "big", cluster.context("big")),
            set_plan.UpdateSetStatus,
        ):
            cluster.report("big", step.status)
        return step

    first = make().manifests
    cluster.add(*first)
    second = make().manifests
    indexes = [int(each["metadata"]["annotations"][names.INDEX]) for each in first + second]
    assert indexes == [*range(2 * set_plan.BATCH)]
    cluster.delete("big")
    assert make() == RequeueAt()
