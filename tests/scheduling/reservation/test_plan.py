"""The exact steps of each change of hands, on a node of 4 CPUs."""

import pytest

from dibs.api import names
from dibs.control.controllers.reservation import NOMINATION_SECONDS
from dibs.scheduling.actions import RequeueAt
from tests.builders import owner, pod, reservation
from tests.fake.cluster import START, affinity, node, thing, with_port
from tests.fake.simulation import FULL, Simulation

AVAILABLE = "report Available/Available"
SHORT = "report Available/Shortfall"
SUCCEEDED = "report Succeeded/Succeeded"


def cpu(amount):
    return {"cpu": amount}


def keeping(amount):
    return [f"ask cpu {amount}", f"bridge cpu {amount}", "delete ask", f"hold cpu {amount}", "release"]


def placed(amount=4, *owners, nodes=None, stranger=True, linger=0, **spec):
    """A reusable reservation with these owners in it, and a stranger that waits for any room."""
    spec = {"allocateOnce": False} | spec
    cluster = Simulation(*nodes or [node()], reservation("r", cpu(amount), **spec), *owners, linger=linger)
    cluster.settle()
    cluster.settle(linger)
    if stranger:
        cluster.add(pod("stranger", priority=100))
    assert cluster.phase() == ("Available", "Available", "n1")
    return cluster


def node_of(cluster, name):
    return cluster.cache.pods[name].node


def test_a_granted_ask_is_swapped_for_a_hold_before_the_reservation_is_available():
    cluster = Simulation(node(), reservation("r", cpu(3)))
    assert cluster.settle() == [*keeping(3), AVAILABLE]
    assert cluster.own_pods() == [("hold", "cpu 3", "n1")]
    assert cluster.next_action() == RequeueAt(START + 24 * 3600)


def test_a_reservation_that_fits_nowhere_quotes_the_scheduler_until_there_is_room():
    cluster = Simulation(node(), pod("filler", cpu(2), nodeName="n1"), reservation("r", cpu(3)))
    assert (cluster.settle(), cluster.message()) == (["ask cpu 3", "report Pending/Unschedulable"], FULL)
    cluster.delete("filler")
    assert cluster.settle() == [*keeping(3)[1:], AVAILABLE]


@pytest.mark.parametrize(
    ("fields", "priority"),
    [
        ({}, 0),
        ({"labels": {names.PRIORITY: "7"}}, 7),
        ({"labels": {names.PRIORITY: "2147483647"}}, names.HIGHEST_PRIORITY),
        ({"labels": {names.PRIORITY: "7"}, "template": {"priority": 0}}, 0),
        ({"template": {"priority": 5, "priorityClassName": "high"}}, 900),
    ],
)
def test_a_hold_is_asked_for_at_the_reservations_priority(fields, priority):
    cluster = Simulation(thing("PriorityClass", "high", value=900), reservation("r", **fields))
    assert cluster.next_action().priority == priority


def test_a_reservation_waits_for_its_runtime_class_and_reserves_the_overhead():
    cluster = Simulation(node(), reservation("r", template={"runtimeClassName": "kata"}))
    assert cluster.settle() == ["report Pending/MissingClass"]
    assert cluster.message() == 'RuntimeClass "kata" does not exist'
    cluster.add(thing("RuntimeClass", "kata", overhead={"podFixed": cpu("250m")}))
    assert cluster.settle() == [*keeping("1250m"), AVAILABLE]


def test_editing_a_pending_template_replaces_the_ask():
    cluster = Simulation(node(), reservation("r", cpu(5)))
    cluster.settle()
    cluster.patch("r", spec=reservation("r", cpu(2))["spec"])
    assert cluster.settle() == ["delete ask", *keeping(2), AVAILABLE]


def test_a_hold_is_steered_off_a_node_that_its_owner_could_not_use():
    hermit = pod("hermit", nodeName="n1", affinity=affinity("podAntiAffinity", "app"))
    wanted = reservation("r", template_metadata={"labels": {"app": "app"}})
    cluster = Simulation(node(), node("n2"), hermit, wanted)
    assert cluster.settle() == ["ask cpu 1", "delete ask", *keeping(1), AVAILABLE]
    assert cluster.own_pods() == [("hold", "cpu 1", "n2")]


