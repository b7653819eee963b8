"""The soak's bursts: many owners come to one node at once and leave it together, while a stranger waits."""

from tests.builders import reservation_set, task
from tests.harness.expect import S, at_once

MILLICORES = 6000  # So the node has room for an owner too many, and not for the stranger.


def scaling(team, name):
    seats = team.random.choice([12, 24, 40])
    team.reserve(name, f"{MILLICORES}m", allocateOnce=False, allocatePolicy="Restricted")
    _come_and_go(team, name, seats, team.random.randint(2, 6), lambda: [team.peek("Reservation", name)])


def members_on_one_node(team, name):
    seats, once = team.random.choice([4, 6, 12]), team.random.random() < 0.5

    def members():
        return team.reservations(name)

    work = task("work", seats, {"cpu": f"{MILLICORES // seats}m"}, template=team.at_home)
    team.create(reservation_set(name, work, app=name, allocateOnce=once, allocatePolicy="Restricted"))
    team.wait(lambda: sum(each.ready for each in members()) == seats, f"{name} has {seats} Ready members")
    if not once:
        return _come_and_go(team, name, seats, team.random.randint(1, 3), members)
    team.summon_stranger()
    _come(team, name, seats, seats)
    return team.wait(lambda: all(each.phase == "Succeeded" for each in members()), f"{name} is used up")


def _come_and_go(team, name, seats, rounds, reservations):
    def show(owners):
        uids = {team.peek("Pod", each).uid for each in owners}

        def shown():
            held = reservations()
            return all(each.ready for each in held) and {uid for each in held for uid in each.owners} == uids

        team.wait(shown, f"{name} is Ready with the owners {owners}")

    inside = []
    for left in reversed(range(rounds)):
        team.summon_stranger()
        inside += _come(team, name, seats, seats - len(inside))
        show(inside)
        if not left or team.soak.over.is_set():
            return
        team.random.shuffle(inside)
        staying = team.random.randint(0, seats // 2)
        inside, leavers = inside[:staying], inside[staying:]
        at_once(team.delete, leavers)
        for leaver in leavers:
            team.gone(leaver)
        team.soak.count(*["owners deleted together"] * len(leavers))
        show(inside)


def _come(team, name, seats, free):
    """One more owner comes than there are free seats. It gets none, and is withdrawn."""

    def owner():
        stop = {"sandbox.dibs.dev/stop-seconds": team.random.choices(["0.5", "1", "4"], [30, 30, 1])[0]}
        return team.owner(
            name, f"{MILLICORES // seats}m", annotations={S + "reservation-affinity": "{}"} | stop
        )

    def bound():
        return [each for each in owners if (pod := team.peek("Pod", each)) and pod.node]

    owners = at_once(team.create, [owner() for _ in range(free + 1)])
    team.wait(lambda: len(bound()) >= free, f"{free} of {owners} are bound")
    joined = bound()
    assert len(joined) == free, team.report(f"{name} had room for only {free} of {joined}")
    (turned_away,) = set(owners) - set(joined)
    team.until(turned_away, lambda found: found.refused and not found.node, "is turned away")
    team.delete(turned_away)
    return [*map(team.handed_over, joined)]
