"""What the executor writes, remembers and logs."""

import asyncio
import logging

import pytest

from dibs.api import names
from dibs.api.names import Purpose
from dibs.cluster.client import ApiError
from dibs.control.executor import MOST_CONFLICTS
from dibs.model import pods
from tests.builders import owner, pod, reservation
from tests.fake.cluster import HOLDS, node
from tests.fake.simulation import Simulation


def placed(**spec):
    cluster = Simulation(node(), reservation("r", {"cpu": 4}, **spec))
    cluster.settle()
    return cluster


def test_a_refused_create_is_reported_and_tried_again_later_each_time():
    cluster = Simulation(node(), reservation("r"))
    cluster.client.refused_roles.add("ask")
    assert cluster.settle() == ["ask cpu 1", "report Pending/HoldRefused"]
    assert cluster.message() == "The API server refused the ask: denied by a policy"
    assert [cluster.settle(0.25) for _ in range(3)] == [["ask cpu 1"], [], ["ask cpu 1"]]
    cluster.client.refused_roles.clear()
    cluster.settle(1)
    assert cluster.phase() == ("Available", "Available", "n1")


def test_a_refused_bridge_costs_neither_the_hold_nor_the_owner():
    cluster = placed()
    cluster.client.refused_roles.add("bridge")
    cluster.add(pod("stranger"), owner("a", annotations={names.AFFINITY: "{}"}))
    cluster.settle()
    assert (cluster.phase()[1], cluster.own_pods()) == ("HoldRefused", [("hold", "cpu 4", "n1")])
    cluster.client.refused_roles.clear()
    cluster.restart()
    cluster.settle()
    assert cluster.cache.pods["a"].reservation == "r"


@pytest.mark.parametrize("lasts", [False, True])
def test_a_binding_that_meets_a_conflict_is_repeated_under_its_bridge_but_not_for_ever(lasts):
    cluster = placed()
    cluster.client.binding_conflicts = True
    cluster.add(pod("stranger"), owner("a", annotations={names.AFFINITY: "{}"}))
    for _ in range(MOST_CONFLICTS):
        with pytest.raises(ApiError):
            cluster.settle()
        assert cluster.own_pods() == [("bridge", "cpu 4", "n1")]
    cluster.client.binding_conflicts = lasts
    cluster.settle()
    assert (cluster.cache.pods["a"].node, cluster.own_pods()) == (
        ("", [("hold", "cpu 4", "n1")]) if lasts else ("n1", [])
    )


def test_the_log_explains_a_handover_although_no_event_is_posted(caplog):
    cluster = placed()
    cluster.add(owner("a"))
    with caplog.at_level(logging.INFO, "dibs"):
        cluster.settle()
    assert [(each.reason, each.message, getattr(each, "phase", None)) for each in caplog.records] == [
        ("Scheduled", "Successfully assigned default/a to n1, in reservation r", None),
        ("Succeeded", "Handed over to pod default/a", "Succeeded"),
    ]


def test_a_reconcile_logs_each_action_at_debug(caplog):
    cluster = placed()
    cluster.add(owner("a"))
    cluster.scheduler.decide()
    with caplog.at_level(logging.DEBUG, "dibs.control.controllers.loop"):
        asyncio.run(cluster.reservations.reconcile("r"))
    steps = [each for each in caplog.records if each.levelno == logging.DEBUG]
    assert [each.message for each in steps] == ["Create", "Delete", "Bind", "UpdateStatus", "ReleaseBridge"]
    assert (steps[0].action["purpose"], steps[0].action["for_pods"]) == ("handover", ["a"])
    assert steps[2].action == {"pods": ["default/a"], "node": "n1", "reservation": "r"}


def test_a_bridge_states_its_purpose():
    cluster = placed(allocateOnce=False)
    cluster.add(owner("a"))
    cluster.run_until("bridge cpu 4")
    assert cluster.objects[cluster.the("bridge").uid]["metadata"]["annotations"][names.PURPOSE] == "handover"


@pytest.mark.parametrize(
    ("annotations", "priority_class", "purpose"),
    [
        ({names.COVERS: "h", names.FOR_POD: "p"}, names.HOLD_CLASS, Purpose.HANDOVER),
        ({names.COVERS: "h"}, names.HOLD_CLASS, Purpose.SWAP),
        ({names.COVERS: "o"}, names.BRIDGE_CLASS, Purpose.DEPARTURE),
        ({names.COVERS: "o/surplus"}, names.BRIDGE_CLASS, Purpose.RESIZE),
        ({}, names.HOLD_CLASS, Purpose.GATHERING),
        ({names.PREEMPTS: "n1"}, names.HOLD_CLASS, Purpose.PREEMPTION),
    ],
)
def test_the_purpose_of_an_earlier_releases_bridge_is_deduced(annotations, priority_class, purpose):
    own = {"namespace": HOLDS, "labels": {names.ROLE: "bridge", names.HOLDER: "r"}, "nodeName": "n1"}
    assert (
        pods.parse(pod("b", annotations=annotations, priorityClassName=priority_class, **own), HOLDS).purpose
        is purpose
    )