@pytest.mark.parametrize(
    ("reserved", "once", "needs", "expected"),
    [
        (4, True, 4, ["bridge cpu 4", "delete hold", "bind a to n1", SUCCEEDED, "release"]),
        (4, True, 1, ["bridge cpu 4", "delete hold", "bind a to n1", SUCCEEDED, "release"]),
        (4, False, 4, ["bridge cpu 4", "delete hold", "bind a to n1", "release", AVAILABLE]),
        (4, False, 1, ["bridge cpu 4", "delete hold", "bind a to n1", "hold cpu 3", "release", AVAILABLE]),
        (
            *(2, False, 3),
            [
                *["top-up cpu 1", "bridge cpu 3", "delete hold", "delete top-up", "bind a to n1"],
                *["release", AVAILABLE],
            ],
        ),
    ],
    ids=["once, whole", "once, part", "reusable, whole", "reusable, part", "more than is reserved"],
)
def test_a_handover_takes_these_steps(reserved, once, needs, expected):
    cluster = placed(reserved, allocateOnce=once, stranger=False)
    cluster.add(owner("a", cpu(needs)))
    assert cluster.settle() == expected


def test_a_hold_is_handed_to_an_owner_that_the_default_scheduler_gave_up_on():
    cluster = placed(allocateOnce=True)
    cluster.add(pod("a", cpu(4), labels={"app": "app"}))
    assert cluster.settle() == ["bridge cpu 4", "delete hold", "bind a to n1", SUCCEEDED, "release"]
    assert node_of(cluster, "stranger") == ""


def test_one_of_twenty_racing_owners_gets_a_reservation_for_one():
    cluster = placed(allocateOnce=True, stranger=False)
    cluster.add(*(owner(f"o{n}", annotations={names.AFFINITY: "{}"}) for n in range(20)))
    cluster.settle()
    assert [each.name for each in cluster.cache.pods.values() if each.node] == ["o0"]


def test_on_an_old_cluster_a_spent_bridge_lingers():
    cluster = placed(linger=1)
    cluster.add(owner("a", cpu(4)))
    assert cluster.settle() == ["bridge cpu 4", "delete hold", "bind a to n1", "spend", AVAILABLE]
    assert cluster.next_action() == RequeueAt(cluster.now + 1)
    assert cluster.settle(1) == ["release"]


def test_a_bridge_and_the_remainder_carry_the_host_port():
    cluster = Simulation(node(), with_port(reservation("r", cpu(2), allocateOnce=False)))
    cluster.settle()
    port = "host port 0.0.0.0:80/TCP"
    cluster.add(with_port(owner("a")))
    assert cluster.settle() == [
        *[f"bridge cpu 2, {port}", "delete hold", "bind a to n1"],
        *["hold cpu 1", "release", AVAILABLE],
    ]
    cluster.terminate("a")
    assert cluster.settle() == [f"low bridge cpu 1, {port}"]
    cluster.delete("a")
    cluster.settle()
    assert cluster.own_pods() == [("hold", f"cpu 2, {port}", "n1")]


@pytest.mark.parametrize(
    ("after", "expected"),
    [("bridge cpu 4", ["release"]), ("delete hold", ["hold cpu 4", "release"])],
)
def test_the_hold_stays_or_is_put_back_when_the_owner_vanishes_midway(after, expected):
    cluster = placed()
    cluster.log.clear()
    cluster.add(owner("a", cpu(4)))
    cluster.run_until(after)
    cluster.delete("a")
    assert (cluster.settle(), cluster.own_pods()) == (expected, [("hold", "cpu 4", "n1")])


def test_an_owner_whose_top_up_is_refused_does_not_join():
    cluster = placed(2, stranger=False)
    cluster.add(owner("a", cpu(3), annotations={names.AFFINITY: "{}"}))
    cluster.run_until("top-up cpu 1")
    cluster.add(pod("quicker", cpu(2)))
    assert (cluster.settle(), cluster.own_pods()) == (
        ["refuse a", "delete top-up"],
        [("hold", "cpu 2", "n1")],
    )


STOPPED = {"containerStatuses": [{"name": "main", "state": {"terminated": {"exitCode": 0}}}]}


