"""Reservations that make room, and reservations that yield."""

import pytest

from tests.builders import owner, pod, reservation, reservation_set, task
from tests.harness.expect import HOLDS, S, at_once
from tests.harness.waiting import until
from tests.harness.webhooks import deny, webhook

pytestmark = pytest.mark.values("preemption.enabled=true")

SLOW = {"sandbox.dibs.dev/stop-seconds": "2"}
SHIELDED = {S + "disable-preemptible": "true"}
BY_SCHEDULER, BY_DIBS = "PreemptionByScheduler", "EvictionByEvictionAPI"


def resident(expect, name, node, cpu, priority=0, **fields):
    expect.start(
        pod(name, {"cpu": cpu}, nodeName=node, priorityClassName=expect.priority(priority), **fields)
    )


def test_kube_scheduler_evicts_the_fewest_and_lowest_and_their_grace_is_kept(kube, expect):
    for node in ("n1", "n2"):
        kube.add_node(node)
    resident(expect, "dear", "n1", 4, priority=50)
    resident(expect, "cheap", "n2", 2, priority=1, annotations=SLOW)
    resident(expect, "spared", "n2", 2, priority=2)
    evictions = 'dibs_evictions_total{cause="reservation"}'
    before = kube.operator.metrics()[evictions]
    kube.create(reservation("r", {"cpu": 2}, template={"priorityClassName": expect.priority(100)}))

    assert expect.reaches("r", "Pending", "Preempting")["status"] == "False"
    assert expect.status("r")["nominatedNodeName"] == "n2"
    assert kube.get("Pod", "cheap")["metadata"]["deletionGracePeriodSeconds"] == 30
    assert [each["status"].get("nominatedNodeName") for each in expect.own_pods()] == ["n2"]
    expect.reaches("r", "Available")
    expect.holds(("n2", {"cpu": "2"}))
    assert expect.own_pods()[0]["spec"]["priorityClassName"] == "dibs-hold"
    assert expect.join(owner("o", {"cpu": 2})) == "r"
    assert kube.audit.evicted() == {"cheap": BY_SCHEDULER}
    expect.event("cheap", "Preempted", "on n2 for reservation r")
    assert kube.operator.metrics()[evictions] == before + 1


def test_no_priority_an_equal_one_or_never_evicts_nobody(kube, expect):
    kube.add_node("n1")
    resident(expect, "lowly", "n1", 4, priority=-5)
    templates = {
        "none": {},
        "equal": {"priority": -5},
        "never": {"priority": 9, "preemptionPolicy": "Never"},
        "polite-class": {"priorityClassName": expect.priority(9, preempts=False)},
    }
    for name, template in templates.items():
        kube.create(reservation(name, template=template))
        expect.reaches(name, "Pending", "Unschedulable")
    assert not [ask for ask in expect.own_pods() if ask["spec"]["preemptionPolicy"] != "Never"]
    assert kube.audit.evicted() == {}

    kube.create(reservation("may", {"cpu": 4}, template={"priority": 10}))
    expect.reaches("may", "Available")


def test_nodes_with_a_shielded_pod_or_an_owner_are_passed_over(kube, expect):
    kube.add_node("owned")
    expect.reserve("other", {"cpu": 4}, allocateOnce=False)
    expect.join(owner("o", {"cpu": 4}))
    for node in ("shielded", "open"):
        kube.add_node(node)
    resident(expect, "shielded", "shielded", 4, labels=SHIELDED)
    resident(expect, "victim", "open", 4, priority=50)

    assert expect.reserve("r", {"cpu": 4}, app="r", template={"priority": 100}) == "open"
    assert kube.audit.evicted() == {"victim": BY_SCHEDULER}


def test_where_only_such_a_node_would_do_dibs_picks_the_victims(kube, expect):
    kube.add_node("n1", resources={"cpu": 6})
    expect.reserve("other", allocateOnce=False)
    expect.join(owner("o"))
    resident(expect, "shielded", "n1", 1, labels=SHIELDED)
    resident(expect, "budgeted", "n1", 1, labels={"budget": "yes"})
    resident(expect, "spared", "n1", 1, priority=3)
    resident(expect, "slow", "n1", 1, priority=2, annotations=SLOW)
    resident(expect, "quick", "n1", 1, priority=1, terminationGracePeriodSeconds=0)
    expect.budget({"budget": "yes"}, minAvailable=1)
    expect.stranger(priorityClassName=expect.priority(1000, preempts=False))
    kube.create(reservation("r", {"cpu": 2}, app="r", template={"priority": 100}))

    expect.reaches("r", "Pending", "Preempting")
    assert (expect.status("r")["nominatedNodeName"], expect.status("r").get("nodeName")) == ("n1", None)
    expect.reaches("r", "Available")
    assert expect.join(owner("mine", {"cpu": 2}, app="r")) == "r"
    assert kube.audit.evicted() == {"slow": BY_DIBS, "quick": BY_DIBS}
    assert expect.event("slow", "Preempted") == "Preempted on n1 for reservation r"
    assert "stranger" not in kube.audit.bound()


