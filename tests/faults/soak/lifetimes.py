"""The soak's slow stories. Each checks its outcome, and leaves it to the auditor to judge the way there."""

from functools import partial

from tests import builders
from tests.builders import pod, reservation, reservation_set, task
from tests.faults.soak.handovers import use_up
from tests.faults.soak.team import IMPORTANT, MIGHTY
from tests.harness.expect import S

SHIELDED = {S + "disable-preemptible": "true"}
BATCH_CPU, BATCH_MEMORY = "dibs.dev/batch-cpu", "dibs.dev/batch-memory"


def fill(team, shielded=0):
    """Four pods of no priority fill the home node."""
    team.vacate()
    labels = [SHIELDED] * shielded + [None] * (4 - shielded)
    return team.start(*(pod(team.name(), {"cpu": 2}, labels=each, **team.at_home) for each in labels))


def survivors(team, names):
    return [name for name in names if (found := team.peek("Pod", name)) and not found.disrupted]


def _members(team, name, count, unlike=()):
    def found():
        members = team.reservations(name)
        fresh = [each.name for each in members if each.ready and each.name not in unlike]
        return len(members) == len(fresh) == count and fresh

    return team.wait(found, f"{name} has {count} members, all Ready and none of {unlike}")


def _serves(team, name, *owners):
    def serves(held):
        return held.ready and held.owners == {team.peek("Pod", each).uid for each in owners}

    team.until(name, serves, f"is Ready with the owners {owners}", "Reservation")


def preemption_by_scheduler(team, name, shielded=0):
    fillers = fill(team, shielded)
    team.reserve(name, 4, {"priority": IMPORTANT, **team.at_home})
    use_up(team, name, 4)
    assert len(left := survivors(team, fillers)) == 2, team.report(f"two of {fillers} stay, not {left}")
    assert set(fillers[:shielded]) <= set(left), team.report(f"{fillers[0]} is not preemptible")


def preemption_by_dibs(team, name):
    preemption_by_scheduler(team, name, shielded=1)


def preemption_by_a_gang(team, name):
    fillers = fill(team)
    work = task("work", 2, {"cpu": 2}, template={"priority": IMPORTANT, **team.at_home})
    team.create(reservation_set(name, work, app=name))
    _members(team, name, 2)
    team.summon_stranger()
    for _ in range(2):
        team.arrive(name, 2)
    assert len(left := survivors(team, fillers)) == 2, team.report(f"two of {fillers} stay, not {left}")


def preemption_inside(team, name):
    team.reserve(name, 8, allocateOnce=False)
    lowly = [team.arrive(name, 4) for _ in range(2)]
    important = team.arrive(name, 4, priorityClassName=f"p{IMPORTANT}")
    left = survivors(team, lowly)
    assert len(left) == 1, team.report(f"one of {lowly} stays, not {left}")
    _serves(team, name, important, *left)


def set_edits(team, name):
    def work(version):
        made = task("work", 2, {"cpu": 4}, template=team.at_home)
        made["template"]["metadata"] = {"labels": {"version": version}}
        return made

    def edit(**spec):
        team.kube.patch("ReservationSet", name, {"spec": spec})

    team.create(reservation_set(name, work("1"), app=name, allocateOnce=False))
    old = _members(team, name, 2)
    stranger = team.summon_stranger()
    edit(tasks=[work("2")])
    _members(team, name, 2, unlike=old)
    first = team.arrive(name, 4)
    assert (waiting := team.peek("Pod", stranger)) and not waiting.node, team.report("the edit frees no room")

    edit(replicas=1)
    _serves(team, *_members(team, name, 1), first)
    team.until(stranger, lambda found: found.node, "gets the room of the idle member")
    team.dismiss_stranger()
    edit(replicas=2)
    _members(team, name, 2)
    team.arrive(name, 4)


def queues(team, name):
    team.create(builders.queue(name, {"cpu": 4}))
    within = {"labels": {"dibs.dev/queue": team.create(builders.queue(team.name(), parent=name))}}
    first, second = team.name(), team.name()
    team.create(reservation(first, {"cpu": 4}, app=first, template=team.at_home, **within))
    team.ready(first)
    team.create(reservation(second, {"cpu": 4}, app=second, template=team.at_home, **within))
    team.until(second, lambda held: held.reason == "OverLimit", "waits for its queue", "Reservation")
    use_up(team, first, 4)
    team.ready(second)
    team.summon_stranger()
    team.kube.patch("ReservationQueue", name, {"spec": {"limit": {"cpu": 1}}})
    use_up(team, second, 4)