@pytest.mark.parametrize(
    ("sign", "end"),
    [
        (lambda cluster: cluster.terminate("a"), lambda cluster: cluster.delete("a")),
        (
            lambda cluster: cluster.patch("a", status=STOPPED),
            lambda cluster: cluster.patch("a", status={"phase": "Succeeded"}),
        ),
    ],
    ids=["deleted", "finished"],
)
def test_the_share_of_an_owner_that_leaves_goes_back_under_a_low_bridge(sign, end):
    cluster = placed(4, owner("a", cpu(1), restartPolicy="Never"))
    sign(cluster)
    assert cluster.settle() == ["low bridge cpu 1"]
    end(cluster)
    assert cluster.settle() == [
        *["hold cpu 1", "release", AVAILABLE],
        *["bridge cpu 4", "delete hold", "delete hold", "hold cpu 4", "release"],
    ]
    assert node_of(cluster, "stranger") == ""


def test_a_share_that_goes_without_a_sign_is_reported_and_asked_for_again():
    cluster = placed(4, owner("a", cpu(1)))
    cluster.delete("a")
    assert cluster.settle() == [SHORT, "ask cpu 1", "ask cpu 4", SHORT]
    assert (node_of(cluster, "stranger"), cluster.message()) == ("n1", f"Not held on n1: cpu 1. {FULL}")
    cluster.delete("stranger")
    assert cluster.settle() == [
        "bridge cpu 4",
        "delete hold",
        "delete ask",
        "hold cpu 4",
        "release",
        "delete ask",
        AVAILABLE,
    ]


def test_a_bridge_that_came_after_its_owner_had_gone_gives_nothing_back():
    cluster = placed(4, owner("a", cpu(1)), stranger=False)
    cluster.terminate("a")
    late = cluster.next_action()
    cluster.delete("a")
    cluster.carry_out("r", late)
    assert cluster.settle()[:3] == ["release", SHORT, "ask cpu 1"]


def test_the_share_of_a_preempted_owner_is_left_to_the_preemptor():
    cluster = placed(4, owner("a", cpu(1)), stranger=False)
    cluster.add(pod("boss", schedulerName="other") | {"status": {"nominatedNodeName": "n1"}})
    target = {"type": "DisruptionTarget", "status": "True", "reason": "PreemptionByScheduler"}
    cluster.patch("a", status={"conditions": [target]})
    cluster.terminate("a")
    assert cluster.settle() == []
    cluster.delete("a")
    assert cluster.settle() == [SHORT]
    cluster.patch("boss", spec={"nodeName": "n1"})
    assert cluster.settle(NOMINATION_SECONDS) == ["ask cpu 1", "ask cpu 4", SHORT]


@pytest.mark.parametrize("failed", [False, True], ids=["deleted", "failed"])
def test_a_lost_hold_shows_before_it_is_taken_again(failed):
    cluster = placed(stranger=False)
    hold = cluster.the("hold").uid
    cluster.patch(hold, status={"phase": "Failed"}) if failed else cluster.delete(hold)
    done = cluster.settle() + cluster.settle(seconds=1)
    backing_off = ["report Pending/HoldRefused"] * failed
    assert done == [
        *["delete hold"] * failed,
        "report Pending/HoldLost",
        *backing_off,
        *keeping(4),
        AVAILABLE,
    ]


def test_a_leaving_owner_is_covered_while_the_reservation_backs_off_from_another_refusal():
    cluster = placed(4, owner("a", cpu(1)))
    cluster.memory["r"].fail("a top-up was refused", cluster.now)
    cluster.terminate("a")
    assert cluster.settle() == ["low bridge cpu 1"]
    cluster.delete("a")
    cluster.settle()
    cluster.settle(seconds=1)
    assert (cluster.own_pods(), node_of(cluster, "stranger")) == ([("hold", "cpu 4", "n1")], "")


def test_a_reservation_moves_once_its_node_is_drained():
    cluster = placed(4, owner("a", cpu(1)), nodes=[node(), node("n2")], stranger=False)
    cluster.patch("n1", spec={"unschedulable": True})
    assert cluster.settle() == ["report Available/NodeUnavailable"]
    cluster.terminate("a")
    cluster.delete(cluster.the("hold").uid)
    assert cluster.settle() == ["low bridge cpu 1", "report Available/NodeUnavailable"]
    cluster.delete("a")
    cluster.settle()
    assert cluster.own_pods() == [("hold", "cpu 4", "n2")]
    assert cluster.phase() == ("Available", "Available", "n2")


