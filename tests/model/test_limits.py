"""An object beyond a limit says so, and keeps what it holds."""

import json

import pytest

from dibs.api import limits, names, quantities
from dibs.model import amounts, pods, sets
from dibs.sandbox import bundled
from dibs.scheduling.actions import RequeueAt
from dibs.scheduling.admission import admit
from dibs.scheduling.plans import set_plan
from tests.builders import owner, pod, queue, reservation, reservation_set, task
from tests.fake import odd_objects
from tests.fake.cluster import REQUIRED, FakeCluster, expression, merged, node, with_port
from tests.fake.simulation import Simulation

BAD_TIME = "must be a time such as 2030-01-31T18:00:00+01:00"
EDITS = [
    ({"template": {"spec": {"other": "DEEP 1100"}}}, "spec is nested more than 64 levels deep"),
    ({"template": {"spec": {"other": "DEEP 300"}}}, "spec is nested more than 64 levels deep"),
    ({"template": {"spec": {"other": "x" * 2**19}}}, "513 KiB as JSON, and the limit is 512 KiB"),
    ({"expires": "2030-01-01T00:00:00+24:00"}, f"spec.expires {BAD_TIME}"),
    ({"expires": "0000-01-01T00:00:00Z"}, f"spec.expires {BAD_TIME}"),
]
TERMS = {"nodeSelectorTerms": [{"matchExpressions": [expression("a", "In", "b")]}] * 50}


@pytest.mark.parametrize(("edit", "cause"), EDITS, ids=range(len(EDITS)))
def test_an_edit_beyond_a_limit_keeps_the_hold_and_owners_out_until_it_is_undone(edit, cause):
    cluster = FakeCluster(node()).reserve(ttl="0s")
    before = cluster.objects["r"]
    odd_objects.take_in(cluster, odd_objects.stored(merged(before, {"spec": edit})))
    status = cluster.next_action().status
    odd_objects.take_in(cluster, {**cluster.objects["r"], "status": status})
    assert (cluster.phase(), type(cluster.next_action())) == (("Available", "InvalidSpec", "n1"), RequeueAt)
    assert cause in cluster.message()
    assert cluster.decide(owner("a")) == ("STAND_IN", "0/1 reservations fit: 1 with an invalid spec")
    odd_objects.take_in(cluster, before)
    assert cluster.decide(owner("b")) == ("JOIN", "r")


@pytest.mark.parametrize(
    ("requests", "cause"),
    [
        ({"cpu": "10P"}, "asks for cpu 10P, and the limit is 1M"),
        ({"memory": "2Pi"}, "asks for memory 2Pi, and the limit is 1Pi"),
        ({"host port x/": 1}, '"host port x/" is not a resource name'),
        ({"host port 0.0.0.0:80/TCP": 1}, '"host port 0.0.0.0:80/TCP" is not a resource name'),
        ({"a/b/c": 1}, "a/b/c is not a resource name"),
    ],
)
def test_a_bad_amount_fails_a_reservation_before_any_ask(requests, cause):
    cluster = Simulation(node(), reservation("r", requests))
    assert cluster.settle() == ["report Failed/InvalidSpec"]
    assert cause in cluster.message()


def test_the_largest_amounts_are_asked_for():
    cluster = Simulation(node(), reservation("r", {"cpu": "1M", "memory": "1Pi"}))
    cluster.settle()
    assert cluster.phase()[:2] == ("Pending", "Unschedulable")


def test_the_policy_has_the_same_limits():
    policy = (bundled.CHART / "templates/mistakes.yaml").read_text()
    stated = (limits.TIME, limits.RESOURCE_NAME.replace(r"\.", "[.]"), f"<= {limits.MEMBERS} ")
    for text in (*stated, f"'{limits.MOST_CPU}' : '{limits.MOST_OF_OTHERS}'"):
        assert text in policy


def assembling(cluster):
    """Carry out the set's steps until it rests, and return its Ready condition."""
    while not isinstance(step := set_plan.next_action(cluster.cache, "s", cluster.context("s")), RequeueAt):
        if isinstance(step, set_plan.CreateMembers):
            cluster.add(*step.manifests)
        else:
            odd_objects.take_in(cluster, {**cluster.objects["s"], "status": step.status.as_json()})
    return cluster.cache.sets["s"].condition("Ready").as_json()