def test_victims_whose_eviction_a_webhook_denies_are_spared_whatever_the_code(kube, expect):
    kube.add_node("n1", resources={"cpu": 4})
    resident(expect, "shielded", "n1", 1, labels=SHIELDED)
    resident(expect, "vm", "n1", 1, priority=1)
    resident(expect, "locked", "n1", 1, priority=2)
    resident(expect, "next", "n1", 1, priority=3)
    denials = {"vm": deny("KubeVirt migrates it instead", 429), "locked": deny("it is locked", 409)}

    with webhook(kube, lambda request: denials.get(request["name"]), "pods/eviction") as seen:
        expect.reserve("r", {"cpu": 1}, template={"priority": 100})
    assert {request["name"] for request in seen} == {"vm", "locked", "next"}
    assert kube.audit.evicted() == {"next": BY_DIBS}


def test_kube_scheduler_prefers_victims_that_break_no_budget(kube, expect):
    kube.add_node("n1")
    resident(expect, "budgeted", "n1", 2, labels={"budget": "yes"})
    resident(expect, "victim", "n1", 2, priority=5)
    expect.budget({"budget": "yes"}, minAvailable=1)

    expect.reserve("r", {"cpu": 2}, template={"priority": 100})
    assert kube.audit.evicted() == {"victim": BY_SCHEDULER}


@pytest.mark.parametrize("chooser", [BY_SCHEDULER, BY_DIBS])
@pytest.mark.slow
def test_two_that_preempt_at_once_do_not_count_the_same_room(kube, expect, chooser):
    kube.add_node("n1", resources={"cpu": 6})
    resident(expect, "bystander", "n1", 2, priority=9, labels=SHIELDED if chooser == BY_DIBS else None)
    for name in ("v1", "v2"):
        resident(expect, name, "n1", 2, annotations={"sandbox.dibs.dev/stop-seconds": "0.5"})
    at_once(kube.create, [reservation(name, {"cpu": 2}, template={"priority": 100}) for name in "ab"])

    expect.holds(("n1", {"cpu": "2"}), ("n1", {"cpu": "2"}))
    assert kube.audit.evicted() == {"v1": chooser, "v2": chooser}


YIELDS = {"dibs.dev/preemptible": "true"}


def test_a_reservation_that_yields_gives_way_to_a_pod_and_comes_back(kube, expect):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 4}, annotations=YIELDS, template={"priority": 10})
    expect.stranger("lowly", priorityClassName=expect.priority(10))
    kube.delete("Pod", "lowly")
    (hold,) = expect.own_pods("hold")

    expect.start(pod("important", priorityClassName=expect.priority(11)))
    expect.reaches("r", "Pending", "Preempted")
    until(
        lambda: "Insufficient cpu" in expect.reaches("r", "Pending", "Preempted")["message"], "it asks again"
    )
    kube.delete("Pod", "important")
    expect.reaches("r", "Available")
    assert kube.audit.evicted() == {hold["metadata"]["name"]: BY_SCHEDULER}


@pytest.mark.parametrize("chooser", [BY_SCHEDULER, BY_DIBS])
@pytest.mark.slow
def test_it_gives_way_to_a_reservation_and_never_fights_back(kube, expect, chooser):
    kube.add_node("n1")
    resident(expect, "bystander", "n1", 1, labels=SHIELDED if chooser == BY_DIBS else None)
    expect.reserve("loser", {"cpu": 3}, labels=YIELDS, template={"priority": 10})
    (hold,) = expect.own_pods("hold")
    expect.runs(hold["metadata"]["name"], HOLDS)
    expect.reserve("winner", {"cpu": 3}, annotations=YIELDS, template={"priority": 20})

    until(
        lambda: "Insufficient" in expect.reaches("loser", "Pending", "Preempted")["message"], "it asks again"
    )
    assert kube.audit.evicted() == {hold["metadata"]["name"]: chooser}
    kube.add_node("n2")
    expect.holds(("n1", {"cpu": "3"}), ("n2", {"cpu": "3"}))


