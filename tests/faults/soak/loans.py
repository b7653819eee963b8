"""The soak's story about lending: borrowers fill a reservation, and owners take it back beside a stranger."""

from tests.builders import claiming, reservation, room_borrower
from tests.faults.soak.team import SECONDS

# So an owner that waits longer than stated fails its story.
LENDS = {"dibs.dev/reclaim-within": f"{SECONDS}s"}


def lent_out(team, name):
    once = team.random.random() < 0.3
    team.vacate()
    team.reserve(name, 8, allocateOnce=once, allocatePolicy="Restricted", annotations=LENDS)
    borrowers = [_borrow(team, {"cpu": 2}) for _ in range(4)]
    if team.random.random() < 0.5:
        team.delete(leaver := borrowers.pop())
        team.gone(leaver)
    sizes = team.random.choice([[2], [4], [6]] if once else [[2, 2], [4, 2], [6], [2, 2, 4]])
    for cpus in sizes:
        team.arrive(name, cpus)
    staying = [each for each in borrowers if (found := team.peek("Pod", each)) and not found.leaving]
    fitting = min(len(borrowers), (8 - sum(sizes)) // 2)
    assert len(staying) == fitting, team.report(f"{fitting} of {borrowers} stay")
    team.soak.count(*["borrowers evicted"] * (len(borrowers) - fitting))


def devices_lent_out(team, name):
    team.vacate()
    template = team.at_home | claiming("two")
    team.create(
        reservation(name, {"cpu": 2}, app=name, template=template, allocateOnce=False, annotations=LENDS)
    )
    team.ready(name)
    borrowers = [_borrow(team, {"cpu": 1}, **claiming("one")) for _ in range(2)]
    team.arrive(name, 1, **claiming("one"))
    team.wait(
        lambda: sum(bool(team.peek("Pod", each)) for each in borrowers) == 1, f"one of {borrowers} stays"
    )


def _borrow(team, requests, **fields):
    name = team.create_protected(
        lambda: room_borrower(team.name(), requests, grace=2, **team.at_home, **fields)
    )
    team.until(name, lambda found: found.running, "runs")
    team.soak.count("loans")
    return name
