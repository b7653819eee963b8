"""Planted faults, put to the auditor's ledger as the watches would bring them. No cluster takes part."""

import itertools
import json

import pytest

from tests import builders
from tests.harness import facts
from tests.harness.expect import S
from tests.harness.ledger import Ledger

BY_SCHEDULER, BY_API = "PreemptionByScheduler", "EvictionByEvictionAPI"
BATCH_CPU = "dibs.dev/batch-cpu"


def ready(status):
    return [{"type": "Ready", "status": str(status), "reason": "Available" if status else "Shortfall"}]


class Stream:
    """A node `a` of 4 CPUs. An object's uid is its name, and each method sends its next version."""

    def __init__(self):
        self.ledger, self._versions, self._pods = Ledger(set()), itertools.count(), {}
        self.node()

    def send(self, kind, raw, gone=False):
        raw["metadata"]["uid"] = raw["metadata"]["name"]
        self.ledger.take(next(self._versions), kind.read(raw), gone)

    def node(self, name="a", up=True, pool="a", allocatable=None, **spec):
        status = {"allocatable": allocatable or {"cpu": 4}, "conditions": ready(up)}
        self.send(
            facts.Node, {"metadata": {"name": name, "labels": {"pool": pool}}, "spec": spec, "status": status}
        )

    def reservation(self, name, cpus, node=None, queue=None, group=None, template=None, **status):
        labels = queue and {"dibs.dev/queue": queue}
        made = builders.reservation(name, {"cpu": cpus}, labels=labels, template=template, allocateOnce=False)
        made["metadata"]["ownerReferences"] = [{"kind": "ReservationSet", "uid": group}] if group else []
        placed = {"phase": "Available", "nodeName": node, "conditions": ready(True)} if node else {}
        self.send(facts.Reservation, {**made, "status": placed | status})

    def queue(self, name, limit=None, **spec):
        self.send(facts.Queue, builders.queue(name, limit, **spec))

    def pod(self, name, cpus, node=None, role=None, of=None, notes=None, requests=None, **spec):
        labels = role and {"dibs.dev/role": role, "dibs.dev/holder-uid": of}
        if of and not role:
            notes = {
                S + "reservation-allocated": json.dumps({"uid": of}),
                "dibs.dev/owner-uid": name,
                **(notes or {}),
            }
        made = builders.pod(
            name, requests or {"cpu": cpus}, labels=labels, annotations=notes, nodeName=node, **spec
        )
        self._pods[name] = {**made, "status": {"phase": "Running" if node else "Pending"}}
        self.send(facts.Pod, self._pods[name])

    def held(self, name, cpus, node="a", **fields):
        self.reservation(name, cpus, **fields)
        self.pod(f"{name}-hold", cpus, node, "hold", name)
        self.reservation(name, cpus, node, **fields)

    def evict(self, name, reason):
        self._pods[name]["status"]["conditions"] = [
            {"type": "DisruptionTarget", "status": "True", "reason": reason}
        ]
        self.send(facts.Pod, self._pods[name])

    def mark_unprotected(self, name):
        self._pods[name]["status"]["conditions"] = [{"type": "dibs.dev/Protected", "status": "False"}]
        self.send(facts.Pod, self._pods[name])

    def refuse(self, name):
        self._pods[name]["status"]["conditions"] = [{"type": "PodScheduled", "status": "False"}]
        self.send(facts.Pod, self._pods[name])

    def outranking(self):
        return [each for each in self.ledger.untidy() if each.startswith("outranks")]

    def delete(self, name):
        self.send(facts.Pod, self._pods.pop(name), gone=True)

    def schedule(self, name, cpus, node):
        self.pod(name, cpus)
        self.pod(name, cpus, node)

    def findings(self):
        return [": ".join(each) for each in self.ledger.found + self.ledger.outstanding()]


@pytest.fixture
def stream():
    return Stream()


MISHAPS = {
    "is not ready": {"up": False},
    "is cordoned": {"unschedulable": True},
    "has the taint new": {"taints": [{"key": "new", "effect": "NoSchedule"}]},
    "does not match the node selector": {"pool": "b"},
    "is short of {'cpu': 1000}": {"allocatable": {"cpu": 2}},
    "is short of {'cpu': 500}": {"allocatable": {"cpu": "3500m"}},
}


@pytest.mark.parametrize("unfit_reason", MISHAPS)
def test_ready_on_a_node_that_would_turn_an_owner_away(stream, unfit_reason):
    template = {"nodeSelector": {"pool": "a"}, "tolerations": [{"key": "known", "operator": "Exists"}]}
    stream.held("r", 3, template=template)
    stream.pod("bystander", 1, "a")
    stream.node(
        taints=[{"key": "known", "effect": "NoExecute"}, {"key": "soft", "effect": "PreferNoSchedule"}]
    )
    assert stream.findings() == stream.ledger.untidy() == []

    stream.node(**MISHAPS[unfit_reason])
    assert stream.findings() == [f"false-ready: r is Ready, and a {unfit_reason}"]
    assert stream.ledger.untidy() == [f"untrue: r is Ready, and a {unfit_reason}"]

    stream.reservation("r", 3, "a", template=template, conditions=ready(False))
    assert stream.findings() == []