def test_a_stranger_that_preempts_owners_costs_only_those_and_is_not_evicted_in_turn(kube, expect):
    kube.add_node("n1")
    expect.reserve("r", {"cpu": 4}, allocateOnce=False, template={"priority": 1000})
    for i in range(4):
        expect.join(owner(f"o{i}", annotations={"sandbox.dibs.dev/stop-seconds": str(i / 3)}))
    expect.holds()

    expect.start(pod("stranger", {"cpu": 2}, priorityClassName=expect.priority(100)))
    until(
        lambda: "Insufficient cpu" in expect.reaches("r", "Available", "Shortfall")["message"],
        "it asks again",
    )
    kube.delete("Pod", "stranger")
    expect.holds(("n1", {"cpu": "2"}))
    evicted = kube.audit.evicted()
    assert (len(evicted), set(evicted.values()), "stranger" in evicted) == (2, {BY_SCHEDULER}, False)


def test_a_set_evicts_nobody_unless_its_gang_would_then_fit(kube, expect, sets):
    for node in ("n1", "n2", "n3"):
        kube.add_node(node)
    resident(expect, "cheap", "n1", 4)
    resident(expect, "dear", "n2", 4, priority=200)
    work = task("work", 3, {"cpu": 4}, template={"priorityClassName": expect.priority(100)})
    kube.create(reservation_set("gang", work))
    sets.shows("gang", phase="Waiting", available=1, mayPreempt=None)
    until(lambda: "evictions would not be enough" in str(sets.status("gang")), "it has made its estimate")
    assert kube.audit.evicted() == {}

    kube.patch("ReservationSet", "gang", {"spec": {"minAvailable": 2}})
    sets.reaches("gang", "Available")
    assert kube.audit.evicted() == {"cheap": BY_SCHEDULER}


def victims(kube):
    return {each.name for each in kube.audit.pods() if each.evicted and not each.role}


@pytest.mark.parametrize("attempt", range(3))
def test_a_gatherer_takes_no_node_that_was_cleared_for_a_preemptor(kube, expect, attempt):
    nodes = ("n1", "n2", "n3")
    for node in nodes:
        kube.add_node(node)
        resident(expect, f"on-{node}", node, 2)
    important = {"priorityClassName": expect.priority(1000)}
    kube.control_plane.scheduler.pause()
    kube.create(reservation("g", {"cpu": 4}, preAllocation=True))
    kube.create(reservation("p", {"cpu": 4}, app="other", template=important))
    until(lambda: len(expect.own_pods("ask")) == 2, "both have asked")
    kube.control_plane.scheduler.resume()

    expect.reaches("p", "Available", seconds=30)
    expect.reaches("g", "Waiting", "Gathering")
    assert len(victims(kube)) == 1


def test_of_two_preempting_gangs_only_the_one_that_can_assemble_evicts(kube, expect, sets):
    for node in ("n1", "n2", "n3"):
        kube.add_node(node)
        for number in (1, 2):
            resident(expect, f"{node}-{number}", node, 2)
    work = task("work", 2, {"cpu": 4}, template={"priorityClassName": expect.priority(1000)})
    kube.apply(reservation_set("a", work), reservation_set("b", work))

    sets.reaches("a", "Available", seconds=30)
    until(lambda: "evictions would not be enough" in str(sets.status("b")), "the second gives up")
    assert len(victims(kube)) == 4


def test_a_gang_that_its_spread_rule_can_never_satisfy_evicts_nobody(kube, expect, sets):
    zone = "topology.kubernetes.io/zone"
    kube.add_node("tiny", {zone: "a"}, resources={"cpu": 1})
    for node in ("n1", "n2"):
        kube.add_node(node, {zone: "b"})
        resident(expect, f"on-{node}", node, 4)
    spread = {"maxSkew": 1, "topologyKey": zone, "whenUnsatisfiable": "DoNotSchedule"}
    spread["labelSelector"] = {"matchLabels": {"app": "app"}}
    template = {"priorityClassName": expect.priority(1000), "topologySpreadConstraints": [spread]}
    work = task("work", 2, {"cpu": 4}, template=template)
    work["template"]["metadata"] = {"labels": {"app": "app"}}
    kube.create(reservation_set("gang", work))

    until(lambda: "evictions would not be enough" in str(sets.status("gang")), "it gives up")
    assert not victims(kube)
