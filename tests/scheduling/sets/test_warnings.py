"""A set warns for its members."""

from dibs.scheduling.plans import set_plan
from tests.builders import reservation_set, task
from tests.fake.cluster import node
from tests.fake.simulation import Simulation


def test_it_names_a_member_that_cannot_leave_before_maintenance():
    cluster = Simulation(node(), reservation_set("pair", task("work", 2)))
    cluster.settle()
    _, member = cluster.cache.reservations.values()
    warning = {"type": "Warning", "status": "True", "reason": "Maintenance", "message": "n1 goes down"}
    cluster.patch(member.uid, status={"conditions": [*member.status.as_json()["conditions"], warning]})
    action = set_plan.next_action(cluster.cache, "pair", cluster.context("pair"))
    (said,) = (each for each in action.status.conditions if each.type == "Warning")
    assert (said.reason, said.message) == ("Maintenance", f"Member {member.name}: n1 goes down")