@pytest.mark.parametrize(
    ("template", "standing", "pods"),
    [
        ({}, ("Available", "Available", "n2"), [("hold", "cpu 4", "n2")]),
        ({"nodeName": "n1"}, ("Failed", "NodeDeleted", "n1"), []),
        ({"nodeSelector": {names.HOSTNAME: "n1"}}, ("Failed", "NodeDeleted", "n1"), []),
    ],
)
def test_a_deleted_node_fails_only_a_pinned_reservation(template, standing, pods):
    cluster = placed(nodes=[node(), node("n2")], template=template, stranger=False)
    cluster.delete("n1")
    cluster.settle()
    assert (cluster.phase(), cluster.own_pods()) == (standing, pods)


def test_expiry_frees_the_hold_and_spares_owners_and_the_object_goes_later():
    cluster = placed(4, owner("a"), ttl="1m")
    assert cluster.settle(59) == []
    assert cluster.settle(1) == ["report Expired/Expired", "delete hold"]
    assert (node_of(cluster, "a"), node_of(cluster, "stranger")) == ("n1", "n1")
    assert cluster.next_action() == RequeueAt(START + 60 + 3600)
    assert cluster.settle(3600) == ["remove"]


def test_a_reservation_that_never_got_a_node_expires():
    cluster = Simulation(reservation("r", ttl="1m"))
    cluster.settle()
    assert cluster.settle(60) == ["report Expired/Expired", "delete ask"]


def test_a_reservation_that_is_deleted_during_a_handover_leaves_nothing():
    cluster = placed(nodes=[node(allocatable={"pods": "4"})])
    cluster.log.clear()
    cluster.add(owner("a", annotations={names.AFFINITY: "{}"}))
    cluster.run_until("delete hold")
    cluster.delete("r")
    assert (cluster.settle(), cluster.own_pods()) == (["refuse a", "delete top-up", "release"], [])


def test_a_refused_write_is_reported_and_retried_after_a_pause():
    cluster = Simulation(node(), reservation("r"))
    cluster.memory["r"].fail("exceeded quota", START)
    assert (cluster.settle(), cluster.message()) == (["report Pending/HoldRefused"], "exceeded quota")
    assert cluster.next_action() == RequeueAt(START + 0.25)
    assert cluster.settle(0.25) == [*keeping(1), AVAILABLE]


def test_a_volume_is_made_on_the_node_before_the_handover():
    cluster = placed(allocateOnce=True)
    cluster.add(
        thing(
            "StorageClass", "late", provisioner="csi.example.com", volumeBindingMode="WaitForFirstConsumer"
        ),
        thing("PersistentVolumeClaim", "data", {"namespace": "default"}, spec={"storageClassName": "late"}),
        owner("a", volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]),
    )
    assert cluster.settle() == ["select n1", "explain WaitingForVolumes"]
    cluster.add(thing("PersistentVolume", "pv", spec={}))
    bound = {"annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    cluster.patch("data", metadata=bound, spec={"volumeName": "pv"})
    assert cluster.settle() == ["bridge cpu 4", "delete hold", "bind a to n1", SUCCEEDED, "release"]


def standing_in(name):
    return [f"commit to {name}", "bridge cpu 1", "delete stand-in", f"bind a to {name}", "release"]


def test_a_pod_with_no_reservation_waits_for_its_stand_in_and_takes_its_place():
    cluster = Simulation(node(), pod("filler", cpu(4), nodeName="n1"), owner("a"))
    assert cluster.settle() == ["stand-in cpu 1", "explain WaitingForNode"]
    assert cluster.cache.pods["a"].pending.message == f"no reservation has this pod among its owners. {FULL}"
    cluster.delete("filler")
    assert cluster.settle() == standing_in("n1")


def test_a_stand_in_tries_another_node_when_the_pod_could_not_use_the_first():
    hermit = pod("hermit", nodeName="n1", affinity=affinity("podAntiAffinity", "app"))
    cluster = Simulation(node(), node("n2"), hermit, owner("a"))
    assert cluster.settle() == ["stand-in cpu 1", "delete stand-in", "stand-in cpu 1", *standing_in("n2")]


def test_a_stand_in_goes_with_its_pod():
    cluster = Simulation(owner("a"))
    cluster.settle()
    cluster.delete("a")
    assert cluster.settle() == ["delete stand-in"]


def test_a_stand_in_keeps_its_room_while_its_bridge_is_tried_again():
    cluster = Simulation(node(), owner("a"))
    cluster.run_until("commit to n1")
    cluster.memory["a"].fail("The API server is busy", cluster.now)
    assert cluster.settle() == ["explain WaitingForNode"]
    assert cluster.settle(1) == standing_in("n1")[1:]