SET_EDITS = [
    ({"tasks": [task(template=edit["template"]["spec"])]} if "template" in edit else edit, cause)
    for edit, cause in EDITS
] + [
    ({"schedule": {"startsAt": "0000-01-01T00:00:00Z", "duration": "1h"}}, f"startsAt {BAD_TIME}"),
    ({"tasks": [task(requests={"cpu": "10P"})]}, "task work: its template asks for cpu 10P"),
    ({"tasks": [task(), task("a", 5000), task("b", 5000)]}, "10001 members in all, and the limit is 10000"),
    ({"tasks": [task(replicas=5000, template={"other": "x" * 2**16})]}, "and the limit is 256 MiB"),
    (
        {"tasks": [task(template={"affinity": {"nodeAffinity": {REQUIRED: TERMS}}}, nodeNames=["n"] * 999)]},
        "task work: its node affinity, once for each of its nodeNames, would take",
    ),
]


@pytest.mark.parametrize(("edit", "cause"), SET_EDITS, ids=range(len(SET_EDITS)))
def test_a_set_beyond_a_limit_says_so_and_neither_makes_nor_drops_a_member(edit, cause):
    cluster = FakeCluster(node(), reservation_set("s"))
    assembling(cluster)
    members = list(cluster.cache.reservations)
    odd_objects.take_in(cluster, odd_objects.stored(merged(cluster.objects["s"], {"spec": edit})))
    ready = assembling(cluster)
    assert (ready["reason"], list(cluster.cache.reservations), len(members)) == ("InvalidSpec", members, 1)
    assert cause in ready["message"]


def test_a_large_real_set_is_within_the_limits():
    nodes = [f"ip-10-0-{number}.eu-central-1.compute.internal" for number in range(1000)]
    tasks = task("a", 1000, nodeNames=nodes), task("b", 5000), task("c", 4000)
    assert FakeCluster(reservation_set("s", *tasks)).cache.sets["s"].spec_error == ""


def test_a_set_that_breaks_its_parser_says_so_and_keeps_its_members(monkeypatch):
    cluster = FakeCluster(node(), reservation_set("s"))
    assembling(cluster)
    monkeypatch.setattr(sets, "_task", lambda *_: 1 / 0)
    cluster.patch("s", spec={"replenish": True})
    assert "spec cannot be read: ZeroDivisionError" in assembling(cluster)["message"]
    assert len(cluster.cache.reservations) == 1


def test_a_queue_that_cannot_be_read_says_so_and_admits_nothing():
    cluster = FakeCluster(queue("q", {"cpu": 8}), reservation("r", labels={names.QUEUE: "q"}))
    cluster.patch("q", spec={"limit": {"cpu": "many"}})
    found = admit.from_scratch(cluster.cache, cluster.now)
    ready = admit.queue_status(cluster.cache, cluster.cache.queues["q"], found, (), cluster.now).as_json()[
        "conditions"
    ][0]
    assert found.waits["r"] == (ready["reason"], ready["message"])
    assert ready["message"].startswith("Queue q cannot be read: spec.limit: 'many' is not a quantity")


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (owner("o", {"cpu": "10P"}), "it requests cpu 10P, and the limit is 1M"),
        (
            owner("o", annotations={names.EXACT_MATCH: json.dumps({"resourceNames": ["host port x/"]})}),
            "host port x/ is not a resource name",
        ),
    ],
)
def test_a_pod_beyond_a_limit_is_declined(manifest, cause):
    outcome, message = FakeCluster(node()).reserve().decide(manifest)
    assert outcome == "DECLINE" and cause in message


def test_no_name_in_a_status_is_taken_for_a_host_port():
    enacted = {"name": "main", "resources": {"requests": {"host port x/": "1", "host port :80/TCP": "1"}}}
    found = pods.parse({**with_port(pod("p"), 81), "status": {"containerStatuses": [enacted]}})
    assert amounts.ports(found.requests) == ["host port 0.0.0.0:81/TCP"]


def test_a_bridges_list_of_ports_may_have_any_address_and_yields_only_ports():
    ports = ["host port a,b:80/TCP", "host port ::1:53/UDP"]
    assert amounts.ports_in(",".join(["cpu", "host port x/", *ports, "host port :"])) == ports


def test_a_quantity_may_have_any_number_of_digits():
    assert quantities.parse("1." + "0" * 10**6 + "1") == 1001
    assert quantities.parse("1" + "0" * 10**6 + "e-1000000") == 1000