@pytest.mark.parametrize(("limit", "saying"), [({"cpu": 3}, "cpu 4 of 3"), ({"pods": 1}, "pods 2 of 1")])
def test_a_queue_over_its_parents_limit(stream, limit, saying):
    stream.queue("org", limit)
    stream.queue("team", parent="org")
    stream.held("first", 2, queue="org")
    stream.delete("first-hold")
    stream.pod("owner", 2, "a", of="first")
    assert stream.findings() == []

    stream.held("second", 2, queue="team")
    assert stream.findings() == [f"over-limit: second brought queue org to {saying}"]


def test_a_lowered_limit_binds_only_what_comes_later(stream):
    stream.queue("q", {"cpu": 2})
    stream.reservation("admitted", 2, queue="q")
    stream.queue("q", {"cpu": 0})
    stream.held("admitted", 2, queue="q")
    assert stream.findings() == []

    stream.reservation("admitted", 2, queue="q", phase="Expired")
    stream.held("late", 1, queue="q")
    assert stream.findings() == ["over-limit: late brought queue q to cpu 1 of 0"]


@pytest.mark.parametrize("reason", [BY_SCHEDULER, BY_API])
def test_one_victim_too_many_for_a_reservation(stream, reason):
    for name in "wxyz":
        stream.pod(name, 1, "a")
    stream.reservation("r", 2)
    place = ("a", "bridge") if reason == BY_API else (None, "ask")
    stream.pod("claim", 2, *place, "r", {"dibs.dev/preempts": "a"}, priority=9)
    for name in "wxy":
        stream.evict(name, reason)
    stream.reservation("r", 2, "a")

    assert stream.findings() == ["needless-eviction: y was evicted, and ['claim'] had room without that"]


def test_a_victim_of_a_gang_that_does_not_assemble(stream):
    stream.pod("victim", 4, "a")
    stream.reservation("member", 4, group="gang")
    stream.pod("ask", 4, None, "ask", "member", priority=9)
    stream.evict("victim", BY_SCHEDULER)
    stream.reservation("member", 4, "a", group="gang")
    assert stream.findings() == ["needless-eviction: victim was evicted for what has not become Ready"]

    stream.send(facts.Set, {"metadata": {"name": "gang"}, "status": {"conditions": ready(True)}})
    assert stream.findings() == []


def test_victims_inside_a_reservation(stream):
    for name, priority in (("peer", 9), ("needed", 0), ("extra", 0)):
        stream.pod(name, 1, "a", of="r", priority=priority)
    stream.pod("nominee", 1, priority=9)
    stream.reservation("r", 3, "a", nominations=[{"uid": "nominee"}])
    for name in ("needed", "extra", "peer"):
        stream.evict(name, BY_API)

    assert stream.findings() == [
        "needless-eviction: extra was evicted, and r had room for its nominees without that",
        "needless-eviction: peer was evicted, and no more important pod waits for r",
    ]


def test_one_borrower_too_many(stream):
    stream.node(allocatable={"cpu": 4, BATCH_CPU: 2000})
    for name in ("needed", "extra"):
        stream.pod(name, 0, "a", requests={BATCH_CPU: 1000})
    for name in ("needed", "extra"):
        stream.evict(name, BY_API)
    stream.node(allocatable={"cpu": 4, BATCH_CPU: 1000})

    assert stream.findings() == ["needless-eviction: extra was evicted, and a still offers it room"]


def test_an_eviction_for_nobody_unless_the_node_is_drained(stream):
    for name in ("victim", "drained"):
        stream.pod(name, 1, "a")
    stream.evict("victim", BY_API)
    stream.node(unschedulable=True)
    stream.evict("drained", BY_API)

    assert stream.findings() == ["needless-eviction: victim was evicted for nobody"]


@pytest.mark.parametrize("role", ["hold", None], ids=["move", "adoption"])
def test_the_room_that_a_reservation_has_left_is_free_before_status_says_so(stream, role):
    stream.node("b")
    stream.held("r", 4)
    stream.pod("new", 4, "b", role, "r", {"dibs.dev/replaces": "r-hold"})
    stream.delete("r-hold")
    stream.schedule("stranger", 4, "a")

    assert stream.findings() == []


def test_a_share_that_was_bridged_in_a_resize_can_be_stolen(stream):
    stream.reservation("r", 4, "a")
    stream.pod("owner", 4, "a", of="r")
    stream.pod("bridge", 2, "a", "bridge", "r", {"dibs.dev/covers": "owner/surplus"})
    stream.pod("owner", 2, "a", of="r")
    stream.delete("bridge")
    stream.schedule("stranger", 2, "a")

    assert stream.findings() == ["stolen: stranger took the room of ['r']"]


@pytest.mark.parametrize("of", [None, "r"])
def test_the_owners_class_beyond_what_is_reserved_must_be_marked_and_must_then_yield(of):
    stream = Stream()
    stream.reservation("r", 1, "a")
    stream.pod("big", 3, "a", of=of, priorityClassName="dibs-owner", priority=10**9)
    assert len(stream.outranking()) == 1
    stream.mark_unprotected("big")
    for name, priority in (("equal", 0), ("urgent", 1)):
        assert not stream.outranking()
        stream.pod(name, 2, priority=priority)
        stream.refuse(name)
    assert stream.outranking() == ["outranks: urgent waits for ['big'], of lower priority"]