def colocation(team, name):
    def offers(millicores):
        def check(node):
            return node.allocatable[BATCH_CPU] == millicores * 1000 and node.allocatable[BATCH_MEMORY]

        team.until(team.spare, check, f"offers {millicores} millicores", "Node")

    team.vacate()
    team.until(team.spare, lambda node: not node.allocatable[BATCH_MEMORY], "offers nothing", "Node")
    team.create(
        reservation(name, {"cpu": 8, "memory": "8Gi"}, app=name, template=team.at_spare, allocateOnce=False)
    )
    team.summon_stranger(team.ready(name).node)
    offers(4000)
    borrowers = team.start(*(builders.borrower(team.name(), **team.at_spare) for _ in range(4)))
    team.arrive(name, 4)
    offers(2000)
    team.wait(lambda: len(survivors(team, borrowers)) == 2, f"two of {borrowers} stay")


def rollout(team, name):
    def inside(unlike=None):
        def found():
            held = team.peek("Reservation", name)
            owners = [each for each in team.pods() if each.uid in held.owners and each.name != unlike]
            return held.ready and owners and not any(each.role for each in team.pods()) and owners[0].name

        return team.handed_over(team.wait(found, f"{name} has a pod other than {unlike}, and no hold"))

    team.vacate()
    team.reserve(name, 8, team.at_either, allocateOnce=False, annotations={"dibs.dev/adopt": "new"})
    web = team.create(
        builders.workload(
            "Deployment", team.name(), builders.owner("p", {"cpu": 8}, app=name, **team.at_either)
        )
    )
    old = inside()
    team.kube.patch("Deployment", web, {"spec": {"template": {"metadata": {"labels": {"version": "2"}}}}})
    inside(unlike=old)


def resize(team, name):
    team.reserve(name, 8, allocateOnce=False)
    first = team.arrive(name, 8)
    team.until(first, lambda found: found.running, "runs")
    (container,) = team.kube.get("Pod", first)["spec"]["containers"]
    container["resources"] = pod(first, {"cpu": 4})["spec"]["containers"][0]["resources"]
    team.kube.patch("Pod", first, {"spec": {"containers": [container]}}, subresource="resize")
    team.until(
        name, lambda held: held.ready and held.allocated["cpu"] == 4000, "holds the share", "Reservation"
    )
    team.arrive(name, 4)


def _move(team, name, part, harm, cure):
    """The spare node is full until the reservation has said that its own is bad."""
    change = partial(team.kube.patch, "Node", team.home, subresource="status" if part == "status" else None)
    team.vacate()
    (blocker,) = team.start(pod(team.name(), {"cpu": 8}, **team.at_spare))
    team.reserve(name, 8, team.at_either)
    team.wait(lambda: any(each.role == "hold" and each.running for each in team.pods()), "its hold runs")
    change({part: harm})
    team.until(name, lambda held: held.reason == "NodeUnavailable", "is NodeUnavailable", "Reservation")
    assert any(each.role == "hold" for each in team.pods()), team.report("it keeps the old room")
    team.delete(blocker, grace=0)
    team.until(name, lambda held: held.ready and held.node == team.spare, "has moved", "Reservation")
    change({part: cure})
    use_up(team, name, 8)


def node_tainted(team, name):
    _move(team, name, "spec", {"taints": [{"key": "repair", "effect": "NoSchedule"}]}, {"taints": None})


def node_cordoned(team, name):
    _move(team, name, "spec", {"unschedulable": True}, {"unschedulable": None})


def node_shrunk(team, name):
    _move(team, name, "status", {"allocatable": {"cpu": "6"}}, {"allocatable": {"cpu": "8"}})


def _protected_owner(team, name, cpus):
    return team.create_protected(lambda: team.owner(name, cpus, schedulerName="default-scheduler"))


def protection(team, name):
    team.reserve(name, 8, allocateOnce=False, annotations={"dibs.dev/protect-owners": "true"})
    first = team.handed_over(_protected_owner(team, name, 8))
    _serves(team, name, first)
    team.dismiss_stranger()
    stranger = team.summon_stranger(priorityClassName=f"p{MIGHTY}")
    team.until(stranger, lambda found: found.refused, "is turned away")
    team.wait(lambda: not any(each.role for each in team.pods()), "no bridge is left")
    assert survivors(team, [first]), team.report(f"{first} is not preempted")


def protection_lapses(team, name):
    """Of two owners that outlast their reservation, one makes way for a stranger of a higher priority."""
    team.vacate()
    team.reserve(name, 8, allocateOnce=False, annotations={"dibs.dev/protect-owners": "true"})
    owners = [team.handed_over(_protected_owner(team, name, 4)) for _ in range(2)]
    team.dismiss_stranger()
    stranger = team.summon_stranger(priorityClassName=f"p{IMPORTANT}")
    team.until(stranger, lambda found: found.refused, "is turned away")
    team.delete(name, "Reservation")
    team.until(stranger, lambda found: found.node, "is bound")
    assert len(left := survivors(team, owners)) == 1, team.report(f"one of {owners} stays, not {left}")
