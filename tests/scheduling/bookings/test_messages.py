"""What the owners of a booking are told when they wait, lack protection, or are evicted."""

import pytest

from dibs.api import kueue
from dibs.control.writers.events import Events
from dibs.scheduling.protection import denials
from tests.builders import booking, pod, task
from tests.fake.bookings import GPU, Teams, book, window


@pytest.fixture
def events(monkeypatch):
    """The last message, by object and reason."""
    messages = {}

    def record(self, about, reason, message, warning=False, once=False):
        messages[about.name, reason] = message

    async def write(self, about, reason, message, warning=False):
        record(self, about, reason, message)

    monkeypatch.setattr(Events, "record", record)
    monkeypatch.setattr(Events, "write", write)
    return messages


def test_an_overstayer_is_told_that_it_is_evicted_for_a_shared_limit(events):
    teams = Teams(2)
    teams.patch("all", spec={"limit": {GPU: 8}})
    teams.ask(book("x", 8, 0, 1))
    assert teams.join("owner")
    teams.ask(book("next", 8, 2, 1, "b"))
    teams.reach(1)
    teams.reach(2)
    assert teams.leaving() == ["owner"]
    assert events["owner", "WindowEnded"] == (
        "dibs evicts this pod, as its reserved window has ended and another team's confirmed window needs "
        "the share of the queue's limit that it takes"
    )


@pytest.mark.parametrize(
    ("used", "wanted", "saying"),
    [
        (2, 2, f"in use, with too little {GPU} left (needs 2, 0 left)"),
        (1, 2, f"in use, with too little {GPU} left (needs 2, 1 left)"),
        (1, 3, f"booked for fewer devices, which its queue limits ({GPU})"),
    ],
)
def test_a_member_is_called_too_small_only_if_the_pod_alone_is_larger(used, wanted, saying):
    teams = Teams(1, limit={GPU: 2})
    teams.ask(book("x", 2, 0, 1, each=2, allocateOnce=False))
    assert teams.join("first", count=used) and not teams.join("second", count=wanted)
    assert teams.scheduler.result("second").message == f"0/1 reservations fit: 1 {saying}"


@pytest.mark.parametrize(
    ("requests", "labels", "cause"),
    [
        ({GPU: 4, "cpu": "2100m"}, {}, "it requests cpu 2100m, and the reservation has 2"),
        (
            {GPU: 4},
            {kueue.QUEUE: "q"},
            f"Kueue would rank it by the class dibs-owner, as it lacks the label {denials.KUEUE_PRIORITY}",
        ),
        (
            {GPU: 4, "cpu": 2},
            {},
            "when it was created, the reservation did not exist or had no room for it, "
            "or the webhook was down",
        ),
    ],
)
def test_an_owner_without_the_class_is_told_the_rule_that_applied(events, requests, labels, cause):
    teams = Teams(1)
    teams.ask(booking("x", task("work", 1, {GPU: 8, "cpu": 2}), namespace="a", schedule=window(0, 1)))
    teams.add(pod("owner", requests, namespace="a", schedulerName="dibs", labels=labels))
    teams.settle()
    assert events["owner", "Unprotected"].endswith(f"so a higher priority can preempt it: {cause}")


@pytest.mark.parametrize(("namespace", "named"), [("a", "(a/shy)"), ("b", "(a pod of another namespace)")])
def test_a_booking_names_only_its_own_teams_pods(namespace, named):
    teams = Teams(1)
    teams.patch("n1", metadata={"labels": {"zone": "x"}})
    teams.ask(booking("x", task("work", 1, {GPU: 4}), namespace="a", schedule=window(1, 1)))
    term = {"labelSelector": {}, "namespaces": ["a"], "topologyKey": "zone"}
    apart = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    teams.run("shy", "n1", 1, namespace, affinity=apart)
    teams.reach(1)
    assert named in teams.says("x", "Ready") and "b/shy" not in str(teams.objects["x"])
