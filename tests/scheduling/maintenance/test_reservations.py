"""Reservations and the members of unscheduled sets keep out of the way of maintenance."""

from dibs.api.names import Role
from dibs.model import terms
from dibs.scheduling.reservation import downtime
from tests.builders import owner, reservation, reservation_set, task
from tests.fake.bookings import GPU, HOUR
from tests.fake.cluster import START
from tests.fake.maintenance import Maintained, down

WHOLE = {GPU: 8}


def holding(nodes=2, **spec):
    cluster = Maintained(nodes)
    cluster.apply(reservation("r", WHOLE, **spec))
    assert cluster.phase() == ("Available", "Available", "n1")
    return cluster


def warning(cluster, uid="r"):
    record = cluster.cache.reservations.get(uid) or cluster.cache.sets[uid]
    return record.condition("Warning").message or ""


def test_an_idle_reservation_moves_and_has_its_room_all_the_while():
    cluster = holding()
    cluster.add(down("m", "n1"))
    cluster.write_maintenance()
    assert cluster.state() == ("Scheduled", "Moving", {})
    while cluster.step():
        assert any(pod.role in (Role.HOLD, Role.BRIDGE) for pod in cluster.cache.pods.values())
        assert cluster.cache.reservations["r"].ready and not warning(cluster)
    cluster.settle()
    assert cluster.own_pods() == [("hold", f"{GPU} 8", "n2")]
    assert cluster.state() == ("Scheduled", "Clear", {})


def test_a_move_does_not_end_on_the_same_node_although_that_has_room():
    cluster = Maintained(2)
    cluster.apply(reservation("r", {GPU: 1}))
    cluster.apply(down("m", "n1"))
    assert cluster.phase()[2] == "n2"


def test_a_reservation_that_ends_first_stays():
    cluster = holding(ttl="10h")
    assert cluster.apply(down("m", "n1")) == []
    assert cluster.state() == ("Scheduled", "Clear", {})


def test_without_room_it_keeps_its_hold_is_told_and_moves_once_there_is_some():
    cluster = holding()
    cluster.run("stranger", "n2")
    assert cluster.apply(down("m", "n1")) == ["report Available/Available"]
    assert "Node n1 is down for maintenance m from 2027-01-15T18:00:00Z" in warning(cluster)
    assert cluster.state() == ("Scheduled", "Displacing", {"r": "NoRoom"})
    assert cluster.next_action().recheck
    cluster.reach(11)
    assert (cluster.phase()[2], cluster.leaving(), cluster.state()[0]) == ("n1", [], "Active")
    cluster.delete("stranger")
    cluster.settle()
    assert (cluster.phase()[2], warning(cluster), cluster.state()[1]) == ("n2", "", "Clear")


def test_the_warning_ends_with_the_downtime():
    cluster = holding(nodes=1)
    cluster.apply(down("m", "n1"))
    cluster.reach(11)
    assert warning(cluster) and cluster.next_action().until == START + 12 * HOUR
    cluster.reach(12)
    assert not warning(cluster)


def test_a_reservation_in_use_moves_once_its_owner_has_left():
    cluster = holding(allocateOnce=False)
    cluster.apply(owner("user", {GPU: 2}))
    cluster.apply(down("m", "n1"))
    assert "while its owners run there" in warning(cluster)
    assert (cluster.state()[2], cluster.leaving()) == ({"r": "InUse"}, [])
    cluster.delete("user")
    cluster.settle()
    assert cluster.own_pods() == [("hold", f"{GPU} 8", "n2")]


def test_a_pinned_reservation_stays_and_is_told():
    cluster = holding(template={"nodeName": "n1"})
    cluster.apply(down("m", "n1"))
    assert "tied to that node" in warning(cluster) and cluster.state()[2] == {"r": "Pinned"}


def test_an_owner_that_arrives_at_any_step_of_a_move_gets_the_room():
    for steps in range(8):
        cluster = holding(allocateOnce=False)
        cluster.add(down("m", "n1"))
        for _ in range(steps):
            cluster.step()
        cluster.apply(owner("user", {GPU: 2}))
        node = cluster.cache.pods["user"].node
        assert cluster.cache.pods["user"].reservation == "r"
        assert (cluster.phase()[2], cluster.own_pods()) == (node, [("hold", f"{GPU} 6", node)])


def test_a_new_reservation_takes_a_node_that_is_due_only_if_no_other_will_do():
    cluster = Maintained(3)
    cluster.patch("n2", spec={"unschedulable": True})
    cluster.apply(down("m", "n1"))
    assert cluster.apply(reservation("first", WHOLE)).count(f"ask {GPU} 8") == 1
    cluster.apply(reservation("second", WHOLE))
    assert [cluster.phase(uid)[2] for uid in ("first", "second")] == ["n3", "n1"]
    assert cluster.state()[2] == {"second": "NoRoom"}


def test_if_kube_scheduler_refuses_the_other_nodes_a_new_reservation_takes_any():
    cluster = Maintained(2)
    cluster._repelled = lambda waiting, name: name == "n2"  # for a cause that dibs cannot see
    cluster.apply(down("m", "n1"), reservation("r", WHOLE))
    assert cluster.phase() == ("Available", "Available", "n1")
    assert cluster.state()[2] == {"r": "NoRoom"}


def test_an_ask_names_few_nodes_however_many_are_due():
    cluster = Maintained(130)
    cluster.add(down("m", *(f"n{number}" for number in range(1, 61))), reservation("r", WHOLE))
    assert len(terms.node_terms(cluster.next_action().like.spec)) == 50
    cluster.settle()
    assert int(cluster.phase()[2][1:]) > 60


def test_where_every_node_has_its_turn_it_moves_shortly_before_each():
    cluster = holding(ttl="0")
    assert cluster.apply(down("m", "n1"), down("later", "n2", start=20)) == ["report Available/Available"]
    assert cluster.next_action().until == START + 10 * HOUR - downtime.LAST_CALL_SECONDS
    visited = []
    for hours in (9, 11, 12, 21):
        cluster.reach(hours)
        visited.append(cluster.phase()[2])
    assert visited == ["n2", "n2", "n1", "n1"]


def test_the_members_of_a_set_move_and_the_set_is_told_of_one_that_cannot():
    cluster = Maintained(3)
    cluster.apply(reservation_set("s", task("work", 2, WHOLE)))
    cluster.apply(down("m", "n1", "n2"))
    assert sorted(node for _, _, node in cluster.own_pods()) in (["n1", "n3"], ["n2", "n3"])
    assert cluster.cache.sets["s"].ready and "is down for maintenance m" in warning(cluster, "s")
    assert cluster.state() == ("Scheduled", "Displacing", {"s": "NoRoom"})
